"""Scores as analysis holds them. A mark is a row of the tidy table that shares most of itself with others."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from msgspec import Struct

from ledger.plan import id_of_cell


class Setting(Struct, frozen=True, gc=False):
    """All of a score but its item, value and attempt."""

    stage: str
    condition: str
    seat: str
    pass_: int
    order: str
    revision: int | None  # None where it comes from no cell of this experiment
    instrument: str
    state: str
    reason: str | None  # why the value is missing
    model: str | None
    provider: str | None
    unit: str | None
    measure: str
    slot: str | None = None
    evidence: tuple[str, ...] = ()
    imported: str | None = None

    @property
    def route(self) -> str:
        """Who answered, in words. Empty if the reply named nobody."""
        return " via ".join(filter(None, (self.model, self.provider)))


class Mark(Struct, frozen=True, gc=False):
    item: str
    value: int | str | None
    attempt: int | None
    setting: Setting

    @property
    def cell(self) -> str | None:
        of = self.setting
        if of.revision is None:
            return None
        return id_of_cell(of.stage, of.condition, self.item, of.seat, of.pass_, of.order, of.revision)


def fields(*names: str) -> Callable[[Mark], Any]:
    """An `attrgetter` that also reaches into the setting."""
    return attrgetter(*(f"setting.{name}" if name in Setting.__struct_fields__ else name for name in names))
