"""The registered analysis of an experiment, replayed: its verdicts and the figures behind them."""

from contextlib import closing

from msgspec import UNSET, Struct, UnsetType, structs

from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.figures.statistic_table import STATISTICS, is_descriptive
from earmark.analysis.figures.table import FigureRow, Ranking
from earmark.analysis.notebook import Rows, html_lines, html_table
from earmark.analysis.verdicts.claims import Without, written_out
from earmark.analysis.verdicts.evaluate import RuleEvaluator, Verdict
from earmark.analysis.verdicts.figure_set import FigureSet
from earmark.analysis.verdicts.rule_checks import problems
from earmark.analysis.verdicts.stopping.results import Stop, Stops
from earmark.ledger.design.validation import refuse_first
from earmark.ledger.errors import NeedsNewerRelease

_COLUMNS = ("value", "low", "high", "n", "missing", "floor", "reason")
_CORRECTION_COLUMNS = ("judge_alone", "people_alone", "people_alone_low", "people_alone_high")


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
    rankings: list[Ranking] | UnsetType = UNSET  # of `bradley_terry`, one for each group
    without: Without = ()  # what criteria excluded from it
    recomputed: "tuple[Result, ...]" = ()  # as a verdict tested it, under other exclusions

    def columns(self) -> list[str]:
        """Of `table`."""
        keys = [f"by_{name}" if name in _COLUMNS else name for name in self.by]
        return list(self.table()[0]) if self.rows else [*keys, *_COLUMNS]

    def table(self) -> Rows:
        """A row for each group: the columns of `by`, then the value, the ends of its interval, and the counts."""
        beside = _CORRECTION_COLUMNS if any(row.correction for row in self.rows) else ()
        keys = [f"by_{name}" if name in _COLUMNS + beside else name for name in self.by]
        return Rows(
            dict(zip(keys, row.key, strict=False))
            | dict(
                zip(
                    _COLUMNS,
                    (row.value, *(row.interval or (None, None)), row.n, row.missing, row.floor, row.reason),
                    strict=True,
                )
            )
            | ({"standard_error": row.standard_error} if self.rankings else {})
            | dict(zip(beside, _uncorrected(row), strict=False))
            for row in self.rows
        )

    def _repr_html_(self, name: str = "") -> str:
        caption = f"{name} ({self.statistic})" if name else self.statistic
        notes = [self.reason and f"{caption}: {self.reason}", "This figure is void." * self.void, *self.notes]
        return html_table(self.table(), caption) + html_lines(notes)


class Results(Struct, frozen=True):
    verdicts: list[Verdict]
    figures: dict[str, Result]
    stops: tuple[Stop, ...] = ()

    def outcomes(self) -> dict[str, str]:
        """By the name of the rule."""
        return {one.name: one.verdict for one in self.verdicts}

    def _repr_html_(self) -> str:
        columns = ("name", "kind", "verdict", "text", "evidence", "notes")
        verdicts = html_table([{name: getattr(one, name) for name in columns} for one in self.verdicts], "Verdicts")
        figures = "".join(figure._repr_html_(name) for name, figure in self.figures.items())
        return verdicts + figures or html_lines(["The design registers no figure and no prediction."])


def results_of(score_set: ScoreSet) -> Results:
    design = score_set.design
    if lacking := {figure.statistic for figure in design.figures.values()} - STATISTICS.keys():  # its freeze knew them
        raise NeedsNewerRelease(
            f"{design.id} names the statistic {min(lacking)!r:.100}, which needs a newer release; upgrade earmark"
        )
    refuse_first(problems(design), design.id)  # a stranger's bundle need not have been through a freeze
    stops = Stops(score_set)
    with closing(FigureSet(score_set, stops.with_valid_intervals)) as figures:
        evaluator = RuleEvaluator(figures, stops)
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
                rankings=table.rankings,
                without=(without := written_out(figures.exclusions(name))),
            )
            others = sorted(
                {one.without for verdict in verdicts for one in verdict.rows if one.figure == name} - {without}
            )
            recomputed = (
                structs.replace(results[name], rows=own.rows, rankings=own.rankings, reason=own.reason, without=gone)
                for gone in others
                if (own := evaluator.tables.get((name, gone)))
            )
            results[name] = structs.replace(results[name], recomputed=tuple(recomputed))
    return Results(verdicts, results, tuple(stops.stops()))


def _uncorrected(row: FigureRow) -> tuple[float | None, ...]:
    if (own := row.correction) is None:
        return (None,) * len(_CORRECTION_COLUMNS)
    return own.judge, own.people, *(own.people_interval or (None, None))
