"""Scores written out as the reply that an instrument asks for."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from earmark.analysis.instruments.annotation import read_annotation
from earmark.analysis.instruments.choice import read_choice
from earmark.analysis.instruments.parsing import Invalid, PatternTimeout, Score, compiled
from earmark.analysis.instruments.rating import read_rating
from earmark.dispatcher.rehearsal.patterns import spellings
from earmark.ledger.design import TIE, Annotation, Choice, Rating
from earmark.ledger.format.cells import UnitFacts

CRITIQUE = json.dumps(
    {"verdict": "simulated", "findings": [{"blocking": False, "text": "A simulated critic reads nothing."}]}
)


def rating_reply(instrument: Rating, scores: Sequence[Score]) -> str:
    plain = json.dumps({score.measure: score.value for score in scores})
    if (pattern := instrument.pattern) is None:
        return plain
    texts = {score.measure: str(score.value) for score in scores}
    tries: list[Mapping[str, str] | str] = [plain] if len(texts) > 1 else [*texts.values(), plain]
    if compiled(pattern).groupindex:
        tries = [texts]
    return _first_read(_candidates(pattern, tries), lambda text: read_rating(instrument, text), scores) or plain


def choice_reply(instrument: Choice, shown: tuple[str, ...], score: Score) -> str:
    label = instrument.verdicts[(*shown, TIE).index(str(score.value))]
    if instrument.structured:
        return json.dumps({"choice": label})
    if instrument.pattern is None:
        return label
    candidates = _candidates(instrument.pattern, [label])
    return _first_read(candidates, lambda text: read_choice(instrument, score.measure, shown, text), [score]) or label


def annotation_reply(instrument: Annotation, units: dict[UnitFacts, bool], scores: Sequence[Score]) -> str:
    values = {(score.unit, score.measure): score.value for score in scores}
    rows, rules = [], instrument.evidence
    for unit in (unit for unit, scored in units.items() if scored):
        row: dict[str, Any] = {instrument.unit_key: unit.id}
        cited = None if rules is None else citable_spans(instrument, units, unit)[: max(rules.min, 1)]
        for name in instrument.measures:
            row[name] = value = values.get((unit.id, name))
            if cited is not None:
                row[instrument.evidence_key(name)] = cited if value else []
        rows.append(row)
    plain = json.dumps({"rows": rows}, separators=(",", ":"))
    if instrument.pattern is None:
        return plain
    candidates = _candidates(instrument.pattern, [plain])
    return _first_read(candidates, lambda text: read_annotation(instrument, units, text), scores) or plain


def citable_spans(instrument: Annotation, units: dict[UnitFacts, bool], unit: UnitFacts) -> list[str]:
    """The unit's own come first."""
    others = units if instrument.evidence is not None and instrument.evidence.source == "any_unit" else ()
    return [span for one in dict.fromkeys((unit, *others)) for span in instrument.spans(one.id, one.characters)]


def _candidates(pattern: str, tries: Sequence[Mapping[str, str] | str]) -> Iterator[str]:
    bare = (values for values in tries if isinstance(values, str))
    return chain(*(spellings(pattern, values) for values in tries), bare)


def _first_read(
    candidates: Iterator[str], read: Callable[[str], tuple[Score, ...]], meant: Sequence[Score]
) -> str | None:
    for text in candidates:
        with suppress(Invalid, PatternTimeout):
            if [score.value for score in read(text)] == [score.value for score in meant]:
                return text
    return None
