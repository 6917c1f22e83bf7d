"""An experiment's rows of one kind: those changed since the last write, laid over a store that is handed in."""

import heapq
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter, itemgetter
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from earmark.ledger.errors import BrokenLog

Row = TypeVar("Row")
Key = int | str
Values = tuple[Any, ...]
"""A row as it is stored, under `Table.columns`."""

ROWS_IN_MEMORY = 4096
_IN_ORDER_BEFORE_A_PAGE = 8  # fewer may be only the writers' cells for one item
_number = attrgetter("number")


@dataclass(frozen=True, eq=False)
class Table:
    """Every row has a `number`, from 1, and is looked up by `key`. An index gives a row a position, or None."""

    name: str
    key: str
    indexes: Mapping[str, Callable[[Any], int | None]]
    steady: tuple[str, ...] = ()  # indexes in which rows move only when `Rows.reordered` is set

    @property
    def identity(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(("number", self.key)))

    @property
    def columns(self) -> tuple[str, ...]:
        return *self.identity, *self.indexes, "body"


class Store(Protocol):
    temporary: bool  # it is no ledger's, and may be written at any time

    def find(self, table: Table, key: Key) -> bytes | None: ...

    def page(self, table: Table, index: str, after: int) -> list[tuple[int, Key, bytes]]:
        """The next few rows of an index: position, key and body."""

    def write(self, table: Table, rows: Iterator[Values]) -> None: ...

    def write_ahead(self, rows: "Rows[Any]") -> None:
        """Write some of their changes, if it can, since they hold too many."""


def edited_cache(what: str) -> BrokenLog:
    return BrokenLog(
        f"the cached {what} were edited. With no writer running, delete the rows of table `state`, "
        "and they are rebuilt from the events"
    )


class Rows(Generic[Row]):
    """A look-up may give a copy. So whoever changes a row puts it back, and nobody expects an old one to change."""

    def __init__(
        self,
        table: Table,
        kind: type[Row],
        store: Store,
        encode_hook: Callable[..., object] | None = None,
        decode_hook: Callable[..., object] | None = None,
    ) -> None:
        self.table = table
        self.store = store
        self._columns: list[Callable[[Row], object]] = [
            *map(attrgetter, table.identity),
            *table.indexes.values(),
            msgspec.json.Encoder(enc_hook=encode_hook).encode,
        ]
        self._decoder = msgspec.json.Decoder(kind, dec_hook=decode_hook)
        self._key = attrgetter(table.key)
        self._changed: dict[Key, Row] = {}
        self._recent: dict[Key, Row] = {}
        self._last_read = -1
        self._in_order = 0
        self.reordered = False

    def get(self, key: Key) -> Row | None:
        row = self._changed.get(key) or self._recent.get(key)
        if row is None and (body := self.store.find(self.table, key)) is not None:
            self._make_room()
            row = self._recent[key] = self._decode(body)
            self._read_ahead(_number(row))
        return row

    def _read_ahead(self, number: int) -> None:
        """Rows are mostly wanted in order, and a page costs far less than as many look-ups."""
        self._in_order = self._in_order + 1 if number == self._last_read + 1 else 0
        if self._in_order >= _IN_ORDER_BEFORE_A_PAGE and (page := self.store.page(self.table, "number", number)):
            self._recent.update({key: self._decode(body) for _, key, body in page})
            number = page[-1][0]
        self._last_read = number

    def __getitem__(self, key: Key) -> Row:
        if (row := self.get(key)) is None:
            raise KeyError(key)
        return row

    def put(self, row: Row) -> None:
        if len(self._changed) >= ROWS_IN_MEMORY:
            self.store.write_ahead(self)
        self._changed[self._key(row)] = row

    def records(self) -> Iterator[Row]:
        return self.by("number")

    def by(self, index: str, after: int = 0, *, keep: bool = False) -> Iterator[Row]:
        """In order of position, read a page at a time. `keep` is for rows that will soon be looked up."""
        if not self._changed:
            return map(itemgetter(1), self._stored(index, after, set(), keep))
        position = self.table.indexes.get(index) or attrgetter(index)
        changed = sorted((at, key) for key, row in self._changed.items() if (at := position(row) or 0) > after)
        stored = self._stored(index, after, set(self._changed), keep)
        return map(itemgetter(1), heapq.merge(((at, self[key]) for at, key in changed), stored, key=itemgetter(0)))

    def _stored(self, index: str, after: int, skipped: set[Key], keep: bool) -> Iterator[tuple[int, Row]]:
        while page := self.store.page(self.table, index, after):
            changed, decode, after = self._changed, self._decode, page[-1][0]
            rows = [(at, changed.get(key) or decode(body)) for at, key, body in page if key not in skipped]
            if keep:
                self._make_room()
                self._recent.update((self._key(row), row) for _, row in rows)
            yield from rows

    def _decode(self, body: bytes) -> Row:
        try:
            return self._decoder.decode(body)
        except (ValueError, TypeError, LookupError):
            raise edited_cache(f"rows of table `{self.table.name}`") from None

    @property
    def changed_count(self) -> int:
        return len(self._changed)

    def changes(self, limit: int | None = None) -> Iterator[Values]:
        rows = sorted(islice(self._changed.values(), limit), key=_number)
        return zip(*[map(column, rows) for column in self._columns], strict=True)

    def written(self, limit: int | None = None) -> None:
        """The store now has `changes(limit)`."""
        if limit is None or limit >= len(self._changed):
            self._recent.update(self._changed)
            self._changed.clear()
            self.reordered = False
        else:
            for key in list(islice(self._changed, limit)):
                self._recent[key] = self._changed.pop(key)
        self._make_room()

    def spill(self) -> None:
        self.store.write(self.table, self.changes())
        self.written()

    def _make_room(self) -> None:
        if len(self._recent) > ROWS_IN_MEMORY:
            self._recent.clear()
