"""Bytes by number. The latest are in memory, and the rest in a nameless temporary file."""

import tempfile
import weakref
from array import array
from contextlib import suppress
from functools import cached_property
from typing import IO

from earmark.ledger.errors import Refused

_READ_BYTES = 64  # reads are small and scattered, so a larger buffer would be filled for nothing


class Spool:
    """For numbers that are close together. The room of a value that is replaced is not used again."""

    def __init__(self, bytes_in_memory: int) -> None:
        self._bytes_in_memory = bytes_in_memory
        self._filed = 0  # bytes
        self._unfiled = bytearray()
        self._ends = array("Q", [0])  # of each value
        self._places = array("I")  # by number: its place among those, or 0

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(buffering=_READ_BYTES)  # noqa: SIM115 - it is closed with this object
        weakref.finalize(self, _discard, file)
        return file

    def __setitem__(self, number: int, data: bytes) -> None:
        if len(self._unfiled) >= self._bytes_in_memory:
            self._write()
        if number >= len(self._places):
            self._places += array("I", [0]) * (number + 1)
        self._unfiled += data
        self._places[number] = len(self._ends)
        self._ends.append(self._filed + len(self._unfiled))

    def get(self, number: int, /) -> bytes | None:
        if not 0 <= number < len(self._places) or not (place := self._places[number]):
            return None
        start, end = self._ends[place - 1], self._ends[place]
        if start >= self._filed:
            return bytes(self._unfiled[start - self._filed : end - self._filed])
        self._file.seek(start)
        return self._file.read(end - start)

    def _write(self) -> None:
        try:
            self._file.seek(self._filed)
            self._file.write(self._unfiled)
            self._file.flush()
        except OSError as error:
            raise no_room(error) from None
        self._filed += len(self._unfiled)
        self._unfiled.clear()


def no_room(error: OSError) -> Refused:
    folder = tempfile.gettempdir()
    return Refused(f"the temporary folder {folder} cannot be written: {error.strerror}; set TMPDIR to another")


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing tries again what could not be written
        file.close()
