"""A sheet as a CSV file, or as one HTML page that loads nothing."""

import io
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from earmark.analysis.state.replay import Replay
from earmark.analysis.text import counted, write_csv
from earmark.dispatcher.sheets.questions import Question, Questions, sampled_stage
from earmark.ledger.errors import Refused

COLUMNS = ("row", "prompt", "score")
MAX_CELL_CHARACTERS = 32_767  # Excel's
_MAX_BUTTONS = 11


def make_sheet(replay: Replay, stage: str | None, out: Path | None) -> Questions:
    name = replay.experiment.id
    if out is not None and out.suffix.lower() not in (".csv", ".html"):
        raise Refused(f"{out.name}: a sheet's name ends in .csv or .html")
    questions = Questions(replay, sampled_stage(replay.experiment.design, stage))
    if questions.unwritten:
        raise Refused(
            f"generated texts are yet to be written for {counted(questions.unwritten, 'prompt')} of the sample; "
            f"first run `earmark run {name}`"
        )
    if not questions.asked:
        raise Refused(f"no drawn item has a text to rate; `earmark texts {name}` says why")
    if out is not None:
        _write(out, (_as_csv if out.suffix.lower() == ".csv" else _as_page)(questions.asked))
    return questions


def sheet_rows(questions: Questions) -> list[dict[str, str]]:
    return [dict(zip(COLUMNS, (one.row, one.prompt, ""), strict=True)) for one in questions.asked]


def _write(out: Path, data: bytes) -> None:
    try:
        if out.suffix.lower() == ".csv" and out.is_file() and out.read_bytes() not in (data, b""):
            raise Refused(f"{out} is already there, and may hold ratings. Give another name, or remove it")
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_bytes(data)
    except OSError as error:
        raise Refused(f"cannot write {out}: {error.strerror}") from None


def _as_csv(questions: list[Question]) -> bytes:
    if (longest := max(len(one.prompt) for one in questions)) > MAX_CELL_CHARACTERS:
        raise Refused(
            f"a prompt has {longest:,} characters, and a spreadsheet's cell holds {MAX_CELL_CHARACTERS:,}; "
            "write the sheet as a page, with --out FILE.html"
        )
    write_csv(COLUMNS, ((one.row, one.prompt, None) for one in questions), stream := io.StringIO(newline=""))
    text = stream.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig")  # Excel needs the mark to read UTF-8


def _for_page(question: Question) -> dict[str, object]:
    row: dict[str, object] = {"row": question.row, "prompt": question.prompt, "wanted": question.describe()}
    if (bounds := question.scale.bounds) is None:
        return row | {"answers": question.answers}
    (low, high), step = bounds, float(question.scale.step)
    if step == 1 and low == int(low) and high - low < _MAX_BUTTONS:
        return row | {"answers": list(map(str, range(int(low), int(high) + 1)))}
    return row | {"answers": [], "low": low, "high": high, "step": step}


def _as_page(questions: list[Question]) -> bytes:
    folder = files("earmark.dispatcher.sheets")
    template, style, script = ((folder / f"sheet.{end}").read_text(encoding="utf-8") for end in ("html", "css", "js"))
    style_hash, script_hash = (b64encode(sha256(text.encode()).digest()).decode() for text in (style, script))
    page = Environment(autoescape=True, undefined=StrictUndefined).from_string(template)
    return page.render(
        rows=list(map(_for_page, questions)),
        style=Markup(style),
        script=Markup(script),
        policy=f"default-src 'none'; style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}'",
    ).encode()
