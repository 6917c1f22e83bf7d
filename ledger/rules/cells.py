"""Cells by id, in the order in which they were added."""

from array import array
from collections.abc import Iterator

from earmark.ledger.format.cells import Cell
from earmark.ledger.rules.numbering import ByName, Numbering
from earmark.ledger.rules.packed import Packed


class Cells(ByName[Cell]):
    """A cell's number is that of its id, which no amendment changes. Its place is its rank here, from 1."""

    def __init__(self, ids: Numbering, *, spooled: bool = False) -> None:
        self._by_place = Packed(Cell, spooled=spooled)
        self._numbers = array("I")  # in order of place
        self._last_found: tuple[str | None, Cell | None] = None, None
        super().__init__(ids, self._by_place)

    def add(self, cell: Cell) -> None:
        number = self._names.add(cell.id)
        if not (place := self.place(number)):
            self._numbers.append(number)
            self.point(number, place := len(self._numbers))
        self._by_place[place] = cell
        self._last_found = None, None

    def find(self, name: str) -> Cell | None:
        if name != self._last_found[0]:
            self._last_found = name, super().find(name)
        return self._last_found[1]

    def id_at(self, place: int) -> str:
        return self._names.name(self._numbers[place - 1])

    def records(self) -> Iterator[Cell]:
        return self._by_place.records()

    def numbers(self) -> Iterator[int]:
        return iter(self._numbers)

    def numbered(self) -> Iterator[tuple[int, Cell]]:
        return zip(self._numbers, self.records(), strict=True)

    def __iter__(self) -> Iterator[str]:
        return map(self._names.name, self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)
