"""Whether the fields, items and units that a design names are there in its materials."""

from collections import Counter
from collections.abc import Iterable

from earmark.analysis.state.gates import sides
from earmark.dispatcher.registration.blinding import fold
from earmark.ledger.design import TIE, Design, Stage, as_label
from earmark.ledger.design.load import Submission
from earmark.ledger.errors import Refused
from earmark.ledger.format.cells import Cell, ItemFacts, shown_units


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


def check_facts(design: Design, items: dict[str, ItemFacts], source: str) -> None:
    for field in design.fact_fields():
        if not any(field in facts.covariates for facts in items.values()):
            raise Refused(f"{source}: no item has the field {field!r}")
    # Instruments may share a gold field, and conditions bring arms of their own.
    instruments = design.instruments.values()
    arms = {arm for holder in (*instruments, *design.conditions.values()) for arm in holder.arms or ()}
    answers = {*map(as_label, arms), *(as_label(c) for one in instruments for c in design.choosable(one, "")), TIE, ""}
    for field in {one.gold for one in instruments if one.gold}:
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
