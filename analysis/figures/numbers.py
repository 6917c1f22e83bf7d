"""Categories as numbers, where the design says what they count as, and the bounds of every measure."""

from collections.abc import Mapping
from fractions import Fraction

from msgspec import structs

from earmark.analysis.figures.columns import Scores
from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.figures.table import Number
from earmark.analysis.instruments.derived import field_number
from earmark.analysis.state.scores import CompactScore
from earmark.ledger.design import TIE, Instrument, exact

NO_STRENGTH = "imported without a strength"


def label_values(instrument: Instrument) -> dict[str, Number]:
    scales = instrument.scales_of("", ()).values()
    return {name: exact(number) for one in scales for name, number in zip(one.categories, one.numbers, strict=False)}


def counts_as_numbers(instrument: Instrument | None) -> bool:
    """Whether its scores are categories that have a mean."""
    return instrument is not None and bool(instrument.verdicts or label_values(instrument))


def as_numbers(score_set: ScoreSet, scores: Scores) -> Scores:
    """A label gives its value, and a graded preference its signed strength. Any other score stays as it is."""
    instruments = {name: one for name, one in score_set.design.instruments.items() if counts_as_numbers(one)}
    if not (instruments and scores.is_text().any()):
        return scores
    values: Mapping[str, Mapping[str, Number]] = {name: label_values(one) for name, one in instruments.items()}

    def converted(score: CompactScore) -> CompactScore:
        of, value = score.context, score.value
        if not isinstance(value, str) or (instrument := instruments.get(of.instrument)) is None:
            return score
        if not instrument.verdicts:
            return structs.replace(score, value=values[of.instrument].get(value))
        if value == TIE:
            return structs.replace(score, value=0)
        if of.strength is None or value not in (arms := score_set.arms(score)):
            return structs.replace(score, value=None, context=structs.replace(of, reason=NO_STRENGTH))
        ahead = value != instrument.baseline if instrument.baseline in arms else value == arms[0]
        return structs.replace(score, value=of.strength if ahead else -of.strength)

    return scores.changed(converted)


def bounds_of(score_set: ScoreSet, name: str, measure: str) -> tuple[Number, Number] | None:
    """What no score of this instrument's measure can lie outside, as a number. None where there is no such limit."""
    if (name, measure) not in score_set.known_bounds:  # a formula may read every item, and each row asks
        score_set.known_bounds[name, measure] = _bounds(score_set, name, measure)
    return score_set.known_bounds[name, measure]


def _bounds(score_set: ScoreSet, name: str, measure: str) -> tuple[Number, Number] | None:
    if (instrument := score_set.design.instruments.get(name)) is None:
        return None
    if instrument.verdicts:
        most = max(map(abs, instrument.verdicts.values()))
        return -most, most
    if values := label_values(instrument).values():
        return min(values), max(values)
    scales = instrument.scales_of(name, ())
    known = {key: (exact(one.bounds[0]), exact(one.bounds[1])) for key, one in scales.items() if one.bounds}
    known |= {key: known[scale] for key, scale in instrument.weighted_measures().items()}
    if (formula := instrument.formulas().get(measure)) is None:
        return known.get(measure)
    for field in set(formula.names) - set(known):
        given = (facts.covariates.get(field) for facts in score_set.items.values())
        if numbers := [one for one in map(field_number, given) if one is not None]:
            known[field] = min(numbers), max(numbers)
    return formula.bounds({key: (Fraction(low), Fraction(high)) for key, (low, high) in known.items()})
