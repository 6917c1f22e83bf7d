"""Which predictions can stop a stage. Any other is refused at the freeze."""

from collections.abc import Iterator

from earmark.analysis.figures.numbers import bounds_of
from earmark.analysis.figures.score_set import SCORE_FIELDS, ScoreSet, matcher, measures_of, wheres
from earmark.analysis.figures.summaries import has_bar_or_arm
from earmark.analysis.verdicts.figure_set import names
from earmark.analysis.verdicts.rule_checks import unknown
from earmark.ledger.design import Design, Figure, Stage, Where
from earmark.ledger.design.validation import Problems
from earmark.ledger.rules.stopping import stopping_stages

MEANS = ("mean", "share", "accuracy", "win_rate", "ceiling_share", "floor_share", "contrast")
_FROM_THE_REPLY = ("model", "provider", "slot")

Use = tuple[Stage, str, str, str]
"""A stage, condition, instrument and measure that give scores."""


def uses_of(design: Design) -> list[Use]:
    return [
        (stage, condition, instrument, measure)
        for stage in design.stages
        for condition, instrument in design.instruments_of(stage).items()
        for measure in measures_of(design, instrument)
    ]


def reads(design: Design, figure: Figure, use: Use) -> bool:
    stage = use[0]
    filters: list[Where] = [*wheres(design, figure), dict(figure.between)]
    own = dict(zip(("stage", "condition", "instrument", "measure"), (stage.name, *use[1:]), strict=True))
    return (
        (stage.kind == "judging" or any("stage" in where for where in filters))
        and all(matcher(where[field])(own[field]) for where in filters for field in where if field in own)
        and not any(matcher(wanted)(own[field]) for field, wanted in figure.without.items() if field in own)
    )


def stages_read(design: Design, figure: Figure) -> set[str]:
    """A query may read any."""
    if figure.sources:
        return {name for source in figure.sources for name in stages_read(design, design.figures[source])}
    return {use[0].name for use in uses_of(design) if figure.query is not None or reads(design, figure, use)}


def score_bounds(score_set: ScoreSet, figure: Figure) -> tuple[float, float] | None:
    """Of one score, as the figure counts it."""
    if has_bar_or_arm(figure) or figure.statistic not in ("mean", "contrast"):
        return 0.0, 1.0
    design = score_set.design
    found = [bounds_of(score_set, *use[2:]) for use in uses_of(design) if reads(design, figure, use)]
    if not found or None in found:
        return None
    ends = [float(end) for one in found for end in one or ()] + [0.0] * (figure.invalid == "count")
    return (min(ends), max(ends)) if min(ends) < max(ends) else None


def value_bounds(score_set: ScoreSet, figure: Figure) -> tuple[float, float]:
    """Of a figure that can stop."""
    bounds = score_bounds(score_set, figure)
    assert bounds is not None
    return (bounds[0] - bounds[1], bounds[1] - bounds[0]) if figure.between else bounds


def figure_problem(score_set: ScoreSet, figure: Figure, stage: Stage) -> str | None:
    """Why it is not a mean, over the stage's items, of bounded values."""
    design = score_set.design
    if figure.statistic not in MEANS or figure.sources or figure.absolute:
        what = "built with `of`" if figure.sources else "`absolute`" if figure.absolute else figure.statistic
        return f"it is {what}, and only these can, taken straight from scores: {', '.join(MEANS)}"
    if figure.corrected_by:
        return "it is corrected by people's ratings, which come after the run"
    if stages_read(design, figure) != {stage.name}:
        return f'it must read that stage alone; give it where = {{ stage = "{stage.name}" }}'
    used = {*figure.by, *figure.match, *figure.between, *figure.without}.union(*wheres(design, figure))
    if late := used.intersection(_FROM_THE_REPLY):
        return f"it picks or groups scores by {min(late)}, which is not known until a reply arrives"
    if "item" in figure.by or any(field == "item" or field not in SCORE_FIELDS for field in figure.between):
        return "each of its rows must be a mean over items, and a contrast must compare each item with itself"
    if score_bounds(score_set, figure) is None:
        return "its scores have no declared bounds"
    return None


def stopping_problems(score_set: ScoreSet) -> Problems:
    design = score_set.design
    for stage in stopping_stages(design):
        found = [*_of_stage(design, stage)]
        for name in stage.stop_when_settled:
            if name not in design.predictions:
                found.append(unknown("prediction", name, design.predictions))
            elif problem := next(_of_prediction(score_set, stage, name), None):
                found.append(f"prediction {name} cannot stop a stage: {problem}")
        yield from ((f"stages.{stage.name}.stop_when_settled", problem) for problem in found)


def _of_stage(design: Design, stage: Stage) -> Iterator[str]:
    if stage.kind != "judging" or stage.imported or design.generates(stage):
        yield "only a judging stage can stop early, and not a gate, a control, an import or a generation"
    if len(set(stage.stop_when_settled)) < len(stage.stop_when_settled):
        yield "it names a prediction twice"
    if stage.seat_by_seat or stage.at_cap != "keep":
        yield "a stage that may stop goes item by item, so it takes neither `seat_by_seat` nor `at_cap`"
    if not design.analysis.inference:
        yield "an early stop is an inference, and `analysis.inference` is false"
    for seat in (seat for seat in design.seats_of(stage) if design.seats[seat].batch):
        yield f"seat {seat} has `batch = true`, which buys its cells before any is read; take out one of the two"


def _of_prediction(score_set: ScoreSet, stage: Stage, name: str) -> Iterator[str]:
    design = score_set.design
    claim = design.predictions[name]
    if claim.figure is None or claim.parts or claim.minus or claim.equals is not None:
        yield (
            "it must put `above`, `below`, `at_least` or `at_most` on one figure, with no `minus`, `given` or "
            "`fails_if`. For a difference, use a contrast; for several claims, name each"
        )
        return
    figure = design.figures[claim.figure]
    if problem := figure_problem(score_set, figure, stage):
        yield f"figure {claim.figure} cannot be settled early, since {problem}"
        return
    if figure.floor is not None:
        yield f"the floor of figure {claim.figure} is not known until the end"
    for rule, criterion in design.criteria.items():
        if names(criterion.excludes_from, name) or names(criterion.excludes_from, claim.figure):
            yield f"criterion {rule} may exclude scores from it afterwards"
    low, high = value_bounds(score_set, figure)
    for bar in (bar for bar in claim.bounds().values() if not low <= float(bar) <= high):
        yield f"its bar of {bar} lies outside what {claim.figure} can be, {low:g} to {high:g}"
