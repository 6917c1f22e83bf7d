"""The registered analysis of an experiment, replayed: its verdicts and the figures behind them."""

from contextlib import closing

from msgspec import Struct

from analysis.figures.scope import Scope
from analysis.figures.table import Row
from analysis.registered import check_rules
from analysis.replay import Replay
from analysis.rules.figure_set import FigureSet
from analysis.rules.hearing import Hearing, Verdict


class Result(Struct, frozen=True):
    """A registered figure."""

    statistic: str
    by: tuple[str, ...]
    rows: list[Row]
    counts: str  # what `n` and `missing` count
    invalid: str  # how invalid replies were treated: "omit" or "count"
    reason: str | None  # why it has no rows
    floor: str | None
    descriptive: bool
    void: bool
    notes: tuple[str, ...]


class Results(Struct, frozen=True):
    verdicts: list[Verdict]
    figures: dict[str, Result]


def analyse(replay: Replay, *, as_frozen: bool = False) -> Results:
    """By default under the design in force. `as_frozen` gives what the frozen design alone would have given."""
    return results_of(Scope(replay, as_frozen=as_frozen))


def results_of(scope: Scope) -> Results:
    design = scope.design
    check_rules(design, design.id)  # a stranger's bundle need not have been through a freeze
    with closing(FigureSet(scope)) as figures:
        hearing = Hearing(figures)
        verdicts, results = hearing.verdicts(), {}
        for name, figure in design.figures.items():
            table = figures.table(name, frozenset())
            consequences = hearing.consequences(name, {name})
            results[name] = Result(
                statistic=table.statistic,
                by=table.by,
                rows=table.rows,
                counts=table.counts,
                invalid=figure.invalid,
                reason=table.reason,
                floor=figures.floor_of(name),
                descriptive=figure.is_descriptive,
                void=consequences.imposed == "void",
                notes=consequences.notes,
            )
    return Results(verdicts, results)
