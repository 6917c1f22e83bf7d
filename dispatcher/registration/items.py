"""The items that a stage judges, their published facts, and whether they have what the design names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from earmark.analysis.instruments.derived import field_number
from earmark.analysis.state.gates import sides
from earmark.dispatcher.registration.blinding import fold
from earmark.ledger.design import TIE, Design, Instrument, Seat, Stage, as_label
from earmark.ledger.design.load import Item, Submission
from earmark.ledger.errors import Refused
from earmark.ledger.format.cells import Cell, ItemFacts, UnitFacts, shown_units


def stage_items(submission: Submission, stage: Stage) -> Iterator[list[Item]]:
    """Each list is scored as one item: a single item, or the branches that share it under `once_per`."""
    source = stage.items or submission.design.items or ""
    items = submission.items[source]
    for field in (*stage.where, *stage.once_per):
        if not any(field in item for item in items):
            raise Refused(f"{submission.name}: stage {stage.name}: no item of {source} has a field {field!r}")
    allowed = {}
    for field, wanted in stage.where.items():
        allowed[field] = labels = set(map(as_label, wanted if isinstance(wanted, tuple) else (wanted,)))
        if unused := labels.difference(as_label(item.get(field)) for item in items):
            raise Refused(f"{submission.name}: stage {stage.name}: no item of {source} has {field} = {min(unused)!r}")

    def meets_where(item: Item) -> bool:
        return all(as_label(item.get(field)) in labels for field, labels in allowed.items())

    if not any(map(meets_where, items)):
        raise Refused(f"{submission.name}: stage {stage.name}: no item of {source} meets all of `where`")
    chosen = filter(meets_where, items) if allowed else items
    if not stage.once_per:
        return ([item] for item in chosen)
    groups = defaultdict(list)
    for item in chosen:
        if lacking := [field for field in stage.once_per if item.get(field) in (None, "")]:
            raise Refused(f"{source}: item {item['id']!r} has no {lacking[0]!r}, which stage {stage.name} shares by")
        groups[shared_id(item, stage)].append(item)
    return iter(groups.values())


def shared_id(item: Item, stage: Stage) -> str:
    return "+".join(as_label(item.get(field)) for field in stage.once_per)


def scored_id(branches: list[Item], stage: Stage) -> str:
    return shared_id(branches[0], stage) if stage.once_per else str(branches[0]["id"])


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


def check_spellings(submission: Submission) -> None:
    """Fields are compared exactly, so "Warm " beside "warm" would quietly fall out of a stage or a figure."""
    for field in submission.design.fact_fields():
        first: dict[str, tuple[str, str]] = {}
        for source, item in ((source, item) for source, items in submission.items.items() for item in items):
            if field != "id" and isinstance(value := item.get(field), str):
                spelled, other = first.setdefault(fold(value), (value, item["id"]))
                if as_label(spelled) != as_label(value):
                    raise Refused(
                        f"{source}: the {field} of item {item['id']!r} is {value!a}, and that of {other!r} is "
                        f"{spelled!a}. They differ only in case, spaces or Unicode form: spell them alike, or apart"
                    )


def check_stage(design: Design, stage: Stage, cells: list[Cell], items: dict[str, ItemFacts], place: str) -> None:
    used = (design.instruments[name] for name in design.instruments_of(stage).values())
    annotations = [(instrument, instrument.units) for instrument in used if instrument.units is not None]
    for _, field in annotations if cells else ():
        present = _unit_ids(field, (items[item] for item in {cell.item for cell in cells}))
        for key, named in (("scored", stage.scored), ("shown", stage.shown)):
            if absent := set(map(str, named or ())) - present:
                raise Refused(f"{place}: `{key}` names unit {min(absent)}, which none of its items has")
    judged = Counter(item for item, _ in {(cell.item, cell.seat) for cell in cells}) if stage.checks else Counter()
    for number, check in enumerate(stage.checks, 1):
        for item, unit in sides(check):
            if not judged[item] or judged[item] < len(design.seats_of(stage)):
                raise Refused(f"{place}: check {number} names item {item!r}, which not every seat is given")
            for instrument, field in annotations:
                shown = shown_units(items[item].units[field], stage)
                scored = any(facts.id == unit and is_scored for facts, is_scored in shown.items())
                if not scored or check.measure not in instrument.measures_of(unit or ""):
                    raise Refused(f"{place}: check {number}: {item!r} has no {check.measure} score at unit {unit}")


def _check_read_fields(name: str, instrument: Instrument, items: dict[str, ItemFacts], source: str) -> None:
    """Gold labels, and the numbers in formulas. Either may be empty."""
    scales = instrument.scales_of(name, ()).values() if instrument.gold and not instrument.order else ()
    labels = [label for scale in scales for label in scale.categories]
    numbers = instrument.formula_fields()
    for facts in items.values() if labels or numbers else ():
        given = facts.covariates
        if labels and instrument.category_of(gold := given.get(instrument.gold or "")) not in (*labels, ""):
            raise Refused(
                f"{source}: the {instrument.gold} of item {facts.id!r} is {gold!r}, but the labels of instrument "
                f"{name} are {', '.join(labels)}. Leave it empty where the right label is not known"
            )
        for field in numbers:
            if as_label(given.get(field)).strip() and field_number(given[field]) is None:
                raise Refused(
                    f"{source}: the {field} of item {facts.id!r} is {given[field]!r}, but a formula of instrument "
                    f"{name} needs a number such as 2.5"
                )


def check_facts(design: Design, items: dict[str, ItemFacts], source: str) -> None:
    for name, instrument in design.instruments.items():
        for field in instrument.formula_fields():
            if not any(field in facts.covariates for facts in items.values()):
                raise Refused(f"{source}: instruments.{name}.derived: {field!r} is no scale, and no item's field")
    for field in design.fact_fields():
        if not any(field in facts.covariates for facts in items.values()):
            raise Refused(f"{source}: no item has the field {field!r}")
    # Instruments may share a gold field, and conditions bring arms of their own.
    instruments = design.instruments.values()
    arms = {arm for holder in (*instruments, *design.conditions.values()) for arm in holder.arms or ()}
    answers = {*map(as_label, arms), *(as_label(c) for one in instruments for c in design.choosable(one, "")), TIE, ""}
    for name, instrument in design.instruments.items():
        _check_read_fields(name, instrument, items, source)
    for field in {one.gold for one in instruments if one.gold and one.order}:
        for facts in items.values():
            if (gold := facts.covariates.get(field)) is not None and as_label(gold) not in answers:
                raise Refused(
                    f"{source}: the {field} of item {facts.id!r} is {gold!r}, but a gold label is the name of an arm "
                    f"({', '.join(sorted(arms))}), `tie`, or empty"
                )
    for name, instrument in design.instruments.items():
        if instrument.units is not None and (present := _unit_ids(instrument.units, items.values())):
            for key, named in instrument.named_units().items():
                if absent := named - present:
                    raise Refused(f"{source}: instruments.{name}.measures.{key}: no item has a unit {min(absent)}")


def _unit_ids(field: str, items: Iterable[ItemFacts]) -> set[str]:
    return {unit.id for facts in items for unit in facts.units.get(field, ())}
