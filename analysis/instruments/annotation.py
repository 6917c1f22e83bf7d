"""An annotation: a row for each scored unit, with the ids of the spans that support each score."""

import json
from collections.abc import Sequence
from typing import Any

from earmark.analysis.instruments.kind import Joiner, Kind, object_schema
from earmark.analysis.instruments.numbers import exact_number
from earmark.analysis.instruments.parsing import Invalid, Score, integer_in
from earmark.analysis.instruments.verdicts import is_lenient, read_object
from earmark.ledger.design import Annotation, Evidence


class AnnotationKind(Kind[Annotation]):
    def read(self, answer: str) -> tuple[Score, ...]:
        instrument, units = self.instrument, self.units
        rows = _rows(instrument, read_object(self, answer, ("rows",)))
        if set(rows) != set(self._scored()):
            raise Invalid("the rows are not exactly the units to be scored")
        spans = {unit.id: instrument.spans(unit.id, unit.characters) for unit in units}
        scores = []
        for unit in self._scored():
            row, applicable = rows[unit], instrument.measures_of(unit)
            for name, measure in instrument.measures.items():
                place = f"{name} of unit {unit}"
                if name not in applicable and row.get(name) is not None:
                    raise Invalid(f"{place} does not apply and must be null")
                given = exact_number(row.get(name)) if is_lenient(self) else row.get(name)
                value = integer_in(given, measure.range, place) if name in applicable else None
                cited: tuple[str, ...] = ()
                if (rules := instrument.evidence) is not None:
                    cited = _evidence(rules, row.get(instrument.evidence_key(name)), value, place)
                    sources = [spans[unit]] if rules.source == "same_unit" else spans.values()
                    if not all(any(span in source for source in sources) for span in cited):
                        raise Invalid(f"{place} cites a span that is not {'its own' if len(sources) == 1 else 'shown'}")
                if value is not None:
                    scores.append(Score(name, value, unit, cited))
        return tuple(scores)

    def write(self, scores: Sequence[Score]) -> str:
        values = {(score.unit, score.measure): score.value for score in scores}
        rows, instrument, rules = [], self.instrument, self.instrument.evidence
        for unit in self._scored():
            row: dict[str, Any] = {instrument.unit_key: unit}
            cited = None if rules is None else self._citable(unit, rules)[: max(rules.min, 1)]
            for name in instrument.measures:
                row[name] = value = values.get((unit, name))
                if cited is not None:
                    row[instrument.evidence_key(name)] = cited if value else []
            rows.append(row)
        return json.dumps({"rows": rows}, separators=(",", ":"))

    def schema(self) -> dict[str, Any]:
        row: dict[str, Any] = {self.instrument.unit_key: {"type": "string"}}
        for name in self.instrument.measures:
            row[name] = {"type": ["integer", "null"]}
            if self.instrument.evidence is not None:
                row[self.instrument.evidence_key(name)] = {"type": "array", "items": {"type": "string"}}
        return object_schema({"rows": {"type": "array", "items": object_schema(row)}})

    def expected(self) -> list[tuple[str | None, str]]:
        return [(unit, name) for unit in self._scored() for name in self.instrument.measures_of(unit)]

    def can_support(self, unit: str | None) -> bool:
        return (rules := self.instrument.evidence) is None or len(self._citable(unit, rules)) >= rules.min

    def syntax(self, scores: Sequence[Score]) -> list[str]:
        words = ['"rows": []', *(f'{{"{self.instrument.unit_key}": "{unit}"}},' for unit in {s.unit for s in scores})]
        for score in scores:
            words += [f'"{self.instrument.evidence_key(score.measure)}": [],', *(f'"{s}",' for s in score.evidence)]
        return words

    def seems_answered(self, text: str) -> bool:
        return not text.startswith("{") and "{" in text and all(name in text for name in self.instrument.measures)

    def _scored(self) -> list[str]:
        return [unit.id for unit, scored in self.units.items() if scored]

    def _citable(self, unit: str | None, rules: Evidence) -> list[str]:
        """The unit's own spans come first."""
        sources = [one for one in self.units if one.id == unit or rules.source == "any_unit"]
        sources.sort(key=lambda one: one.id != unit)
        return [span for one in sources for span in self.instrument.spans(one.id, one.characters)]

    def task(self, joined: Joiner) -> tuple[str, str]:
        annotation = self.instrument
        scales = [f"{m} from {one.range[0]} to {one.range[1]}" for m, one in annotation.measures.items()]
        details = ", citing the passages behind each score above zero" * (annotation.evidence is not None)
        return f"score each of the {annotation.units} for {joined(scales)}", details


def _rows(instrument: Annotation, reply: dict[str, Any]) -> dict[str, dict[str, Any]]:
    listed = reply.get("rows")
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
