"""Matching the column names in a file to the names that a caller asks for."""

import re
import reprlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from earmark.ledger.errors import Refused

Spellings = str | tuple[str, ...]
Explain = Callable[[Sequence[str]], str]
"""Advice, if there is any, for a file that has these columns and lacks a required one."""

_IGNORED_IN_NAMES = re.compile(r"[\s_\-\ufeff]+")


class ColumnNames:
    def __init__(
        self,
        required: Sequence[Spellings],
        wanted: Iterable[Spellings],
        sometimes: Sequence[str] = (),
        explain: Explain = lambda _: "",
    ) -> None:
        self.explain = explain
        self.requires_any = bool(required or sometimes)
        self._in_every_row = [_as_tuple(spellings) for spellings in required]
        self._required = self._in_every_row + [(name,) for name in sometimes]
        self._asked = self._required + [_as_tuple(spellings) for spellings in wanted]
        self._exact = {spellings[0] for spellings in self._asked}

    def missing_from(self, header: Iterable[str], *, one_row: bool = False) -> list[str]:
        """The required columns that a header lacks, worded for a message."""
        present = set(map(fold_name, header))
        return [
            " or ".join(map(repr, spellings))
            for spellings in (self._in_every_row if one_row else self._required)
            if present.isdisjoint(map(fold_name, spellings))
        ]

    def count_in(self, header: Iterable[str]) -> int:
        """How many different names in a header were asked for."""
        return len(
            {fold_name(name) for spellings in self._asked for name in spellings}.intersection(map(fold_name, header))
        )

    def fit(self, header: Sequence[str]) -> tuple[int, int, bool]:
        """The greater, the likelier that these cells are the header. A title fills only one."""
        return -len(self.missing_from(header)), self.count_in(header), sum(map(bool, map(str.strip, header))) > 1

    def keys_for(self, header: Sequence[str], where: str) -> list[str]:
        """The key of each column: the caller's spelling if it was asked for, else its own."""
        positions = defaultdict(list)
        for position, name in enumerate(header):
            positions[fold_name(name)].append(position)
        keys = list(header)
        for spellings in self._asked:
            key = spellings[0]
            for spelling in spellings:
                # A caller may ask for both "A" and "a"; neither then stands in for the other.
                found = [p for p in positions[fold_name(spelling)] if header[p] == key or header[p] not in self._exact]
                for position in found:
                    keys[position] = key
                if found:
                    break
        for key, count in Counter(keys).items():
            if count > 1:
                same = list_names(name for name, its_key in zip(header, keys, strict=True) if its_key == key)
                raise Refused(f"{where}: the columns {same} have the same name. Rename or remove one.")
        return keys


def list_names(names: Iterable[str]) -> str:
    shown = list(names)
    return ", ".join(map(reprlib.repr, shown[:12])) + (", ..." if len(shown) > 12 else "")


def _as_tuple(spellings: Spellings) -> tuple[str, ...]:
    return (spellings,) if isinstance(spellings, str) else spellings


def fold_name(name: str) -> str:
    return _IGNORED_IN_NAMES.sub("", name).casefold()
