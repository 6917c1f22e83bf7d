"""An annotation: a row for each scored unit, with the ids of the spans that support each score."""

from typing import Any

from earmark.analysis.instruments.parsing import Invalid, Score, captured, integer_in, json_object
from earmark.ledger.design import Annotation, Evidence
from earmark.ledger.format.cells import UnitFacts


def read_annotation(instrument: Annotation, units: dict[UnitFacts, bool], answer: str) -> tuple[Score, ...]:
    """`units` are those shown, each with whether it is scored."""
    rows = _rows(instrument, answer)
    if set(rows) != {unit.id for unit, scored in units.items() if scored}:
        raise Invalid("the rows are not exactly the units to be scored")
    spans = {unit.id: instrument.spans(unit.id, unit.characters) for unit in units}
    scores = []
    for unit in (unit.id for unit, scored in units.items() if scored):
        row, applicable = rows[unit], instrument.measures_of(unit)
        for name, measure in instrument.measures.items():
            place = f"{name} of unit {unit}"
            if name not in applicable and row.get(name) is not None:
                raise Invalid(f"{place} does not apply and must be null")
            value = integer_in(row.get(name), measure.range, place) if name in applicable else None
            cited: tuple[str, ...] = ()
            if (rules := instrument.evidence) is not None:
                cited = _evidence(rules, row.get(instrument.evidence_key(name)), value, place)
                sources = [spans[unit]] if rules.source == "same_unit" else spans.values()
                if not all(any(span in source for source in sources) for span in cited):
                    raise Invalid(f"{place} cites a span that is not {'its own' if len(sources) == 1 else 'shown'}")
            if value is not None:
                scores.append(Score(name, value, unit, cited))
    return tuple(scores)


def _rows(instrument: Annotation, answer: str) -> dict[str, dict[str, Any]]:
    listed = json_object(answer if instrument.pattern is None else captured(instrument.pattern, answer)).get("rows")
    if not isinstance(listed, list) or not all(isinstance(row, dict) for row in listed):
        raise Invalid("no list of `rows`")
    rows = {str(row.get(instrument.unit_key)): row for row in listed}
    if len(rows) < len(listed):
        raise Invalid("a unit has two rows")
    return rows


def _evidence(rules: Evidence, cited: object, value: int | None, place: str) -> tuple[str, ...]:
    if cited is None and not value and rules.missing_list == "empty":
        return ()
    if not isinstance(cited, list) or not all(isinstance(span, str) for span in cited):
        raise Invalid(f"{place} has no list of span ids")
    if len(set(cited)) < len(cited):
        raise Invalid(f"{place} cites a span twice")
    fewest, most = (rules.min, rules.max) if value else (0, rules.max if value == 0 and rules.on_zero == "allow" else 0)
    if not fewest <= len(cited) <= most:
        raise Invalid(f"{place} must cite {f'{fewest} to {most} spans' if most else 'no span'}")
    return tuple(cited)
