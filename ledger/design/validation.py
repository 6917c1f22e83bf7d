"""Contradictions between the parts of a design. Each is refused with the place where it stands."""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

from earmark.ledger.design.forms import form_problems
from earmark.ledger.design.generation import family_problems, generation_problems
from earmark.ledger.design.instruments import TIE, Instrument
from earmark.ledger.design.model import Design
from earmark.ledger.design.pairs import pair_problems
from earmark.ledger.design.stages import CRITIC_STAGE, FixtureCheck, Reference, Stage
from earmark.ledger.design.values import exact, rounded
from earmark.ledger.errors import Refused

_RESERVED_STAGES = (CRITIC_STAGE, "gateway")

Problems = Iterator[tuple[str, str]]


def refuse_first(problems: Problems, name: str) -> None:
    for place, problem in problems:
        raise Refused(f"{name}: {place}: {problem}")


def check_design(design: Design, name: str) -> None:
    refuse_first(_problems(design), name)


def _problems(design: Design) -> Problems:
    for name in design.seats:
        yield from ((f"seats.{name}", problem) for problem in _seat_problems(design, name))
    for name, instrument in design.instruments.items():
        yield from ((f"instruments.{name}", problem) for problem in _instrument_problems(instrument))
    for part, names in (("stages", [s.name for s in design.stages]), ("checks", [c.name for c in design.checks])):
        yield from ((part, f"two are called {name}") for name, count in Counter(names).items() if count > 1)
    for stage in design.stages:
        yield from ((f"stage {stage.name}", problem) for problem in _stage_problems(design, stage))
    yield from family_problems(design)
    if (critic := design.critic.seat) is not None:
        if critic not in design.seats:
            yield "critic.seat", _unknown("seat", critic, design.seats)
        if design.seats[critic].role in ("judge", "writer"):
            yield "critic.seat", f'the critic takes no judging cell, so give seat {critic} role = "critic"'
    if design.reuse is not None and design.reuse.experiment == design.id:
        yield "reuse.experiment", "a design cannot reuse itself"


def _unknown(what: str, name: str, known: object) -> str:
    listed = ", ".join(known) if isinstance(known, dict) and known else "none"
    return f"there is no {what} {name!r} (the design has: {listed})"


def _seat_problems(design: Design, name: str) -> Iterator[str]:
    seat = design.seats[name]
    if seat.provider not in design.providers:
        yield _unknown("provider", seat.provider, design.providers)
    if (larger := design.length_retry_tokens(name)) is not None and larger <= seat.max_tokens:
        yield f"`length_retry_tokens` ({larger}) must be larger than `max_tokens` ({seat.max_tokens})"
    barred = {family.casefold() for family in design.blinding.barred_families}
    if barred and seat.role not in ("critic", "writer"):
        vendor, slash, _ = seat.model.partition("/")
        if seat.family is None and not slash:
            yield "the design bars some families, so say which `family` this model belongs to"
        if hit := barred & {(seat.family or vendor).casefold(), vendor.casefold()}:
            yield f"{seat.model} is of the family {min(hit)}, which `blinding.barred_families` bars"


def _instrument_problems(instrument: Instrument) -> Iterator[str]:
    named: set[str] = set()
    if instrument.pattern is not None:
        import regex

        try:
            named = set(regex.compile(instrument.pattern).groupindex)
        except Exception as error:  # on odd flags and counts it raises more than its own error
            yield f"`pattern` is not a regular expression: {error}"
    yield from instrument.problems(named)
    yield from pair_problems(instrument)
    if instrument.form is not None:
        yield from form_problems(instrument.form, instrument.form_slots())
        if instrument.pattern is not None:
            yield "`form` and `pattern` both say where the verdict stands; keep one"


