"""The cells and item facts of a registration. They are always published, so they hold no text of an item."""

import sys
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, Literal

import msgspec
from msgspec import Struct

from earmark.ledger.design import Stage
from earmark.ledger.errors import BrokenLog
from earmark.ledger.format.chain import Chain
from earmark.ledger.format.content import Content
from earmark.ledger.format.events import Ref, Registration

CellState = Literal["valid", "invalid", "unread", "failed", "in_doubt", "in_flight", "dropped", "pending"]


class Cell(Struct, frozen=True, array_like=True, gc=False):
    stage: str
    condition: str
    item: str
    seat: str
    pass_: int
    order: Literal["", "AB", "BA"]  # of a choice: "BA" shows the second arm first
    revision: int
    instrument: str
    prompt: Ref  # a JSON list of messages
    prompt_bytes: int
    # The writers' cells whose texts it shows. With any, `prompt` is only an outline, and `prompt_bytes` a bound.
    sources: tuple[str, ...] = ()

    def written(self) -> tuple[Any, ...]:
        """As a registration lists it: `sources` is left out where there are none."""
        return msgspec.structs.astuple(self)[: None if self.sources else -1]

    @property
    def id(self) -> str:
        return id_of_cell(self.stage, self.condition, self.item, self.seat, self.pass_, self.order, self.revision)


def id_of_cell(stage: str, condition: str, item: str, seat: str, pass_: int, order: str, revision: int) -> str:
    return f"{stage}{':' if condition else ''}{condition}/{item}/{seat}/p{pass_}{order}/r{revision}"


def seat_of(cell_id: str) -> str:
    """Counted from the end, since an item's id may hold a slash."""
    return cell_id.rsplit("/", 3)[1]


class UnitFacts(Struct, frozen=True, array_like=True, gc=False):
    id: str
    characters: int
    scored: bool


class ItemFacts(Struct, frozen=True, omit_defaults=True, gc=False):
    id: str
    texts: Ref  # a JSON object of the item's fields
    covariates: dict[str, Any] = {}
    lengths: dict[str, tuple[int, int]] = {}  # characters and words of each field that a judge is shown
    units: dict[str, tuple[UnitFacts, ...]] = {}
    sampling_stages: tuple[str, ...] = ()  # those whose `sample` may draw it


def shown_units(units: Sequence[UnitFacts], stage: Stage) -> dict[UnitFacts, bool]:
    """The units that a stage shows, each with whether it is scored or only context."""
    return {
        unit: unit.scored and (stage.scored is None or unit.id in map(str, stage.scored))
        for unit in units
        if stage.shown is None or unit.id in map(str, stage.shown)
    }


encode_exactly = msgspec.json.Encoder(decimal_format="number").encode
decode_exactly = msgspec.json.Decoder(float_hook=Decimal).decode
_decode_cells = msgspec.json.Decoder(list[Cell]).decode
_decode_items = msgspec.json.Decoder(list[ItemFacts], float_hook=Decimal).decode


def required(chain: Chain, ref: Ref, seq: int | None = None) -> Content:
    content = chain.content(ref, seq)
    if content is None:
        raise BrokenLog(f"content {ref} is missing")
    return content


def read_cells(chain: Chain, registration: Registration) -> Iterator[Cell]:
    for ref in registration.cells:
        yield from _decode_cells(required(chain, ref).data)


def stored_items(chain: Chain, registration: Registration) -> Iterator[ItemFacts]:
    for ref in registration.items:
        yield from _decode_items(required(chain, ref).data)


def read_items(chain: Chain, registration: Registration) -> dict[str, ItemFacts]:
    """Items share their equal and empty tables, which would otherwise be most of their memory."""
    items: dict[str, ItemFacts] = {}
    nothing: dict[str, Any] = {}
    sizes: dict[object, dict[str, tuple[int, int]]] = {}
    for facts in stored_items(chain, registration):
        name, lengths = sys.intern(facts.id), sizes.setdefault(tuple(facts.lengths.items()), facts.lengths)
        covariates, units = facts.covariates or nothing, facts.units or nothing
        items[name] = ItemFacts(name, facts.texts, covariates, lengths, units, facts.sampling_stages)
    return items
