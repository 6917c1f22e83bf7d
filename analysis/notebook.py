"""Results as a notebook shows them. Every text is escaped, and nothing is loaded or run."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from earmark.analysis.text import inert

ROWS_SHOWN = 30
CHARACTERS_SHOWN = 300
MAX_EMBEDDED_BYTES = 5_000_000


class Rows(list[dict[str, Any]]):
    """A tidy table: a list of dicts with the same keys, which `pandas.DataFrame` and `polars.DataFrame` take."""

    def _repr_html_(self) -> str:
        return html_table(self) or html_lines(["No rows."])


class ReportFiles(dict[str, Path]):
    def _repr_html_(self) -> str:
        page = self["report.html"]
        where = html_lines([f"The report is in {page}."])
        if not page.is_file() or page.stat().st_size > MAX_EMBEDDED_BYTES:
            return where
        # A srcdoc page would otherwise resolve its own #links against the notebook's address.
        text = page.read_text(encoding="utf-8").replace('href="#', 'href="about:srcdoc#')
        style = "width:100%;height:720px;border:1px solid #8884"
        return (
            f'{where}<iframe sandbox="allow-scripts" title="Report" style="{style}" srcdoc="{escape(text)}"></iframe>'
        )


def html_table(rows: Sequence[Mapping[str, object]], caption: str = "") -> str:
    """The first rows, without the columns that are empty in all of them."""
    if not (shown := rows[:ROWS_SHOWN]):
        return ""
    columns = [name for name in shown[0] if any(row.get(name) not in (None, "", [], ()) for row in shown)]
    head = "".join(f'<th style="text-align:left">{_text(name)}</th>' for name in columns)
    body = "".join(f"<tr>{''.join(_cell(row.get(name)) for name in columns)}</tr>" for row in shown)
    title = f'<caption style="caption-side:top;text-align:left"><b>{_text(caption)}</b></caption>' if caption else ""
    more = [f"The first {ROWS_SHOWN} of {len(rows):,} rows."] * (len(rows) > ROWS_SHOWN)
    return f"<table>{title}<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{html_lines(more)}"


def html_lines(lines: Iterable[str | None], heading: str = "") -> str:
    title = f"<h4>{_text(heading)}</h4>" if heading else ""
    return title + "".join(f"<p>{_text(line)}</p>" for line in lines if line)


def html_progress(done: int, total: int) -> str:
    return f'<progress value="{done}" max="{total or 1}" style="width:24em"></progress> {done:,} of {total:,}'


def _cell(value: object) -> str:
    if type(value) in (int, float):
        return f'<td style="text-align:right">{round(value, 4) or value}</td>'  # type: ignore[call-overload]
    text = "" if value is None else "; ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    text = text if len(text) <= CHARACTERS_SHOWN else f"{text[:CHARACTERS_SHOWN]}..."
    return f'<td style="text-align:left;white-space:pre-wrap">{_text(text)}</td>'


def _text(text: str) -> str:
    """A notebook would set what lies between two dollar signs as mathematics, unless they are in separate elements."""
    return escape(inert(text)).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")
