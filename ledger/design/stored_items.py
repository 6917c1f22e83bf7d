"""The items of a large file, which wait in a temporary database so that a freeze holds only a few at a time."""

import pickle
import sqlite3
import weakref
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from earmark.ledger.errors import StorageError

Item = dict[str, Any]

LARGE_FILE_BYTES = 16_000_000
_A_PAGE = 16  # of items, which may be long


class StoredItems(Sequence[Item]):
    """Each look gives a new copy of an item."""

    def __init__(self, id_fields: Collection[str]) -> None:
        self.ids: list[str] = []  # whoever adds the items gives these, once they are checked
        self._id_fields = id_fields
        self._connection = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self._connection.close)
        self._connection.executescript(
            "PRAGMA page_size = 65536; PRAGMA journal_mode = OFF; BEGIN; CREATE TABLE items (body BLOB)"
        )

    def add(self, item: Item) -> Item:
        """Gives back only the fields that may be its id."""
        self._query("INSERT INTO items VALUES (?)", pickle.dumps(item))
        return {field: item[field] for field in self._id_fields if field in item}

    def _query(self, sql: str, *parameters: object) -> list[Any]:
        try:
            return self._connection.execute(sql, parameters).fetchall()
        except sqlite3.OperationalError as error:
            raise StorageError(
                f"the items cannot be kept in a temporary file: {error}. Make room, or set TMPDIR"
            ) from None

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> Item:  # type: ignore[override]
        return next(self._from(range(len(self))[index]))

    def __iter__(self) -> Iterator[Item]:
        return self._from(0)

    def _from(self, index: int) -> Iterator[Item]:
        while page := self._query("SELECT body FROM items WHERE rowid > ? ORDER BY rowid LIMIT ?", index, _A_PAGE):
            for (body,) in page:
                item: Item = pickle.loads(body)
                item["id"] = self.ids[index]
                index += 1
                yield item
