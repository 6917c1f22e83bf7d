"""The order of cells, from SHA-256 of the parts that a stage declares, and which of them survive an amendment."""

from collections import Counter
from collections.abc import Sequence
from hashlib import sha256
from typing import Literal

import msgspec

from earmark.analysis.instruments.table import reply_schema
from earmark.ledger.design import Design, Instrument, Stage
from earmark.ledger.format.cells import Cell, read_cells
from earmark.ledger.rules.experiment import Experiment

Order = Literal["", "AB", "BA"]


def _digest(design: Design, stage: Stage, by: Sequence[str], condition: str, item: str, seat: str, pass_: int) -> bytes:
    parts = {
        "id": design.id,
        "stage": stage.name,
        "condition": condition,
        "item": item,
        "seat": seat,
        "pass": str(pass_),
    }
    return sha256(stage.separator.join([parts[part] for part in by]).encode()).digest()


def orders(
    design: Design, stage: Stage, instrument: Instrument, condition: str, item: str, seat: str, pass_: int
) -> tuple[Order, ...]:
    if instrument.order is None:
        return ("",)
    if instrument.order == "both":
        return ("AB", "BA")
    return ("BA",) if _digest(design, stage, stage.slot_by, condition, item, seat, pass_)[-1] % 2 else ("AB",)


def in_dispatch_order(design: Design, stage: Stage, cells: list[Cell]) -> list[Cell]:
    """Pass by pass. The sort is stable, so cells with the same hash keep the order of the items file and the seats."""
    rank = {seat: position if stage.seat_by_seat else 0 for position, seat in enumerate(design.seats_of(stage))}

    def position(cell: Cell) -> bytes:
        """As bytes, which take half the memory of a tuple."""
        digest = _digest(design, stage, stage.order_by, cell.condition, cell.item, cell.seat, cell.pass_)
        return cell.pass_.to_bytes(4) + rank[cell.seat].to_bytes(4) + digest

    return sorted(cells, key=position)


Purpose = tuple[str, str, str, str, int]


def purpose(cell: Cell) -> Purpose:
    """What a cell is for, whatever its prompt."""
    return cell.stage, cell.condition, cell.item, cell.seat, cell.pass_


def _settings(design: Design, *, plain: bool = False) -> dict[tuple[str, str], bytes]:
    weighted = [name for name, instrument in design.instruments.items() if instrument.weighted and not plain]
    schemas = {"": None} | {name: reply_schema(instrument) for name, instrument in design.instruments.items()}
    return {
        (seat_name, name): msgspec.json.encode((seat.sampling, schema, name in weighted))
        for seat_name, seat in design.seats.items()
        for name, schema in schemas.items()
    }


def with_revisions(cells: list[Cell], design: Design, earlier: Experiment) -> list[Cell]:
    """Going back to an earlier prompt brings its cells back, so their answers are not bought again."""
    known: dict[tuple[object, ...], int] = {}
    highest: Counter[Purpose] = Counter()
    for registration in earlier.registrations:
        # A reply with token probabilities also serves a design that wants none.
        settings, plain = _settings(registration.design), _settings(registration.design, plain=True)
        for cell in read_cells(earlier.chain, registration):
            for served in {settings[cell.seat, cell.instrument], plain[cell.seat, cell.instrument]}:
                known[*purpose(cell), cell.order, cell.prompt, cell.sources, served] = cell.revision
            highest[purpose(cell)] = max(highest[purpose(cell)], cell.revision)
    settings = _settings(design)
    writers = {source for cell in cells for source in cell.sources}
    renamed: dict[str, str] = {}  # so a new text makes new every cell that shows it, and those that show theirs
    revised = []
    for cell in cells:
        sources = tuple(renamed[source] for source in cell.sources)
        revision = known.get((*purpose(cell), cell.order, cell.prompt, sources, settings[cell.seat, cell.instrument]))
        revised.append(msgspec.structs.replace(cell, sources=sources, revision=revision or highest[purpose(cell)] + 1))
        if writers and cell.id in writers:
            renamed[cell.id] = revised[-1].id
    return revised
