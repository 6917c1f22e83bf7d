"""Testing the rows of a figure against a claim's bar. None is undecided, and stays so only where it could matter."""

from collections.abc import Iterable, Sequence
from fractions import Fraction

from msgspec import Struct, structs

from earmark.analysis.figures.compute import key_getter, key_within
from earmark.analysis.figures.exact import grouped
from earmark.analysis.figures.score_set import Exclusions, narrowed
from earmark.analysis.figures.statistic_table import STATISTICS
from earmark.analysis.figures.table import FigureRow, FigureTable, Key, shown
from earmark.ledger.design import Bar, Claim, Where
from earmark.ledger.design.base import listed_values

Truth = bool | None
Without = tuple[tuple[str, tuple[str, ...]], ...]
"""Exclusions in order, as they are written out."""


def written_out(exclusions: Exclusions) -> Without:
    return tuple(sorted((field, tuple(sorted(values))) for field, values in exclusions))


def every(truths: Iterable[Truth]) -> Truth:
    found = set(truths)
    return False if False in found else None if None in found else True


def some(truths: Iterable[Truth]) -> Truth:
    return negated(every(map(negated, truths)))


def negated(truth: Truth) -> Truth:
    return None if truth is None else not truth


def how_many(truths: list[Truth], wanted: str | Bar) -> Truth:
    if isinstance(wanted, Bar):
        return wanted.meets(truths.count(True), len(truths) - truths.count(False))
    return every(truths) if wanted == "all" else some(truths)


_ROWS_QUOTED = 12
_FOUND = ". Found "


class TestedRows(Struct, frozen=True):
    """The rows of one figure that a verdict points to."""

    figure: str
    without: Without  # what was excluded from the figure for this test
    deciding: tuple[Key, ...]  # empty where every row agrees
    lacking: tuple[Key, ...]  # some of their values are missing
    spanning: tuple[Key, ...]  # their intervals span the bar


class ClaimResult(Struct, frozen=True):
    truth: Truth
    evidence: tuple[str, ...] = ()
    missing: int = 0
    hangs_on_void: bool = False
    spans_bar: tuple[str, ...] = ()  # figures that were judged by value, and whose intervals leave the claim open
    rows: tuple[TestedRows, ...] = ()


def tested_rows(results: Iterable[ClaimResult], decisive: Iterable[ClaimResult]) -> tuple[TestedRows, ...]:
    """One for each table. Only the rows of the `decisive` results decide the whole."""
    kept = set(map(id, decisive))
    parts = (
        one if id(result) in kept else structs.replace(one, deciding=()) for result in results for one in result.rows
    )
    return tuple(
        TestedRows(
            figure,
            without,
            tuple(dict.fromkeys(key for one in own for key in one.deciding)),
            tuple(dict.fromkeys(key for one in own for key in one.lacking)),
            tuple(dict.fromkeys(key for one in own for key in one.spanning)),
        )
        for (figure, without), own in grouped(parts, lambda one: (one.figure, one.without)).items()
    )


def _deciding(truths: Sequence[Truth], wanted: str | Bar, truth: Truth) -> Truth:
    """What the rows are that led to `truth`: with "at most 2 rows", say, true rows make the claim false."""
    return None if truth is None else how_many([True] * len(truths), wanted) == truth


def spanning(results: Iterable[ClaimResult]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for result in results for name in result.spans_bar))


def merged(evidence: Iterable[str]) -> list[str]:
    """One line for each test, however many seats or items it was tried on."""
    by_test = grouped((line.partition(_FOUND) for line in dict.fromkeys(evidence)), lambda parts: parts[0] + parts[1])
    return [test + "; ".join(found for _, _, found in own) for test, own in by_test.items()]


def shared_fields(by: tuple[str, ...], other_by: tuple[str, ...], fixed: Where) -> list[str]:
    """Those on which a row is matched with the row that is taken from it."""
    return [field for field in other_by if field in by and field not in fixed]


