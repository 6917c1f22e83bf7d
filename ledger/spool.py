"""Bytes by number, in a nameless temporary file once there are many."""

import weakref
from array import array
from contextlib import suppress
from tempfile import SpooledTemporaryFile, gettempdir

from ledger.errors import Refused

BYTES_IN_MEMORY = 10**6


class Spool:
    """For numbers that are close together. The room of a value that is replaced is not used again."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(BYTES_IN_MEMORY)  # noqa: SIM115 - it is closed with this object
        weakref.finalize(self, _discard, self._file)
        self._ends = array("Q", [0])  # of each value in the file
        self._places = array("I")  # by number: its place among those, or 0
        self._at_end = True  # a needless seek would empty the file's buffer

    def __setitem__(self, number: int, data: bytes) -> None:
        try:
            if not self._at_end:
                self._file.seek(self._ends[-1])
                self._at_end = True
            self._ends.append(self._ends[-1] + self._file.write(data))
        except OSError as error:
            raise _no_room(error) from None
        if number >= len(self._places):
            self._places += array("I", [0]) * (number + 1)
        self._places[number] = len(self._ends) - 1

    def get(self, number: int, /) -> bytes | None:
        if not 0 <= number < len(self._places) or not (place := self._places[number]):
            return None
        self._at_end = False
        try:
            self._file.seek(start := self._ends[place - 1])  # which writes out what was buffered
            return self._file.read(self._ends[place] - start)
        except OSError as error:
            raise _no_room(error) from None


def _no_room(error: OSError) -> Refused:
    return Refused(f"the temporary folder {gettempdir()} cannot be written: {error.strerror}; set TMPDIR to another")


def _discard(file: "SpooledTemporaryFile[bytes]") -> None:
    with suppress(OSError):  # nobody will read what is still buffered
        file.close()
