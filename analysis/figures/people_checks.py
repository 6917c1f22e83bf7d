"""Which of people's questions answers a judge's, and what a figure that compares the two needs of its design."""

from collections.abc import Iterator

from earmark.analysis.figures.score_set import matcher, measures_of, wheres
from earmark.ledger.design import Design, Figure, Stage

CORRECTABLE = ("mean", "share", "win_rate", "ceiling_share", "floor_share", "contrast")


def compares_with_people(figure: Figure) -> bool:
    return figure.corrected_by is not None or figure.statistic == "alt_test"


def people_stage(design: Design, figure: Figure) -> Stage | None:
    """The stage whose ratings the figure compares the judges with."""
    imported = [stage for stage in design.stages if stage.imported and stage.kind == "judging"]
    if name := figure.corrected_by or figure.people:
        return next((stage for stage in imported if stage.name == name), None)
    likely = [stage for stage in imported if stage.sample] or imported
    return likely[0] if figure.statistic == "alt_test" and len(likely) == 1 else None


def stages_kept_apart(design: Design, figure: Figure, *, is_agreement: bool) -> set[str]:
    """A sample's ratings are not averaged in with the judges', unless the figure asks about stages or seats."""
    if not (sampled := {stage.name for stage in design.stages if stage.sample}) or is_agreement:
        return set()
    filters = wheres(design, figure)
    if {*figure.by, *figure.between}.union(*filters) & {"stage", "seat"}:
        return set()
    judges_are_asked = any(
        all(matcher(where[field])(own[field]) for where in filters for field in where.keys() & own.keys())
        for stage in design.stages
        if stage.kind == "judging" and not stage.sample
        for condition, name in design.instruments_of(stage).items()
        for own in ({"condition": condition, "instrument": name, "measure": one} for one in measures_of(design, name))
    )
    return sampled if judges_are_asked else set()


def same_question(design: Design, stage: Stage, condition: str, name: str, measure: str) -> tuple[str, str] | None:
    """The condition and measure under which people give this score. Their instrument may have its own wording."""
    judged = design.instruments[name]
    measure = judged.weighted_measures().get(measure, measure)  # people have no token probabilities
    scale = design.scales_of(name, condition).get(measure)
    asked = design.instruments_of(stage)
    for own in (one for one in (condition, condition.rpartition(".")[2], "") if one in asked):
        instrument, scales = design.instruments[asked[own]], design.scales_of(asked[own], own)
        if scale is None:
            if instrument.formulas().get(measure) == judged.formulas().get(measure):
                return own, measure
        elif (instrument.verdicts, instrument.units) == (judged.verdicts, judged.units):
            own_measure = asked[own] if scale.categories else measure
            if scales.get(own_measure) == scale:
                return own, own_measure
    return None


def people_problems(design: Design, figure: Figure) -> Iterator[str]:
    if not compares_with_people(figure):
        return
    if figure.corrected_by is not None:
        if figure.statistic not in CORRECTABLE or figure.sources or figure.absolute:
            yield f"`corrected_by` is for {', '.join(CORRECTABLE)}, with no `of` or `absolute`"
        if set(figure.between) - {"condition", "measure"}:
            yield "a corrected contrast is between two conditions or measures; for groups of items, use `by`"
    elif not design.analysis.inference:
        yield "alt_test is a test, and `analysis.inference` is false"
    elif not figure.epsilon.is_finite() or not 0 <= figure.epsilon < 1:
        yield "`epsilon` must be from 0 to below 1, such as 0.2 for experts or 0.1 for a crowd"
    if people_stage(design, figure) is None:
        names = ", ".join(stage.name for stage in design.stages if stage.imported) or "none"
        key = "corrected_by" if figure.corrected_by else "people"
        yield f"`{key}` must name a judging stage with `imported = true` (there is: {names})"
    if "item" in figure.by:
        yield "people's ratings are compared over many items, so it cannot be `by` item"


def question_problems(design: Design, figure: Figure, uses: list[tuple[Stage, str, str, str]]) -> Iterator[str]:
    """`uses` are the stages, conditions, instruments and measures that the figure selects."""
    if (people := people_stage(design, figure)) is None:
        return
    if not (judged := [use for use in uses if use[0].name != people.name and not use[0].sample]):
        yield f"it selects no judge's scores to compare with stage {people.name}; give the judges a stage of their own"
    for stage, condition, name, measure in judged:
        if same_question(design, people, condition, name, measure) is None:
            under = f" under condition {condition}" * bool(condition)
            yield (
                f"stage {people.name} does not ask for {measure}{under} on the scale of stage {stage.name}; "
                "give both the same instrument and conditions, or narrow the figure with `where`"
            )
