"""A database whose bytes follow from its rows alone, so that a check can compare it without opening the published one.

SQLite leaves traces of itself in a file: its version, stale bytes in a page's unused middle, and the order in which
an interior page's cells happen to lie. None is data. The offsets are those of SQLite's file format.
"""

import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

_PAGE_BYTES = 4096
_FILE_HEADER_BYTES = 100
_RESERVED_AT = 20  # how many bytes at the end of each page are kept for extensions
_WRITER_VERSION = slice(96, 100)
_INTERIOR, _LEAF = 5, 13
_HEADER_BYTES = {_INTERIOR: 12, _LEAF: 8}


@contextmanager
def reproducible_database(path: Path) -> Iterator[sqlite3.Connection]:
    """A new database, for tables that are only appended to and have no index."""
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(f"PRAGMA page_size = {_PAGE_BYTES}")  # a build of SQLite may have other defaults
        connection.execute("PRAGMA auto_vacuum = NONE")
        yield connection
    with path.open("r+b") as file:
        usable = _PAGE_BYTES - file.read(_FILE_HEADER_BYTES)[_RESERVED_AT]
        file.seek(0)
        for number, written in enumerate(iter(partial(file.read, _PAGE_BYTES), b"")):
            page = bytearray(written)
            if number == 0:
                page[_WRITER_VERSION] = bytes(4)
            _tidy(page, 0 if number else _FILE_HEADER_BYTES, usable)
            if page != written:
                file.seek(number * _PAGE_BYTES)
                file.write(page)


def _tidy(page: bytearray, header: int, usable: int) -> None:
    if (kind := page[header]) not in _HEADER_BYTES:  # it holds the rest of a long value
        return
    count, content = struct.unpack_from(">HH", page, header + 3)
    pointers = header + _HEADER_BYTES[kind]
    if kind == _INTERIOR:
        cells = [_interior_cell(page, start) for start in struct.unpack_from(f">{count}H", page, pointers)]
        content = usable
        for index, cell in enumerate(cells):
            content -= len(cell)
            page[content : content + len(cell)] = cell
            struct.pack_into(">H", page, pointers + 2 * index, content)
        struct.pack_into(">HHHB", page, header + 1, 0, count, content, 0)  # no free block or fragment is left
    unused = pointers + 2 * count
    page[unused:content] = bytes(content - unused)


def _interior_cell(page: bytearray, start: int) -> bytearray:
    """A page number in four bytes, then a row number whose last byte has no high bit."""
    end = start + 4
    while page[end] & 0x80:
        end += 1
    return page[start : end + 1]
