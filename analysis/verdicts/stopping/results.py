"""What a stage that may stop does to the results: the settled verdicts, and intervals that are valid at the stop."""

from functools import cached_property

from msgspec import Struct, structs

from earmark.analysis.figures.compute import MAX_ROWS_WITH_INTERVALS
from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.figures.table import FigureRow, FigureTable, Leaderboard, shown
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.savings import Saving, saving_of
from earmark.analysis.verdicts.claims import ClaimResult, TestedRows, Truth
from earmark.analysis.verdicts.rule_checks import problems
from earmark.analysis.verdicts.stopping.checks import figure_problem, stages_read, stopping_problems
from earmark.analysis.verdicts.stopping.tally import Tally
from earmark.ledger.design.validation import refuse_first
from earmark.ledger.rules.stopping import stopping_stages

_ROWS_QUOTED = 12
_SAID: dict[Truth, str] = {True: "meets the bar", False: "misses the bar", None: "not settled"}
_NO_INTERVAL = "an ordinary interval is not valid on a stage that may stop early, until the rest of it is bought"


class Stop(Struct, frozen=True):
    stage: str
    predictions: tuple[str, ...]
    items_counted: int
    items: int
    saving: Saving


def require_can_stop(replay: Replay) -> None:
    """A stranger's bundle need not have been through a freeze."""
    design = replay.experiment.design
    refuse_first(problems(design), design.id)
    refuse_first(stopping_problems(ScoreSet(replay)), design.id)


class Stops:
    def __init__(self, score_set: ScoreSet) -> None:
        self._score_set, self._replay, self._design = score_set, score_set.replay, score_set.design

    @cached_property
    def _tallies(self) -> dict[str, Tally]:
        if stages := stopping_stages(self._design):
            require_can_stop(self._replay)
        tallies = {stage.name: Tally(self._replay, stage, self._design) for stage in stages}
        for name, tally in tallies.items():
            tally.advance(self._replay.experiment.settled.get(name))
        return tallies

    def stops(self) -> list[Stop]:
        settled = (self._tallies[name] for name in self._replay.experiment.settled)
        return [
            Stop(one.stage.name, one.stage.stop_when_settled, *one.items, saving_of(self._replay, one.stage.name))
            for one in settled
        ]

    def _cut_short(self, figure: str) -> list[str]:
        unfinished = self._replay.unfinished_stopping_stages()
        return sorted(unfinished & stages_read(self._design, self._design.figures[figure])) if unfinished else []

    def notes(self, figures: set[str]) -> list[str]:
        return [
            f"Only part of stage {stage} was bought, since it may stop early. A value at a stop tends to lie too far "
            "from the bar that it passed, so go by its interval."
            for stage in sorted({stage for name in figures for stage in self._cut_short(name)})
        ]

    def with_valid_intervals(self, name: str, table: FigureTable, whole: bool) -> FigureTable:
        """`whole` is false if a criterion has excluded scores."""
        if not (stages := self._cut_short(name)):
            return table
        tally, figure = self._tallies.get(stages[0]), self._design.figures[name]
        whole = whole and len(table.rows) <= MAX_ROWS_WITH_INTERVALS
        intervals, note = {}, ""
        if tally and whole and not figure_problem(self._score_set, figure, tally.stage):
            intervals = tally.intervals(name)
            note = f"valid at an early stop, and about {_covered(tally, tally.is_general(name))}"
        rows = [
            structs.replace(row, interval=intervals[row.key], interval_note=note)
            if row.key in intervals
            else _without_interval(row)
            for row in table.rows
        ]
        rankings = table.rankings and [
            structs.replace(
                one,
                board=_without_intervals(one.board),
                uncontrolled=one.uncontrolled and _without_intervals(one.uncontrolled),
            )
            for one in table.rankings
        ]
        return structs.replace(table, rows=rows, rankings=rankings)

    def result(self, name: str) -> ClaimResult | None:
        """None where the prediction is tested like any other: it stops no stage, or every reply is there."""
        if (tally := next((one for one in self._tallies.values() if name in one.tests), None)) is None:
            return None
        test, (counted, items) = tally.tests[name], tally.items
        figure = test.claim.figure or ""
        if counted == items and not (tally.missing or test.in_general):
            return None
        intervals = tally.intervals(figure) if len(test.figure.sizes) <= MAX_ROWS_WITH_INTERVALS else {}
        decisive = [key for key in test.tests if test.truth_of(key) == test.truth]
        deciding = dict.fromkeys(decisive if len(decisive) < len(test.tests) else ())
        found = [
            f"{'[deciding] ' * (key in deciding)}{', '.join(key)}{' ' * bool(key)}{_SAID[test.truth_of(key)]}"
            + (f" (interval {' to '.join(map(shown, intervals[key]))})" if key in intervals else "")
            for key in sorted(test.tests, key=lambda key: key not in deciding)[:_ROWS_QUOTED]
        ]
        evidence = [
            f"Test: {figure} is {test.claim.describe()}. "
            f"Found after {counted:,} of {items:,} items: {'; '.join(found)}",
            f"The claim is about {_covered(tally, test.in_general)}. However often a test is looked at, its chance of "
            f"a wrong verdict is at most {test.alpha * 100:.3g}%",
        ]
        if not test.in_general and intervals:
            evidence.append("The test is one-sided and the interval two-sided, so the interval can still span the bar")
        if tally.missing:
            evidence.append(f"Cells with no valid answer, which count against either verdict: {tally.missing:,}")
        return ClaimResult(
            test.truth, tuple(evidence), tally.missing, rows=(TestedRows(figure, (), tuple(deciding), (), ()),)
        )


def _covered(tally: Tally, in_general: bool) -> str:
    return "items in general, of which these are a sample" if in_general else f"these {tally.items[1]:,} items only"


def _without_interval(row: FigureRow) -> FigureRow:
    note = _NO_INTERVAL if row.interval else row.interval_note
    return structs.replace(row, interval=None, interval_note=note, standard_error=None)


def _without_intervals(board: Leaderboard) -> Leaderboard:
    return Leaderboard(*(list(map(_without_interval, rows)) for rows in (board.rows, board.gaps, board.effects)))
