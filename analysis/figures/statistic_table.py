"""Every statistic that a figure can name. To add one, write its function and give it a line here and in the docs."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal

from msgspec import Struct

from earmark.analysis.figures import agreement, contrasts, exact, indicators, ranking, summaries
from earmark.analysis.figures.columns import Scores
from earmark.analysis.figures.observations import SHARE, of_differences
from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.figures.summaries import Aggregate, Group
from earmark.analysis.figures.table import FigureRow, Ranking
from earmark.analysis.statistics import correlation, kappa, ranks
from earmark.analysis.statistics.alpha import LEVELS, Level
from earmark.analysis.statistics.intraclass import FORMS
from earmark.analysis.statistics.ratings import Bounds
from earmark.ledger.design import Design, Figure

Compute = Callable[[Group], FigureRow]
ValueBounds = Callable[[Bounds | None], Bounds | None]


class Statistic(Struct, frozen=True):
    title: str
    level: Level | Literal["choice"]  # the least that a score must be: any category, a number, or a choice of an arm
    compute: Compute | None = None  # one row; None where a query, `all_rows` or `rank` gives them
    counts: str = "scores"  # what `n` and `missing` count
    keys: tuple[str, ...] = ()  # those that it takes beside the keys that every statistic takes
    required: str | None = None  # the one of `keys` that must be given
    check: Callable[[Design, Figure], Iterable[str]] | None = None  # its own problems with a design
    of_rows: Aggregate | None = None  # what it computes from rows read with `of`, if it can read them
    all_rows: Callable[[Group], list[FigureRow]] | None = None  # at once, which is quicker if each is an item
    applies: Callable[[ScoreSet, Scores], Scores] | None = None  # other scores are neither counted nor missing
    indicator: Callable[[ScoreSet, Scores], Scores] | None = None  # in place of a bar
    needs_bar: bool = False  # or `chooses`
    needs_gold: bool = False
    by_arm: bool = False  # it has a row for each arm, unless `chooses` names one
    rank: Callable[[Group], Ranking] | None = None  # fits all the arms of a group at once
    tie: float = 0  # what a tie is worth to the arm that `chooses` names
    is_count: bool = False  # so each missing score could have added one
    compares_passes: bool = False
    reads_earlier: bool = False  # the earlier experiment's scores
    descriptive: bool = False  # unless the figure says otherwise
    has_interval: bool = False
    has_interval_of_rows: bool = False  # with `of`
    bounds: ValueBounds | None = None  # of its value, from those of one score

    @property
    def is_agreement(self) -> bool:
        return "raters" in self.keys


def _plain(title: str, function: Aggregate, bounds: ValueBounds | None = None, combines: bool = True) -> Statistic:
    compute = partial(summaries.of_scores, function)
    return Statistic(title, "interval", compute, of_rows=function, bounds=bounds, has_interval_of_rows=combines)


def _on_scale(scale: Bounds | None) -> Bounds | None:
    return scale


def _spread(share: float, scale: Bounds | None) -> Bounds | None:
    return scale and (0, share * (scale[1] - scale[0]))


_bounded = partial(Statistic, has_interval=True, has_interval_of_rows=True)
_share = partial(_bounded, all_rows=summaries.share, bounds=lambda scale: SHARE)
_of_range = partial(_share, level="ordinal", applies=indicators.on_scale)
_of_slots = partial(Statistic, level="choice", applies=indicators.with_order, indicator=indicators.chose_same_slot)
_paired = partial(
    _bounded, bounds=partial(of_differences, absolute=False), level="interval", counts="pairs", keys=("absolute",)
)
_agreement = partial(Statistic, has_interval=True, counts="things rated", keys=("raters",))
_cohen_kappa = partial(agreement.between_raters, kappa.cohen, two_only="Cohen's kappa")
_correlation = partial(
    Statistic, has_interval=True, counts="items", keys=("against",), required="against", descriptive=True
)

STATISTICS: dict[str, Statistic] = {
    "mean": _bounded("Mean", "interval", all_rows=summaries.nested_mean, bounds=_on_scale, of_rows=exact.mean),
    "sum": _plain("Sum", exact.total),
    "min": _plain("Min", min, _on_scale),
    "max": _plain("Max", max, _on_scale),
    "sd": _plain("SD", summaries.sd, partial(_spread, 0.5), combines=False),
    "sample_sd": _plain("Sample SD", summaries.sample_sd, partial(_spread, 0.5**0.5), combines=False),
    "count": Statistic(
        "Count", "nominal", summaries.count, of_rows=exact.total, is_count=True, has_interval_of_rows=True
    ),
    "share": _share("Share", "nominal", of_rows=exact.mean, needs_bar=True),
    "ceiling_share": _of_range("At top of scale", indicator=partial(indicators.at_end, 1)),
    "floor_share": _of_range("At bottom of scale", indicator=partial(indicators.at_end, 0)),
    "contrast": _paired(
        "Contrast",
        all_rows=contrasts.contrast,
        keys=("between", "match", "absolute"),
        required="between",
        check=contrasts.check_contrast,
    ),
    "drift": _paired("Drift", all_rows=contrasts.drift, compares_passes=True),
    "retest": _paired("Retest", all_rows=contrasts.retest, keys=(), compares_passes=True, bounds=partial(_spread, 1)),
    "change": _paired("Change", all_rows=contrasts.change, check=contrasts.check_change, reads_earlier=True),
    "spearman": _correlation("Spearman's correlation", "ordinal", partial(agreement.correlation, ranks.spearman)),
    "pearson": _correlation("Pearson's correlation", "interval", partial(agreement.correlation, correlation.pearson)),
    "kendall": _correlation("Kendall's tau-b", "ordinal", partial(agreement.correlation, correlation.kendall)),
    "accuracy": _share(
        "Accuracy", "choice", applies=indicators.with_gold, indicator=indicators.chose_gold, needs_gold=True
    ),
    "win_rate": _share("Win rate", "choice", by_arm=True, tie=0.5, check=summaries.check_win_rate),
    "bradley_terry": Statistic(
        "Bradley-Terry strength",
        "choice",
        None,
        "choices",
        keys=("control",),
        check=ranking.check,
        by_arm=True,
        rank=ranking.rank,
        has_interval=True,
    ),
    "longer_share": _share("Chose longer", "choice", applies=indicators.with_longer, indicator=indicators.chose_longer),
    # The slot is picked after seeing the data, so an interval around its share would mislead.
    "same_slot_share": _of_slots("Same slot", compute=partial(summaries.of_scores, exact.mean)),
    "same_slot_count": _of_slots(
        "Choices of the same slot", compute=partial(summaries.of_scores, exact.total), is_count=True
    ),
    "binomial": Statistic(
        "Exact binomial p-value",
        "nominal",
        summaries.binomial,
        keys=("chance", "alternative"),
        check=summaries.check_binomial,
        needs_bar=True,
    ),
    "exact_agreement": _agreement("Exact agreement", "nominal", agreement.exact_agreement, bounds=lambda scale: SHARE),
    "cohen_kappa": _agreement("Cohen's kappa", "nominal", _cohen_kappa),
    "fleiss_kappa": _agreement("Fleiss' kappa", "nominal", partial(agreement.between_raters, kappa.fleiss)),
    "gwet_ac1": _agreement("Gwet's AC1", "nominal", agreement.gwet_ac1),
    **{
        f"alpha_{level}": _agreement(f"Alpha, {level}", level, partial(agreement.krippendorff_alpha, level))
        for level in LEVELS
    },
    **{form: _agreement(form, "interval", partial(agreement.icc, form)) for form in FORMS},
    "alt_test": Statistic("Alt-test", "nominal", None, "things rated", keys=("people", "epsilon")),
    "sql": Statistic("Query", "nominal", None, "rows", keys=("query",), required="query"),
}


def needs_numbers(figure: Figure) -> bool:
    """Whether it makes no sense of an arm's name."""
    level = STATISTICS[figure.statistic].level
    return figure.chooses is None and level != "choice" and (level != "nominal" or bool(figure.bounds()))


def row_fields(figure: Figure) -> tuple[str, ...]:
    """What its rows are by."""
    by_arm = figure.chooses is None and figure.statistic in STATISTICS and STATISTICS[figure.statistic].by_arm
    return (*figure.by, "arm") if by_arm and "arm" not in figure.by else figure.by


def compares_passes(figure: Figure) -> bool:
    return STATISTICS[figure.statistic].compares_passes or figure.raters == "pass"


def has_interval(figure: Figure) -> bool:
    """Whether its rows can have one, given enough items."""
    statistic = STATISTICS[figure.statistic]
    if not figure.sources:
        return statistic.has_interval
    return statistic.has_interval_of_rows and (bool(figure.bounds()) or not statistic.is_count)


def is_descriptive(figure: Figure) -> bool:
    return STATISTICS[figure.statistic].descriptive if figure.descriptive is None else figure.descriptive
