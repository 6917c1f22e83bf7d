"""How one design differs from another, and what kind of amendment each difference is."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from ledger.design import Design
from ledger.events import AmendmentKind, Change

# The first pattern that matches a place decides. Whatever matches none changes only how results are read.
_KINDS: dict[AmendmentKind, str] = {
    "accounting": "seats.*.accounting seats.*.reasoning_allowance budget.headroom budget.framing budget.allowance",
    "budget": "budget.* seats.*.cap seats.*.price seats.*.price.*",
    "prompt": (
        "instruments.*.prompt instruments.*.system instruments.*.structured instruments.*.arms instruments.*.order "
        "instruments.*.span_* instruments.*.units conditions.* blinding.banned items stages.*.items critic.prompt "
        "stages.*.instrument stages.*.scored stages.*.shown stages.*.slot_by"
    ),
    "analysis": "instruments.*.gold stages.*.checks stages.*.at_cap",
    "parser": "instruments.*.*",
    "transport": (
        "concurrency providers.* failures.* seats.*.aliases seats.*.pin* seats.*.min_discount seats.*.provider "
        "seats.*.max_tokens seats.*.length_retry_tokens seats.*.on_failure requests"
    ),
    "panel": "seats.* stages stages.* blinding.* critic.*",
}


def kind_of(place: str) -> AmendmentKind:
    if place.startswith("instruments.") and place.count(".") == 1:
        return "prompt"
    matching = (kind for kind, patterns in _KINDS.items() if any(fnmatchcase(place, p) for p in patterns.split()))
    return next(matching, "analysis")


def differences(before: Design, after: Design) -> dict[str, tuple[Any, Any]]:
    """The old and new value at each place where the designs differ."""
    return {place: (old, new) for place, old, new in _walk("", before, after)}


def public_changes(whole: dict[str, tuple[Any, Any]], before_terms: Design, after_terms: Design) -> list[Change]:
    """Values are taken from the terms alone, so that no wording enters the chain."""
    published = differences(before_terms, after_terms)
    changes = [Change(place, kind_of(place), *map(_json, values)) for place, values in published.items()]
    return changes + [Change(place, kind_of(place)) for place in whole if not any(_within(place, p) for p in published)]


def _within(place: str, other: str) -> bool:
    return f"{other}.".startswith(f"{place}.")


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _walk(place: str, before: object, after: object) -> Iterator[tuple[str, object, object]]:
    old, new = _members(place, before), _members(place, after)
    if old is None or new is None or type(before) is not type(after):
        if before != after:
            yield place, before, after
        return
    for key in old | new:
        yield from _walk(f"{place}.{key}".lstrip("."), old.get(key), new.get(key))
    order = [[key for key in one if key in old and key in new] for one in (old, new)]
    if place == "stages" and order[0] != order[1]:
        yield place, order[0], order[1]


def _members(place: str, value: object) -> dict[str, object] | None:
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if place == "stages" and isinstance(value, tuple):
        return {stage.name: stage for stage in value}
    return value if isinstance(value, dict) else None