def _stage_problems(design: Design, stage: Stage) -> Iterator[str]:
    if stage.name in _RESERVED_STAGES:
        yield "that name is kept for earmark's own use"
    if (stage.items or design.items) is None:
        yield "it has no items: give `items` in the stage or at the top of the design"
    if stage.sample and not (stage.imported and stage.kind == "judging"):
        yield "`sample` draws items for human raters, so it is for a judging stage with `imported = true`"
    for field in ("conditions", "seats"):
        if len(set(listed := getattr(stage, field) or ())) < len(listed):
            yield f"`{field}` names one twice"
    for condition in stage.conditions:
        if condition not in design.conditions:
            yield _unknown("condition", condition, design.conditions)
    for name, asked in design.conditions_of(stage):
        if name and (asked != design.every_condition[name] or asked != design.conditions.get(name, asked)):
            yield f"a pair of arms is called {name}, and so is another condition; rename a condition or an arm"
    for condition, name in design.instruments_of(stage).items():
        if name not in design.instruments:
            yield _unknown("instrument", name, design.instruments) if name else "it names no `instrument`"
        yield from _use_problems(design, stage, condition, name)
    yield from generation_problems(design, stage)
    if not stage.imported and not design.seats_of(stage):
        yield "it has no seat to judge it"
    for seat in design.seats_of(stage):
        if seat not in design.seats:
            yield _unknown("seat", seat, design.seats)
        if stage.kind == "judging" and design.seats[seat].role not in ("judge", "writer"):
            yield f"seat {seat} is the {design.seats[seat].role} seat, and takes no judging cell"
    if stage.kind == "gate" and not stage.checks:
        yield "a gate needs `checks`"
    if stage.kind == "judging" and stage.checks:
        yield '`checks` belong to a stage of kind = "gate" or "control"'
    if stage.at_cap != "keep" and stage.passes == 1:
        yield "`at_cap` falls back to the first pass, so it needs `passes` above 1"


def _use_problems(design: Design, stage: Stage, condition: str, name: str) -> Iterator[str]:
    instrument = design.instruments[name]
    if not instrument.prompt.strip() and (stage.sample or not stage.imported):
        yield f"instrument {name} has no `prompt` or `prompt_file`"
    if instrument.order:
        if len(set(design.arms_of(instrument, condition))) != 2:
            yield f"instrument {name} needs `arms`: two different item fields"
        if design.choosable(instrument, condition).count(TIE) > 1:
            yield f"instrument {name} scores a tie as `tie`, so no arm can have that name"
    elif condition and design.every_condition[condition].arms:
        yield f"condition {condition} gives `arms`, but instrument {name} is not a choice"
    if instrument.units is None and (stage.scored is not None or stage.shown is not None):
        yield f"`scored` and `shown` name units, but instrument {name} is not an annotation"
    for number, check in enumerate(stage.checks, 1):
        yield from (f"check {number}: {problem}" for problem in _check_problems(design, check, name, condition))


def _check_problems(design: Design, check: FixtureCheck, name: str, condition: str) -> Iterator[str]:
    instrument = design.instruments[name]
    if options := design.choosable(instrument, condition):
        if check.minus is not None or check.unit is not None:
            yield "a check on a choice or a label takes no `minus` or `unit`"
        if check.chooses not in options:
            yield f"`chooses` must be one of {', '.join(options)}"
        return
    stated = {measure: scale.bounds for measure, scale in design.scales_of(name).items() if scale.bounds}
    scales = {measure: (Fraction(exact(low)), Fraction(exact(high))) for measure, (low, high) in stated.items()}
    scales |= {measure: scales[scale] for measure, scale in instrument.weighted_measures().items()}
    measures = scales | {measure: formula.bounds(scales) for measure, formula in instrument.formulas().items()}
    if check.chooses is not None:
        yield "`chooses` is for a choice or a label; give a `measure` and a bar"
    if check.measure not in measures:
        yield _unknown("measure", check.measure or "", measures)
    other = check.minus or Reference()
    if check.unit is None if instrument.units is not None else (check.unit, other.unit) != (None, None):
        yield "a check names a `unit` if, and only if, its instrument is an annotation"
    if (bounds := measures[check.measure or ""]) is None:
        return
    low, high = bounds
    if check.minus is not None:
        low, high = low - high, high - low
    if check.meets(low, high) is False:
        yield f"nothing from {rounded(low)} to {rounded(high)} is {check.describe()}, so every seat would miss it"
