"""The registered analysis of an experiment, replayed: its verdicts and the figures behind them."""

from contextlib import closing

from msgspec import Struct

from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.figures.statistic_table import STATISTICS, is_descriptive
from earmark.analysis.figures.table import FigureRow
from earmark.analysis.verdicts.evaluate import RuleEvaluator, Verdict
from earmark.analysis.verdicts.figure_set import FigureSet
from earmark.analysis.verdicts.rule_checks import problems
from earmark.ledger.design.validation import refuse_first
from earmark.ledger.errors import NeedsNewerRelease


class Result(Struct, frozen=True):
    """A registered figure."""

    statistic: str
    by: tuple[str, ...]
    rows: list[FigureRow]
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

    def outcomes(self) -> dict[str, str]:
        """By the name of the rule."""
        return {one.name: one.verdict for one in self.verdicts}


def results_of(score_set: ScoreSet) -> Results:
    design = score_set.design
    if lacking := {figure.statistic for figure in design.figures.values()} - STATISTICS.keys():  # its freeze knew them
        raise NeedsNewerRelease(
            f"{design.id} names the statistic {min(lacking)!r:.100}, which needs a newer release; upgrade earmark"
        )
    refuse_first(problems(design), design.id)  # a stranger's bundle need not have been through a freeze
    with closing(FigureSet(score_set)) as figures:
        evaluator = RuleEvaluator(figures)
        verdicts, results = evaluator.verdicts(), {}
        for name, figure in design.figures.items():
            table = figures.table(name, frozenset())
            consequences = evaluator.consequences(name, {name})
            results[name] = Result(
                statistic=table.statistic,
                by=table.by,
                rows=table.rows,
                counts=table.counts,
                invalid=figure.invalid,
                reason=table.reason,
                floor=figures.floor_of(name),
                descriptive=is_descriptive(figure),
                void=consequences.imposed == "void",
                notes=consequences.notes,
            )
    return Results(verdicts, results)
