"""A sheet that raters have filled in, as rows of the score table."""

import re
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Annotated

from msgspec import UNSET, Meta, Struct

from earmark.analysis.state.replay import Replay
from earmark.analysis.state.scores import ScoreRow
from earmark.dispatcher.commands import Reason
from earmark.dispatcher.engine.decisions.import_table import cell_value, read_import
from earmark.dispatcher.engine.decisions.imports import ImportValidator, Names, place_of
from earmark.dispatcher.sheets.questions import CODE, Question, Questions
from earmark.ledger.design import TIE
from earmark.ledger.errors import Refused
from earmark.ledger.tables import Row, Table
from earmark.ledger.tables.layout import SPELLINGS, Layout
from earmark.ledger.tables.rating_tools import read_rating_table
from earmark.ledger.tables.ratings import column_texts, refuse_two_spellings


class FilledSheet(Struct, frozen=True, forbid_unknown_fields=True):
    """The rows of a sheet, with one rater's scores."""

    source: Reason
    judge: Annotated[str, Meta(min_length=1)]
    rows: list[dict[str, str | int | float | None]]


def read_ratings_for(replay: Replay, path: Path, source: str, layout: Layout) -> tuple[list[ScoreRow], list[str]]:
    """From a sheet or any other table: the ratings, and the columns that were not read."""
    fitting = ImportValidator(replay, source)
    if any(stage.sample for stage in fitting.design.stages) and _is_sheet(path):
        return _read_sheet(path, replay, fitting, layout)
    return read_import(path, fitting, layout)


def _is_sheet(path: Path) -> bool:
    """Any other table is left to the ordinary import. One that cannot be read is refused as what it seems to be."""
    try:
        table = read_rating_table(path, ["row"], ["prompt"])
    except Refused:
        with suppress(OSError, ValueError), path.open("rb") if path.is_file() else BytesIO() as file:
            return re.search(rf'(?m)^"?{CODE}\b'.encode(), file.read(4096)) is not None
        return False
    if "prompt" in table.columns and not table.rows:
        return True
    return any(re.fullmatch(CODE, code.casefold()) for code in column_texts(table, "row"))


def _read_sheet(
    path: Path, replay: Replay, fitting: ImportValidator, layout: Layout
) -> tuple[list[ScoreRow], list[str]]:
    if extra := (layout.fixed.keys() - {"judge", "pass", "stage"}) | (layout.columns.keys() - {"judge", "score"}):
        raise Refused(f"{path.name} is a sheet, whose rows already say their {min(extra)}; leave that option out")
    score_columns = list(layout.judge_columns or layout.columns.get("score", ()))
    judge_column = layout.columns.get("judge", ["judge"])[0]
    table = read_rating_table(
        path,
        ["row", *([] if score_columns else [SPELLINGS["score"]]), *layout.columns.get("judge", ())],
        ["prompt", *([] if "judge" in layout.columns else [SPELLINGS["judge"]])],
        score_columns,
    )
    rows = _ratings_in(table, replay, fitting, layout)
    read = {"row", "prompt", *(score_columns or ["score"]), *[judge_column] * ("judge" not in layout.fixed)}
    return rows, [column for column in table.columns if column not in read]


def ratings_of(replay: Replay, sheet: FilledSheet) -> list[ScoreRow]:
    lines = [Row(number, dict(values)) for number, values in enumerate(sheet.rows, 1)]
    table = Table(Path("the sheet"), ("row", "prompt", "score"), lines, unit="row")
    return _ratings_in(table, replay, ImportValidator(replay, sheet.source), Layout(fixed={"judge": sheet.judge}))


def _ratings_in(table: Table, replay: Replay, fitting: ImportValidator, layout: Layout) -> list[ScoreRow]:
    """An empty score is not recorded, so it can come later."""
    if not (pass_ := layout.fixed.get("pass", "1")).isdecimal() or len(pass_) > 9:
        raise Refused(f"--set pass={pass_[:20]}: the pass must be a whole number")
    questions = list(_questions_of(table, replay))
    rows: dict[tuple[object, ...], ScoreRow] = {}
    for column in layout.judge_columns or layout.columns.get("score", ["score"]):
        judges = _judges(table, layout, column, layout.columns.get("judge", ["judge"])[0])
        for line, question, judge, text in zip(table.rows, questions, judges, column_texts(table, column), strict=True):
            try:
                given = _rating(question, judge, int(pass_), text, table.separator)
                row = given and fitting.fitted(given)
                if row and rows.setdefault(place_of(row), row) != row:
                    raise ValueError(f"{judge} gave this row another score further up. Keep one")
            except ValueError as error:
                raise Refused(f"{table.place(line)}: {error}.") from None
    if not rows:
        raise Refused(f"{table.path.name}: no score is filled in.")
    return list(rows.values())


def _judges(table: Table, layout: Layout, column: str, judge_column: str) -> list[str]:
    if name := column if layout.judge_columns else layout.fixed.get("judge"):
        return [name] * len(table.rows)
    if judge_column not in table.columns:
        raise Refused(f"{table.path.name}: say who filled in this sheet, with --set judge=NAME")
    refuse_two_spellings(table, "judge", judges := column_texts(table, judge_column), column_texts(table, "row"))
    return judges


def _letters(text: str) -> str:
    """What is left of a prompt however a spreadsheet has saved it."""
    return re.sub(r"\W+", "", text)


def _questions_of(table: Table, replay: Replay) -> Iterator[Question | None]:
    """For each line. None where it has no code."""
    stages = (stage for stage in replay.experiment.design.stages if stage.sample)
    known = {one.row: one for stage in stages for one in Questions(replay, stage).asked}
    prompts = {_letters(one.prompt) for one in known.values()} - {""}
    for line, code, prompt in zip(table.rows, column_texts(table, "row"), column_texts(table, "prompt"), strict=True):
        if (question := known.get(code.casefold())) is None and code:
            raise Refused(
                f"{table.place(line)}: no sheet of {replay.experiment.id} has a row {code[:20]!r}. The sheet is of "
                "another experiment, its `row` column was edited, or an amendment has since changed what it shows."
            )
        if question and (shown := _letters(prompt)) in prompts and shown != _letters(question.prompt):
            raise Refused(
                f"{table.place(line)}: row {code} stands beside another row's prompt, as when only some columns are "
                "sorted. Put the columns back in line."
            )
        yield question


def _rating(question: Question | None, judge: str, pass_: int, text: str, separator: str | None) -> ScoreRow | None:
    answers = list(question.answers) if question else []
    text = text if text in answers else text.removeprefix("'")  # the mark that keeps a cell from being a formula
    if (value := cell_value(text, answers, separator)) is None:
        return None
    if question is None:
        raise ValueError("this score has nothing in the `row` column. Put its code back, or remove the line")
    strength = None
    if question.arms:
        grades: dict[str, int] = getattr(question.instrument, "grades", {})
        grades = ({TIE: 0} if 0 in grades.values() and TIE not in map(str.casefold, grades) else {}) | grades
        grade = grades[Names("answer", grades).find(text)]
        value = question.arms[grade < 0] if grade else TIE
        strength = abs(grade) if question.instrument.verdicts else None
    return ScoreRow(
        question.item, judge, pass_, question.measure, value,
        stage=question.stage, condition=question.condition, unit=question.unit, order=question.order,
        strength=UNSET if strength is None else strength,
    )  # fmt: skip
