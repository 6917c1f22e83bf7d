"""The texts of a bundle, found by their places in its files, so that none is held in memory.

Each contents file lists its texts in the order in which events first name them. Going through the events therefore
walks those files too, and finds a text that is missing, added or altered.
"""

import sqlite3
from array import array
from bisect import bisect_left
from collections.abc import Collection, Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import BinaryIO, NamedTuple

from earmark.analysis.bundle.files import (
    CONTENT_FILES,
    MAX_LINE_BYTES,
    decode_content_line,
    no_room,
    read_content_line,
    too_long,
)
from earmark.analysis.bundle.trusted_answers import Readings
from earmark.ledger.errors import BrokenLog
from earmark.ledger.format.chain import Entry
from earmark.ledger.format.content import Content
from earmark.ledger.format.events import Ref, Reserved, Responded
from earmark.ledger.format.references import Named

_ROLES = list(CONTENT_FILES)
_JUST_NAMED_BYTES = 10**6


class Omitted(NamedTuple):
    """The texts that a bundle leaves out."""

    roles: Collection[str]
    readings: Readings  # in place of single answers
    gateway_requests: bool

    def covers(self, entry: Entry, role: str) -> bool:
        if type(event := entry.event) is Responded:
            return role == "answers" and event.attempt in self.readings.by_attempt
        return type(event) is Reserved and self.gateway_requests


def _place(role: str, offset: int) -> int:
    return offset * len(_ROLES) + _ROLES.index(role)


class Contents:
    def __init__(self, files: dict[str, BinaryIO], omitted: Omitted, shown: Path, stack: ExitStack) -> None:
        self.omitted = omitted
        self.files = files  # by role
        self.shown = shown
        self.walked_bytes = {role: 0 for role in _ROLES if role not in omitted.roles}
        # A place is an offset and a role in one number. Arrays, since there is one for every reply.
        self._reply_events, self._reply_places = array("Q"), array("Q")
        self._materials = stack.enter_context(closing(sqlite3.connect(""))).cursor()  # a temporary file
        self._materials.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA cache_size = -3000;"
            "CREATE TABLE places (ref TEXT PRIMARY KEY, place INTEGER) WITHOUT ROWID"
        )
        self._just_named: dict[Ref, Content] = {}  # a replay asks for the replies that were just walked over
        self._just_named_bytes = 0

    def walk(self, entry: Entry, named: Iterable[Named]) -> None:
        """Step over the texts that the next event names."""
        self.omitted.readings.note(entry)
        for ref, role, seq in named:
            if self.omitted.covers(entry, role):
                continue
            if (offset := self.walked_bytes.get(role)) is None:
                continue
            place = _place(role, offset)
            if seq is None and not self._is_new(ref, place):
                continue  # an earlier event named it
            line, content = self._next(entry, (ref, role, seq), offset)
            self.walked_bytes[role] = offset + len(line)
            if seq is not None:
                self._reply_events.append(entry.number)
                self._reply_places.append(place)
                if self._just_named_bytes > _JUST_NAMED_BYTES:
                    self._just_named, self._just_named_bytes = {}, 0
                self._just_named[ref] = content
                self._just_named_bytes += len(line)

    def index_materials(self) -> None:
        """In place of a walk, where no reply is wanted. A text is still checked against its hash when it is read."""
        for role in self.files.keys() - {"answers", "reasoning"}:
            offset = 0
            while line := self._line_at(role, offset):
                self._is_new(decode_content_line(line).ref, _place(role, offset))
                offset += len(line)

    def _is_new(self, ref: Ref, place: int) -> bool:
        return self._sql("INSERT OR IGNORE INTO places VALUES (?, ?)", ref, place).rowcount > 0

    def _sql(self, statement: str, *parameters: object) -> sqlite3.Cursor:
        try:
            return self._materials.execute(statement, parameters)
        except sqlite3.OperationalError as error:
            raise no_room(str(error)) from None

    def _next(self, entry: Entry, named: Named, offset: int) -> tuple[bytes, Content]:
        ref, role, _ = named
        line = self._line_at(role, offset)
        if (found := read_content_line(line)) is None or found[0] != entry.number or found[1] != ref:
            raise BrokenLog(
                f"{CONTENT_FILES[role]}: content {ref}, named by event {entry.number} ({entry.kind}), "
                "is missing or altered"
            )
        return line, found[2]

    def get(self, ref: Ref, number: int | None) -> Content | None:
        """`number` is that of the event that names it. Materials need none."""
        if number is None:
            found = self._sql("SELECT place FROM places WHERE ref = ?", ref).fetchone()
            return self._read(found[0], ref) if found else None
        if ref in self._just_named:
            return self._just_named[ref]
        index = bisect_left(self._reply_events, number)
        while index < len(self._reply_events) and self._reply_events[index] == number:
            if (content := self._read(self._reply_places[index], ref)) is not None:
                return content
            index += 1
        return None

    def _read(self, place: int, ref: Ref) -> Content | None:
        offset, index = divmod(place, len(_ROLES))
        if (found := read_content_line(self._line_at(_ROLES[index], offset))) is None:
            raise BrokenLog(f"{CONTENT_FILES[_ROLES[index]]} changed while it was being read")
        return found[2] if found[1] == ref else None

    def _line_at(self, role: str, offset: int) -> bytes:
        if (file := self.files.get(role)) is None:
            return b""
        file.seek(offset)
        if len(line := file.readline(MAX_LINE_BYTES)) >= MAX_LINE_BYTES:
            raise too_long(self.shown, CONTENT_FILES[role])
        return line
