"""Whether a seat's answers on fixtures meet the registered checks of a gate or a control."""

from collections.abc import Callable, Sequence
from fractions import Fraction

from msgspec import Struct

from earmark.analysis.instruments.reader import ParsedAnswer
from earmark.ledger.design import Design, FixtureCheck, Stage, exact
from earmark.ledger.format.events import GateJudged

Answers = Callable[[str], Sequence[ParsedAnswer] | None]
"""One seat's readings of an item, over passes and orders. None while any is still to come."""


class WordedVerdict(Struct, frozen=True, omit_defaults=True):
    """A gate's verdict as it is shown. The log holds no wording, so this may change."""

    stage: str
    seat: str
    passed: bool
    missed: tuple[str, ...] = ()


def worded(design: Design, judged: GateJudged) -> WordedVerdict:
    checks = design.stage(judged.stage).checks
    missed = tuple(describe(checks[number - 1]) for number in judged.missed)
    if not (judged.passed or missed):
        missed = ("one of its checks",)  # format 1, where the answers cannot be read
    return WordedVerdict(judged.stage, judged.seat, judged.passed, missed)


def judge(stage: Stage, seat: str, answers: Answers) -> GateJudged | None:
    """None while undecided. A gate fails at its first miss, so that the seat spends no more."""
    results = [outcome(check, answers) for check in stage.checks]
    missed = tuple(number for number, held in enumerate(results, 1) if held is False)
    if None in results and not (missed and stage.kind == "gate"):
        return None
    return GateJudged(stage.name, seat, not missed, missed)


def sides(check: FixtureCheck) -> list[tuple[str, str | None]]:
    """The item and unit of the score that is checked, then of the one subtracted from it."""
    places = [(check.item, check.unit)]
    if (other := check.minus) is not None:
        places.append(
            (check.item if other.item is None else other.item, check.unit if other.unit is None else other.unit)
        )
    return [(str(item), None if unit is None else str(unit)) for item, unit in places]


def outcome(check: FixtureCheck, answers: Answers) -> bool | None:
    """An invalid answer misses the check. Several answers are averaged; every category must be the one named."""
    values = []
    for item, unit in sides(check):
        if (readings := answers(item)) is None:
            return None
        if any(reading.reason is not None for reading in readings):
            return False
        scores = [score for reading in readings for score in reading.scores]
        values.append([s.value for s in scores if s.unit == unit and check.measure in (None, s.measure)])
    if not all(values):
        return False
    if check.chooses is not None:
        return all(value == check.chooses for value in values[0])
    first, *subtracted = (Fraction(sum(map(exact, side)), len(side)) for side in values)
    return check.holds(first - sum(subtracted))


def describe(check: FixtureCheck) -> str:
    subject = " minus ".join(item if unit is None else f"{item} unit {unit}" for item, unit in sides(check))
    return (
        f"{subject}: chooses {check.chooses}" if check.chooses else f"{check.measure} of {subject}: {check.describe()}"
    )