class BarTest:
    def __init__(
        self,
        claim: Claim,
        table: FigureTable,
        other: FigureTable | None,
        *,
        has_floor: bool,
        exclusions: Exclusions,
        other_exclusions: Exclusions = frozenset(),
    ) -> None:
        self._claim, self._table, self._other, self._has_floor = claim, table, other, has_floor
        self._without, self._other_without = written_out(exclusions), written_out(other_exclusions)
        self._rows = narrowed(table.rows, key_getter(table), claim.where)
        self._by_field: dict[str, dict[str, list[FigureRow]]] = {}
        # A value that the claim names and nobody scored is missing, not irrelevant.
        self._absent = [
            (field, value)
            for field, wanted in claim.where.items()
            for value in listed_values(wanted)
            if value not in self.split(field) and not any(f == field and value in gone for f, gone in exclusions)
        ]
        if other is not None and claim.minus is not None:
            shared = shared_fields(table.by, other.by, claim.minus.where)
            self._match = key_within(table, shared)
            subtracted = narrowed(other.rows, key_getter(other), claim.minus.where)
            self._subtracted = grouped(subtracted, key_within(other, shared))

    def split(self, field: str) -> dict[str, list[FigureRow]]:
        if field not in self._by_field:
            self._by_field[field] = (
                grouped(self._rows, key_getter(self._table)(field)) if field in self._table.by else {}
            )
        return self._by_field[field]

    def result(self, only: tuple[str, str] | None = None) -> ClaimResult:
        """`only` narrows it to one value of a field, if the figure has that field."""
        claim, table = self._claim, self._table
        name = claim.figure or "the query"
        narrow = only is not None and only[0] in table.by
        rows = self.split(only[0]).get(only[1], []) if only and narrow else self._rows
        if not rows:
            return ClaimResult(None, (f"{name} has no value: {table.reason or 'no row matches'}",))
        absent = [pair for pair in self._absent if not (only and narrow and pair[0] == only[0])]
        tested = [self._test(row, claim.on) for row in rows]
        truths: list[Truth] = [truth for truth, _ in tested] + [None] * len(absent)
        truth, spans = how_many(truths, claim.rows), False
        decisive = _deciding(truths, claim.rows, truth)
        marked = len(set(truths)) > 1
        first = sorted(zip(rows, tested, strict=True), key=lambda pair: pair[1][0] != decisive)[:_ROWS_QUOTED]
        quoted = [
            f"{'[deciding] ' * (marked and own == decisive)}{', '.join(row.key)} = {text}" if row.key else text
            for row, (own, text) in first
        ]
        quoted += [f"no scores for {value}" for _, value in absent]
        if len(rows) > _ROWS_QUOTED:
            quoted.append(f"and {len(rows) - _ROWS_QUOTED:,} more")
        wanted = f"{'the whole interval of ' * (claim.on == 'interval')}{self._subject(name)} is {claim.describe()}"
        if isinstance(claim.rows, Bar):
            wanted += f" in a number of rows that is {claim.rows.describe()}"
        elif len(truths) > 1:
            wanted += " in every row" if claim.rows == "all" else " in some row"
        tally = f"{truths.count(True):,} of {len(truths):,} rows: " * (len(truths) > 1)
        evidence = f"Test: {wanted}{_FOUND}{tally}{'; '.join(quoted)}"
        surely = truths
        if claim.on == "value" and truth is not None:
            surely = [
                self._test(row, "interval")[0] if self._has_intervals(row) else own
                for row, own in zip(rows, truths, strict=False)
            ]
            spans = how_many(surely + truths[len(rows) :], claim.rows) is None
        pointed = marked or (narrow and truth is not False)
        found = TestedRows(
            name,
            self._without,
            tuple(row.key for row, own in zip(rows, truths, strict=False) if pointed and own == decisive),
            tuple(row.key for row in rows if row.missing),
            tuple(row.key for row, own in zip(rows, surely, strict=False) if spans and own is None),
        )
        named = [found] if claim.figure else []
        if claim.figure and claim.minus and claim.minus.figure:
            named.append(TestedRows(claim.minus.figure, self._other_without, (), (), ()))
        missing = sum(row.missing for row in rows)
        return ClaimResult(truth, (evidence,), missing, spans_bar=(name,) * spans, rows=tuple(named))

    def _has_intervals(self, row: FigureRow) -> bool:
        if row.interval is None or self._other is None:
            return row.interval is not None
        return all(one.interval for one in self._subtracted.get(self._match(row), []))

    def _subject(self, name: str) -> str:
        if (minus := self._claim.minus) is None:
            return name
        times = "" if minus.times == 1 else f"{minus.times} times "
        place = ", ".join(value for wanted in minus.where.values() for value in listed_values(wanted))
        return f"{name} minus {times}{minus.figure or name}{f' ({place})' if place else ''}"

    def _test(self, row: FigureRow, on: str) -> tuple[Truth, str]:
        if (span := _span(self._table, row)) is None:
            return None, f"undefined ({row.reason})"
        (low, high), text = span, shown(row.value)
        if any(text == shown(float(bound)) and low != Fraction(bound) for bound in self._claim.bounds().values()):
            text = repr(row.value)  # rounded, it would look as if it were on the bar
        if low != high:
            text += f" with {row.missing:,} missing"
        if on == "interval":
            if row.interval is None:
                return None, f"{text}, with no interval ({row.interval_note or 'too few items, or too many rows'})"
            text += _ends(*row.interval)
            low, high = _widened(span, row.interval)
        least = most = Fraction(0)
        if self._other is not None and (minus := self._claim.minus) is not None:
            matched = self._subtracted.get(self._match(row), [])
            if len(matched) != 1 or (taken := _span(self._other, matched[0])) is None:
                return None, f"{text}, with no one value to take from it"
            taken_off = Fraction(minus.times) * taken[0]
            if on == "interval":
                if matched[0].interval is None:
                    return None, f"{text}, and what is taken from it has no interval"
                taken = _widened(taken, matched[0].interval)
            least, most = sorted(Fraction(minus.times) * end for end in taken)
            ends = _ends(least, most) if on == "interval" else ""
            text = f"{shown(span[0] - taken_off)} ({text} less {shown(taken_off)}{ends})"
        truth = self._claim.meets(low - most, high - least)
        if not self._has_floor or row.beyond_floor:
            return truth, text + (f" (floor {shown(row.floor)})" if self._has_floor else "")
        at_zero = self._claim.meets(-most, -least)
        if row.beyond_floor is None:
            return every([truth, at_zero or None]), f"{text} (its floor is undefined)"
        return every([truth, at_zero]), f"{text} (within the floor of {shown(row.floor)})"


def _ends(low: Fraction | float, high: Fraction | float) -> str:
    return f" [{shown(low)} to {shown(high)}]"


def _widened(span: tuple[Fraction, Fraction], interval: tuple[float, float]) -> tuple[Fraction, Fraction]:
    return Fraction(repr(interval[0])), Fraction(repr(interval[1])) + span[1] - span[0]


def _span(table: FigureTable, row: FigureRow) -> tuple[Fraction, Fraction] | None:
    """Each missing score could have added one to a count."""
    if (value := row.number) is None:
        return None
    return value, value + row.missing * STATISTICS[table.statistic].is_count
