"""The order of cells and the slots of a choice, from SHA-256 of the parts that a stage declares."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Literal

from ledger.design import Choice, Design, Instrument, Stage
from ledger.plan import Cell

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
    if not isinstance(instrument, Choice):
        return ("",)
    if instrument.order == "both":
        return ("AB", "BA")
    return ("BA",) if _digest(design, stage, stage.slot_by, condition, item, seat, pass_)[-1] % 2 else ("AB",)


def in_dispatch_order(design: Design, stage: Stage, cells: list[Cell]) -> list[Cell]:
    """Pass by pass. The sort is stable, so cells with the same hash keep the order of the items file and the seats."""
    rank = {seat: position if stage.seat_by_seat else 0 for position, seat in enumerate(design.seats_of(stage))}
    return sorted(
        cells,
        key=lambda cell: (
            cell.pass_,
            rank[cell.seat],
            _digest(design, stage, stage.order_by, cell.condition, cell.item, cell.seat, cell.pass_),
        ),
    )
