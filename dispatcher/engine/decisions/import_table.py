"""A user's table of ratings, long or wide, as rows of an experiment's score table."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from earmark.analysis.state.scores import ScoreRow
from earmark.dispatcher.engine.decisions.import_votes import SIDES, VOTE_SPELLINGS, VoteReader
from earmark.dispatcher.engine.decisions.imports import ImportValidator, Names, place_of
from earmark.ledger.design import Value
from earmark.ledger.design.values import as_value
from earmark.ledger.errors import Refused
from earmark.ledger.tables import Table
from earmark.ledger.tables.layout import ROLES, SPELLINGS, Layout
from earmark.ledger.tables.numbers import UnreadableNumber, read_numbers
from earmark.ledger.tables.rating_tools import read_rating_table
from earmark.ledger.tables.ratings import GAPS, column_texts, joined_names, refuse_two_spellings


def read_import(path: Path, fitting: ImportValidator, layout: Layout) -> tuple[list[ScoreRow], list[str]]:
    """The rows, each checked against the design, and the columns that were not read."""
    reader = _Reader(path, fitting, layout)
    table = reader.table
    if not table.rows:
        raise Refused(f"{path.name}: no ratings under the header.")
    rows: dict[tuple[object, ...], tuple[int, ScoreRow]] = {}
    for index, line in enumerate(table.rows):
        try:
            for row in filter(None, map(fitting.fitted, reader.rows_at(index))):
                if (first := rows.setdefault(place_of(row), (line.line, row)))[1] is not row:
                    raise ValueError(
                        f"{row.seat} already gave item {row.item} its {row.measure} on {table.unit} {first[0]}. "
                        "Keep one, or name the column that tells them apart, as in --column pass=NAME"
                    )
        except ValueError as error:
            raise Refused(f"{table.place(line)}: {error}.") from None
    return [row for _, row in rows.values()], [column for column in table.columns if column not in reader.read]


class _Reader:
    def __init__(self, path: Path, fitting: ImportValidator, layout: Layout) -> None:
        self._fitting, self._layout = fitting, layout
        design = fitting.design
        self._measures = list(dict.fromkeys(m for name in design.instruments for m in design.scales_of(name)))
        self._orders = Names("order", layout.orders)
        self._cells: dict[str, list[str]] = {}
        self.read: set[str] = set()

        named = [column for role, columns in layout.columns.items() if role != "score" for column in columns]
        by_default = [role for role in self._roles() if role not in layout.columns and role not in layout.fixed]
        needed = [role for role in by_default if role == "item" or (role == "judge" and not layout.judge_columns)]

        def read(needed: list[str], spellings: Mapping[str, tuple[str, ...]], more: list[str]) -> Table:
            return read_rating_table(
                path,
                [*(spellings[role] for role in needed), *named],
                [*(spellings.get(role, role) for role in (*by_default, *more) if role not in needed), *self._measures],
                [*layout.columns.get("score", ()), *layout.judge_columns],
            )

        votes, sides = VoteReader(fitting, layout.winners), [side for side in SIDES if side not in layout.columns]
        self._votes: VoteReader | None = None
        if votes.arms:
            spellings = SPELLINGS | VOTE_SPELLINGS
            self.table = read([role for role in needed if role != "judge"], spellings, sides)
            if self._names_arms(votes, sides):
                self._votes, by_default = votes, [*(role for role in by_default if role != "order"), *sides]
        if self._votes is None:
            if layout.winners or len(sides) < len(SIDES):
                raise Refused(
                    f"{path.name}: votes need a choice in the design, and a column of its arms for each side. "
                    "Name them with --column first=NAME --column second=NAME"
                )
            self.table = read(needed, SPELLINGS, [])
        self._columns = {role: [role] for role in by_default if role in self.table.columns} | dict(layout.columns)
        if self._votes and "score" not in layout.columns and "winner" in self.table.columns:
            self._columns["score"] = ["winner"]
        elif "score" not in layout.columns and "score" in self._measures:
            self._columns.pop("score", None)  # it is one measure among the others
        if layout.judge_columns:
            self._columns.pop("judge", None)
        self._given = {role: self._role(role) for role in (*ROLES, *SIDES) if role != "score"}
        if "judge" in self._columns:
            refuse_two_spellings(self.table, "judge", self._given["judge"], self._given["item"])

    def _names_arms(self, votes: VoteReader, unnamed: list[str]) -> bool:
        """In a table of two arms' choices, columns such as `left` and `right` may hold something else."""
        if not set(unnamed) <= set(self.table.columns):
            return False
        if "first" not in unnamed or (len(votes.arms) > 2 and "condition" not in self.table.columns):
            return True
        arms = {arm.casefold() for arm in votes.arms}
        return any(str(row.values.get("first")).strip().casefold() in arms for row in self.table.rows)

    def _roles(self) -> list[str]:
        """A column called `unit` or `condition` means nothing here unless the design has such a thing."""
        design = self._fitting.design
        applies = {
            "unit": any(one.units is not None for one in design.instruments.values()),
            "order": any(one.order for one in design.instruments.values()),
            "condition": bool(design.every_condition),
            "stage": len(design.stages) > 1,
        }
        return [role for role in ROLES if applies.get(role, True)]

    def _role(self, role: str) -> list[str]:
        if role not in self._columns:
            return [self._layout.fixed.get(role, "")] * len(self.table.rows)
        columns = self._columns[role]
        self.read.update(columns)
        return joined_names(self.table, columns) if role in ("item", "judge") else self._texts(columns[0])

    def _texts(self, column: str) -> list[str]:
        if column not in self._cells:
            self._cells[column] = column_texts(self.table, column)
        return self._cells[column]

    def rows_at(self, index: int) -> Iterator[ScoreRow]:
        given = {role: texts[index] for role, texts in self._given.items()}
        if votes := self._votes:
            given["condition"], shown = votes.place(given["stage"], given["condition"], given["first"], given["second"])
        stage, condition, name = self._fitting.question(given["stage"], given["condition"])
        instrument = self._fitting.design.instruments[name]
        categories = self._fitting.design.choosable(instrument, condition)
        order = ""
        if votes:
            order = "AB" if shown == self._fitting.design.arms_of(instrument, condition) else "BA"
            given["judge"] = given["judge"] or votes.unnamed_judge(
                stage.name, condition, order, given["item"], given["pass"]
            )
        elif instrument.order and given["order"]:
            order = ("AB", "BA")[self._layout.orders.index(self._order(given["order"]))]
        pass_ = (given["pass"] or "1").removesuffix(".0")
        if not pass_.isdecimal() or len(pass_) > 9:
            raise ValueError(f"the pass is {pass_[:20]!r}, and must be a whole number")
        for seat, measure, column in self._score_columns(given, name):
            self.read.add(column)
            value = cell_value(self._texts(column)[index], categories, self.table.separator)
            if votes and value is not None:
                value = votes.winner(str(value), shown, instrument)
            yield ScoreRow(
                given["item"], seat, int(pass_), measure, value,
                stage=stage.name, condition=condition, unit=given["unit"], order=order,
            )  # fmt: skip

    def _order(self, given: str) -> str:
        try:
            return self._orders.find(given)
        except ValueError:
            first, second = self._layout.orders
            raise ValueError(f"the order is neither {first} nor {second}; give the table's two with --orders") from None

    def _score_columns(self, given: dict[str, str], instrument: str) -> list[tuple[str, str, str]]:
        """The judge, measure and column of each score on a line."""
        if self._layout.judge_columns:
            return [(column, given["measure"], column) for column in self._layout.judge_columns]
        if "score" in self._columns:
            return [(given["judge"], given["measure"], self._columns["score"][0])]
        if given["measure"] and "score" in self.table.columns:
            return [(given["judge"], given["measure"], "score")]
        measures = self._fitting.design.scales_of(instrument)
        if wide := [(given["judge"], measure, measure) for measure in measures if measure in self.table.columns]:
            return wide
        raise ValueError(
            f"no column is called score, or {' or '.join(measures)}. "
            "Name it with --column score=NAME, or give a --judge-column for each judge"
        )


def cell_value(text: str, categories: list[str], separator: str | None) -> Value | None:
    """What cannot be held as a number stays text, for the design to refuse with its range."""
    if text.casefold() in GAPS and text.casefold() not in map(str.casefold, categories):
        return None
    if categories:
        return text
    try:
        (number,) = read_numbers([text], separator)
    except UnreadableNumber:
        return repr(text[:20])
    return text if number is None or (value := as_value(number)) is None else value
