"""Answers on fixtures that meet a gate's checks of derived measures, found by a seeded search."""

from collections.abc import Mapping
from fractions import Fraction
from functools import partial
from random import Random

from earmark.analysis.instruments.derived import add_derived
from earmark.analysis.instruments.parsing import Score
from earmark.analysis.instruments.reader import ParsedAnswer
from earmark.analysis.state.gates import outcome, sides
from earmark.ledger.design import Instrument, Scale, Stage, Value, exact
from earmark.ledger.design.values import rounded
from earmark.ledger.format.cells import ItemFacts

Place = tuple[str, str | None, str]  # item, unit and measure

_TRIES = 3000
_WEIGHTED_SHIFTS = Fraction(-1, 5), Fraction(1, 5)  # a simulated weighted score is this near the plain one
_FINEST = Fraction(1, 100)


def step_of(scale: Scale) -> int | Fraction:
    """A simulated judge needs one even where any decimal is allowed."""
    return scale.step or _FINEST


def last_step(scale: Scale) -> int:
    low, high = scale.bounds or (0, 0)
    return (exact(high) - exact(low)) // step_of(scale)


def at_step(scale: Scale, steps: int) -> Value:
    """So many steps above the lower bound, or the nearer end."""
    low, _ = scale.bounds or (0, 0)
    return rounded(exact(low) + step_of(scale) * min(max(steps, 0), last_step(scale)))


def meeting_derived_checks(
    stage: Stage, instrument: Instrument, items: Mapping[str, ItemFacts], start: dict[Place, Value]
) -> dict[Place, Value]:
    """`start` meets the other checks. If the search finds nothing, the rehearsal shows a failed gate."""
    weighted = instrument.weighted_measures()
    if not any(check.measure in (*instrument.formulas(), *weighted) for check in stage.checks):
        return start
    scales, random = instrument.scales_of("", ()), Random(0)
    fixtures = [item for check in stage.checks for item, _ in sides(check)]
    values = {(item, None, name): at_step(scale, 0) for item in fixtures for name, scale in scales.items()} | start

    def missed(tried: Mapping[Place, Value]) -> list[str]:
        def answers(shift: Fraction, item: str) -> list[ParsedAnswer]:
            scores = tuple(Score(name, tried[item, None, name]) for name in scales)
            for measure, name in weighted.items():
                low, high = map(exact, scales[name].bounds or (0, 0))
                scores += (Score(measure, rounded(min(max(exact(tried[item, None, name]) + shift, low), high))),)
            return [add_derived(instrument, ParsedAnswer(scores), items[item].covariates)]

        shifted = [partial(answers, shift) for shift in (_WEIGHTED_SHIFTS if weighted else (Fraction(0),))]
        unmet = (check for check in stage.checks if not all(outcome(check, one) for one in shifted))
        return [item for check in unmet for item, _ in sides(check)]

    wrong = missed(values)
    for _ in range(_TRIES):
        if not wrong:
            break
        item, tried, level = random.choice(wrong), dict(values), random.choice((0, 1, None, None))
        for name, scale in scales.items():
            share = level if level is not None else random.choice((0, 1, random.random(), random.random()))
            tried[item, None, name] = at_step(scale, round(share * last_step(scale)))
        if len(now := missed(tried)) <= len(wrong):
            values, wrong = tried, now
    return values
