"""Values that wait in a temporary file, so that a freeze or a batch need not hold all its prompts in memory."""

import pickle
import weakref
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile, gettempdir
from typing import Generic, TypeVar

from earmark.ledger.errors import StorageError

Record = TypeVar("Record")

BYTES_IN_MEMORY = 2_000_000


class TemporaryRecords(Generic[Record]):
    """All are appended before any is read."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(BYTES_IN_MEMORY)  # noqa: SIM115 - it lasts as long as this does
        weakref.finalize(self, self._file.close)
        self._count = 0

    def append(self, record: Record) -> None:
        try:
            pickle.dump(record, self._file)
            self._file.flush()
        except OSError as error:
            raise StorageError(
                f"the prompts cannot be kept in {gettempdir()}: {error.strerror}. Make room, or set TMPDIR"
            ) from None
        self._count += 1

    def __iter__(self) -> Iterator[Record]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))
