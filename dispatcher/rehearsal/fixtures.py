"""Scores on a stage's fixtures that meet all its registered checks, where any do."""

from analysis.gates import sides
from ledger.design import Choice, Instrument, Stage

Place = tuple[str, str | None, str]  # item, unit and measure


def passing_answers(stage: Stage, name: str, instrument: Instrument) -> dict[Place, int | str]:
    """The checks bound scores and their differences, so raising scores from their lowest finds the least solution."""
    if isinstance(instrument, Choice):
        return {(str(check.item), None, name): check.chooses or "" for check in stage.checks}
    ranges = instrument.ranges
    checks = [([(*side, check.measure or "") for side in sides(check)], check.integers()) for check in stage.checks]
    values = {place: ranges[place[2]][0] for places, _ in checks for place in places}
    for _ in range(len(values) + 1):
        for (first, *subtracted), (least, most) in checks:
            if least is not None:
                values[first] = max(values[first], least + sum(values[other] for other in subtracted))
            if most is not None and subtracted:
                values[subtracted[0]] = max(values[subtracted[0]], values[first] - most)
    return {place: min(value, ranges[place[2]][1]) for place, value in values.items()}
