"""The items that a stage judges, and the facts about them that are published apart from their texts."""

import re
from collections import defaultdict
from typing import Any

from earmark.ledger.design import Design, Seat, Stage, as_label
from earmark.ledger.design.load import Item, Submission
from earmark.ledger.errors import Refused
from earmark.ledger.format.cells import UnitFacts


def stage_items(submission: Submission, stage: Stage) -> list[list[Item]]:
    """Each inner list is scored as one item: a single item, or the branches that share it under `once_per`."""
    source = stage.items or submission.design.items or ""
    items = submission.items[source]
    for field in (*stage.where, *stage.once_per):
        if not any(field in item for item in items):
            raise Refused(f"{submission.name}: stage {stage.name}: no item of {source} has a field {field!r}")
    for field, wanted in stage.where.items():
        labels = set(map(as_label, wanted if isinstance(wanted, tuple) else (wanted,)))
        if unused := labels - {as_label(item.get(field)) for item in submission.items[source]}:
            raise Refused(f"{submission.name}: stage {stage.name}: no item of {source} has {field} = {min(unused)!r}")
        items = [item for item in items if as_label(item.get(field)) in labels]
    if not items:
        raise Refused(f"{submission.name}: stage {stage.name}: no item of {source} meets all of `where`")
    if not stage.once_per:
        return [[item] for item in items]
    groups = defaultdict(list)
    for item in items:
        if lacking := [field for field in stage.once_per if item.get(field) in (None, "")]:
            raise Refused(f"{source}: item {item['id']!r} has no {lacking[0]!r}, which stage {stage.name} shares by")
        groups[shared_id(item, stage)].append(item)
    return list(groups.values())


def shared_id(item: Item, stage: Stage) -> str:
    return "+".join(as_label(item.get(field)) for field in stage.once_per)


def shared_item(branches: list[Item], stage: Stage, shown_fields: set[str]) -> Item:
    """Keeps the fields that the judge is shown, and those on which all the branches agree."""
    first = branches[0]
    agreed = {key: value for key, value in first.items() if all(item.get(key) == value for item in branches)}
    return agreed | {key: first[key] for key in shown_fields if key in first} | {"id": shared_id(first, stage)}


def eligible_seats(design: Design, seats: list[str], branches: list[Item]) -> list[str]:
    """Raises ValueError if none is left. No seat judges its own work, or that of its family."""
    if (field := design.blinding.author_field) is None or not seats:
        return seats
    given = [one for item in branches for one in _as_list(item.get(field))]
    authors = {name.strip().casefold() for one in given for name in re.split("[,;]", str(one))}
    eligible = [name for name in seats if not authors & _names_of(name, design.seats[name])]
    if not eligible:
        raise ValueError(f"every seat is among its authors ({field}), so none may judge it")
    return eligible


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _names_of(name: str, seat: Seat) -> set[str]:
    """A marketplace writes a model as vendor/name, and an items file may give either part."""
    models = (seat.model, *seat.aliases)
    parts = (part for model in models for part in model.split("/"))
    return {own.casefold() for own in (name, seat.family, *models, *parts) if own}


def read_units(item: Item, field: str) -> dict[UnitFacts, dict[str, Any]]:
    """Raises ValueError. A unit is a text, or an object with `text` and perhaps `id`, `scored` and more."""
    listed = item.get(field)
    if not isinstance(listed, list) or not listed:
        raise ValueError(f"field {field!r} must be a list of units, so the items file must be JSON or JSON Lines")
    units = {}
    for number, given in enumerate(listed, 1):
        unit = given if isinstance(given, dict) else {"text": given}
        if not isinstance(unit.get("text"), str) or not isinstance(unit.get("scored", True), bool):
            raise ValueError(f"unit {number} of {field!r} needs a `text`, and `scored` can only be true or false")
        units[UnitFacts(str(unit.get("id", number)), len(unit["text"]), unit.get("scored", True))] = unit
    if len({facts.id for facts in units}) < len(listed):
        raise ValueError(f"two units of {field!r} have the same id")
    return units
