"""The verdict of a reply, by whichever of `form`, `pattern` and the default its instrument uses."""

from collections.abc import Mapping, Sequence
from typing import Any

from earmark.analysis.instruments import exact_rules
from earmark.analysis.instruments.kind import Kind
from earmark.analysis.instruments.parsing import Invalid, captured, json_object


def read_numbers(kind: Kind[Any], answer: str, names: Sequence[str]) -> Mapping[str, object]:
    """By name: an int or a Decimal, anything else where no number was given. The caller checks range and step."""
    return exact_rules.numbers(kind.instrument.pattern, answer, names)


def read_label(kind: Kind[Any], answer: str, labels: tuple[str, ...], key: str) -> str:
    """One of `labels`, spelled as there. `key` holds it in a JSON reply."""
    instrument = kind.instrument
    verdict = exact_rules.label(instrument.pattern, answer, labels, key if instrument.structured else None)
    if verdict not in labels:
        raise Invalid(f"the verdict is not {' or '.join(labels)}")
    return str(verdict)


def read_object(kind: Kind[Any], answer: str) -> dict[str, Any]:
    pattern = kind.instrument.pattern
    return json_object(answer if pattern is None else captured(pattern, answer))
