"""The part of the methods section that says how each figure and its interval were computed."""

from collections.abc import Iterator

from earmark.analysis.figures.statistic_table import STATISTICS
from earmark.analysis.reporting.report_data import Report
from earmark.analysis.reporting.text_layout import joined
from earmark.analysis.text import counted
from earmark.analysis.verdicts.results import Result
from earmark.analysis.verdicts.stopping.checks import stages_read
from earmark.ledger.design import Design, Figure

_OF_MEANS = (
    "Gaffke's interval for a bounded mean ({draws}), which is Clopper and Pearson's where each item gives one of two "
    "values. From 50 items, where one more item could hardly move the mean, its width is kept between 1 and 1.09 "
    "times that of Student's t interval"
)
_OF_AGREEMENT = (
    "random Dirichlet weights on the items ({draws}), with one extra item on which the raters disagree or agree as "
    "much as the scale allows. This extension of Gaffke's method is earmark's own, and rests on simulation"
)
_OF_ROWS = (
    "the rows that they are made from: rows by item are a sample, with Gaffke's interval; means of means pool their "
    "items; otherwise the rows' own limits are combined, with the chance of error divided among them"
)
_OF_RANKINGS = (
    "a cluster-robust (sandwich) variance with a correction for few clusters, and Student's t. No resampling is used"
)
_OF_STOPS = "Waudby-Smith and Ramdas's betting confidence sequence, which stays valid at an early stop"
_OF_CORRECTIONS = (
    "Student's t for a sample from these items, with half a squared span of the scale added to the residual squares. "
    "Below 50 rated items it is widened to include Gaffke's interval of the ratings alone"
)


def _interval_method(design: Design, figure: Figure, cut_short: set[str]) -> str:
    statistic = STATISTICS[figure.statistic]
    if cut_short and cut_short & stages_read(design, figure):
        return _OF_STOPS
    if figure.corrected_by:
        return _OF_CORRECTIONS
    if statistic.rank:
        return _OF_RANKINGS
    if figure.sources:
        return _OF_ROWS
    by_weights = "against" in statistic.keys or (statistic.is_agreement and figure.statistic != "exact_agreement")
    return _OF_AGREEMENT if by_weights else _OF_MEANS


def _computed(name: str, figure: Figure, result: Result) -> Iterator[str]:
    """Only what the name of its statistic does not say."""
    if result.rankings:
        controls = f", with terms for {joined(figure.control)}" * bool(figure.control)
        yield (
            f"In {name}, a Bradley-Terry model was fitted by maximum likelihood{controls}; a tie is half a win, and "
            "the log strengths sum to zero."
        )
    if figure.statistic == "win_rate":
        yield f"In {name}, a tie counts as half a win."
    if figure.corrected_by:
        yield (
            f"In {name}, the judges' mean over all items was corrected by the ratings of stage {figure.corrected_by}, "
            "with prediction-powered inference (PPI++)."
        )
    if figure.statistic == "alt_test":
        yield f"The figure {name} is Calderon, Reichart and Dror's alt-test (epsilon {figure.epsilon})."
    if figure.per == "item":
        yield f"In {name}, a judge's orders and passes were merged into one verdict for each item."
    if result.floor:
        yield f"In {name}, a value no larger than the noise level {result.floor} (its floor) counted as no difference."


def analysis_methods(report: Report, design: Design, cut_short: set[str]) -> Iterator[str]:
    """`cut_short` are the stages that may stop early, and were not bought whole."""
    results, settings = report.registered.figures, design.analysis
    if not results:
        yield "No figure was registered."
        return
    figures = [f"{name} ({STATISTICS[result.statistic].title})" for name, result in results.items()]
    yield f"We registered {counted(len(figures), 'figure')}: {joined(figures, len(figures))}."
    if any(one.statistic == "mean" and not one.sources for one in design.figures.values()):
        yield "Means were taken over passes and orders, then over judges, and then over items."
    counting = [name for name, result in results.items() if result.invalid == "count"]
    yield f"Invalid replies were left out{f', except in {joined(counting, 200)}' * bool(counting)}."
    methods: dict[str, list[str]] = {}
    for name, result in results.items():
        yield from _computed(name, design.figures[name], result)
        if any(row.interval for row in result.rows):
            methods.setdefault(_interval_method(design, design.figures[name], cut_short), []).append(name)
    if methods:
        unit = f"all items that share a value of {settings.cluster}" if settings.cluster else "all scores of an item"
        yield f"Intervals are at {settings.confidence * 100:g}%, with {unit} as one observation and the judges fixed."
    draws = f"at least {settings.resamples:,} draws, seed {settings.seed}"
    for method, names in methods.items():
        yield f"Those of {joined(names, len(names))} come from {method.format(draws=draws)}."
    yield from _rules(report, design)


def _rules(report: Report, design: Design) -> Iterator[str]:
    stopping = {name for stage in design.stages for name in stage.stop_when_settled}
    if design.predictions:
        whole = [name for name, one in design.predictions.items() if any(part.on == "interval" for part in one.walk())]
        yield f"We tested {counted(len(design.predictions), 'prediction')} against registered thresholds."
        if by_value := [name for name in design.predictions if name not in whole and name not in stopping]:
            yield f"The point estimate decided {joined(by_value, len(by_value))}."
        if whole:
            yield f"For {joined(whole, len(whole))}, the whole interval had to meet the threshold."
    for stage in design.stages:
        if stage.stop_when_settled:
            stop = next((one for one in report.registered.stops if one.stage == stage.name), None)
            yield (
                f"Stage {stage.name} took its items in a random order, and could stop once Waudby-Smith and Ramdas's "
                f"betting test had settled {joined(stage.stop_when_settled)}; it "
                + (
                    f"stopped after {stop.items_counted:,} of {stop.items:,} items."
                    if stop
                    else "has not stopped early."
                )
            )
    if design.criteria:
        fired = [one.name for one in report.registered.verdicts if one.verdict == "fired"]
        yield f"Of the registered failure criteria ({len(design.criteria):,}), {joined(fired, 200) or 'none'} fired."
    for one in report.registered.verdicts:
        for without in dict.fromkeys(tested.without for tested in one.rows if tested.without):
            gone = " and ".join(f"{field} {joined(values, 30)}" for field, values in without)
            yield f"As registered, {one.name} was tested without {gone}."
