"""Names numbered from 1, in a third of the memory of a dict. What is known of each can then go in an array."""

from array import array
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Generic, TypeVar

Record = TypeVar("Record")

RECENT_NAMES = 4096
_SLOTS_AT_FIRST = 8
_GROWTH = 4
_ERRORS = "surrogatepass"  # a name typed at a terminal may hold half a pair


class Numbering:
    """A hash table with linear probing, over the names laid end to end."""

    def __init__(self) -> None:
        self._text = bytearray()
        self._ends = array("Q", [0])
        self._slots = array("I", [0]) * _SLOTS_AT_FIRST  # a power of two; each is a number, or 0 while it is free
        self._last = 0  # the number last found
        self._recent: dict[str, int] = {}  # the rules ask about one cell several times running

    def __len__(self) -> int:
        return len(self._ends) - 1

    def number(self, name: str) -> int:
        """0 for a name that was never added."""
        if recent := self._recent.get(name):
            return recent
        key, number, ends = name.encode(errors=_ERRORS), self._last + 1, self._ends
        # Names are mostly asked for in their own order, and trying the next is quicker than a probe.
        if number >= len(ends) or self._text[ends[number - 1] : ends[number]] != key:
            number = self._slots[self._slot(key)]
        if number:
            self._last = number
            if len(self._recent) >= RECENT_NAMES:
                self._recent.clear()
            self._recent[name] = number
        return number

    def add(self, name: str) -> int:
        """Its number, which is the next one if it is new."""
        slot = self._slot(key := name.encode(errors=_ERRORS))
        if not (number := self._slots[slot]):
            self._slots[slot] = number = len(self._ends)
            self._text += key
            self._ends.append(len(self._text))
            if 2 * number > len(self._slots):
                self._grow()
        return number

    def name(self, number: int) -> str:
        return self._text[self._ends[number - 1] : self._ends[number]].decode(errors=_ERRORS)

    def _slot(self, key: bytes) -> int:
        """Where the key is, or else where it belongs."""
        slots, ends, mask = self._slots, self._ends, len(self._slots) - 1
        slot = hash(key) & mask
        while (number := slots[slot]) and self._text[ends[number - 1] : ends[number]] != key:
            slot = (slot + 1) & mask
        return slot

    def _grow(self) -> None:
        self._slots = array("I", [0]) * (_GROWTH * len(self._slots))
        text = bytes(self._text)
        for number, (start, end) in enumerate(pairwise(self._ends), 1):
            self._slots[self._slot(text[start:end])] = number


class ByName(Mapping[str, Record], Generic[Record]):
    """Numbered records, some of which names point to."""

    def __init__(self, names: Numbering, records: Mapping[int, Record]) -> None:
        self._names = names
        self._records = records
        self._places = array("I")  # by the number of a name: that of its record, or 0

    def point(self, number: int, place: int) -> None:
        if number >= len(self._places):
            self._places += array("I", [0]) * (number + 1)
        self._places[number] = place

    def place(self, number: int) -> int:
        """The number of the record that the name with this number points to, or 0."""
        return self._places[number] if number < len(self._places) else 0

    def place_of(self, name: str) -> int:
        return self.place(self._names.number(name))

    def find(self, name: str) -> Record | None:
        return self._records[place] if (place := self.place_of(name)) else None

    def __getitem__(self, name: str) -> Record:
        if (record := self.find(name)) is None:
            raise KeyError(name)
        return record

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.place_of(name) > 0

    def __iter__(self) -> Iterator[str]:
        return (self._names.name(number) for number, place in enumerate(self._places) if place)

    def __len__(self) -> int:
        return len(self._places) - self._places.count(0)
