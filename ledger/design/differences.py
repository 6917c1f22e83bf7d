"""Where two designs differ."""

from collections.abc import Iterator
from typing import Any

import msgspec

from ledger.design.whole import Design


def differences(before: Design, after: Design) -> dict[str, tuple[Any, Any]]:
    """The old and new value at each place where the designs differ."""
    return {place: (old, new) for place, old, new in _walk("", before, after)}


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
