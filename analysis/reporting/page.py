"""The report as one HTML page that loads nothing and runs only its own script."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from importlib.resources import files
from urllib.parse import quote

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from earmark.analysis.reporting.blocks import Block, Heading
from earmark.analysis.reporting.report_data import Report
from earmark.analysis.reporting.sections import summary
from earmark.analysis.reporting.text_layout import isolated, width
from earmark.analysis.text import inert


def as_page(
    report: Report, opening: Sequence[Block], blocks: Sequence[Block], replies: Iterable[str]
) -> Iterator[bytes]:
    folder = files("earmark.analysis.reporting")
    template, style, script = (
        (folder / name).read_text(encoding="utf-8") for name in ("page.html", "page.css", "page.js")
    )
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: isolated(value) if type(value) is str else value,
    )
    environment.filters |= {
        "kind": lambda block: type(block).__name__,
        "anchor": lambda heading: heading.anchor or re.sub(r"\W+", "-", heading.text.lower()),
        "width": width,
        "inert": lambda text: Markup.escape(inert(text)),
        "in_url": lambda text: quote(text, safe=""),
    }
    style_hash, script_hash = (b64encode(sha256(text.encode()).digest()).decode() for text in (style, script))
    parts = environment.from_string(template).generate(
        report=report,
        opening=opening,
        summary=summary(report),
        sections=[block for block in blocks if isinstance(block, Heading) and block.level == 2],
        blocks=blocks,
        replies=map(Markup, replies),
        style=Markup(style),
        script=Markup(script),
        policy=f"default-src 'none'; style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}'",
    )
    return (part.encode() for part in parts)
