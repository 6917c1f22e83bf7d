"""A bundle as a chain, so that the replay which ran the experiment also checks it.

Each contents file lists its texts in the order in which events first name them. Reading the events therefore
walks those files too, and finds a text that is missing, added or altered without holding any in memory.
"""

import os
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct

from analysis.bundle.container import as_folder, list_files
from analysis.bundle.layout import CONTENT_FILES, EVENTS, MANIFEST, Manifest, read_content_line, read_event_line
from ledger.chain import GENESIS, Entry, Row, check_chain
from ledger.content import Content
from ledger.errors import BrokenLog, Refused
from ledger.events import FORMAT, Ref
from ledger.references import Named, named_contents

MAX_LINE_BYTES = 128 * 10**6
MAX_LISTING_BYTES = 4 * 10**6

_ROLES = list(CONTENT_FILES)

# A stranger can hash anything into a chain, such as a cell whose instrument does not exist.
_INCONSISTENCIES = (LookupError, ValueError, TypeError, ArithmeticError, RecursionError)


class _Versioned(Struct):
    format: int


class Bundle:
    """Sequence numbers here are places in the experiment's own chain."""

    def __init__(self, folder: Path, shown: Path, open_files: ExitStack) -> None:
        self.folder = folder
        self.shown = shown
        self.files = list_files(folder, shown)
        self.manifest = self._read_manifest()
        self.id = self.manifest.id
        self._contents = {
            role: open_files.enter_context((folder / name).open("rb"))
            for role, name in CONTENT_FILES.items()
            if name in self.files and role not in self.manifest.withheld
        }
        self._published = set(CONTENT_FILES).difference(self.manifest.withheld)
        self._walked = 0  # events whose contents have been checked
        self._next_offset = dict.fromkeys(self._contents, 0)
        # A place is an offset and a role in one number. Arrays, since there is one for every reply.
        self._material_places: dict[Ref, int] = {}
        self._reply_events, self._reply_places = array("Q"), array("Q")
        self._latest: tuple[Ref, Content] | None = None

    def listing(self, name: str) -> bytes:
        """One of the small files that describe the rest."""
        if name not in self.files:
            raise BrokenLog(f"{name} is missing from {self.shown}")
        if (self.folder / name).stat().st_size > MAX_LISTING_BYTES:
            raise Refused(f"{self.shown}: {name} passes the limit of {MAX_LISTING_BYTES:,} bytes")
        return (self.folder / name).read_bytes()

    def _read_manifest(self) -> Manifest:
        text = self.listing(MANIFEST)
        try:
            if (version := msgspec.json.decode(text, type=_Versioned).format) > FORMAT:
                raise Refused(
                    f"{self.shown} is in format {version}, newer than this release, which knows up to {FORMAT}; "
                    "upgrade earmark"
                )
            return msgspec.json.decode(text, type=Manifest)
        except RecursionError:
            raise Refused(f"{self.shown}: {MANIFEST} is nested too deeply") from None
        except ValueError as error:
            raise BrokenLog(f"{MANIFEST} is not well formed: {error}") from None

    def entries(self) -> Iterator[Entry]:
        count, head = 0, GENESIS
        for entry in check_chain(self.id, self._rows()):
            count, head = entry.number, entry.hash
            if count > self._walked:
                if named := named_contents(self, entry):
                    self._walk_contents(entry, named)
                self._walked = count
            yield entry
        if not count or (count, head.hex()) != (self.manifest.events, self.manifest.head):
            raise BrokenLog(
                f"{EVENTS} ends at event {count:,} ({head.hex()}), and {MANIFEST} says event "
                f"{self.manifest.events:,} ({self.manifest.head}): events were cut off, added or rewritten"
            )
        for role, offset in self._next_offset.items():
            if offset != (self.folder / CONTENT_FILES[role]).stat().st_size:
                raise BrokenLog(f"{CONTENT_FILES[role]} ends with a text that no event names")

    def _rows(self) -> Iterator[Row]:
        if EVENTS not in self.files:
            raise BrokenLog(f"{EVENTS} is missing from {self.shown}")
        with (self.folder / EVENTS).open("rb") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE_BYTES), b""), 1):
                if (row := read_event_line(line)) is None:
                    self._require_whole(EVENTS, line)
                    raise BrokenLog(f"{EVENTS}, line {number}: event {number} is not written as the format requires")
                if row[0] != number:
                    raise BrokenLog(f"{EVENTS}, line {number}: event {row[0]} stands where event {number} belongs")
                yield row

    def _walk_contents(self, entry: Entry, named: Iterable[Named]) -> None:
        for ref, role, seq in named:
            if role not in self._published or (seq is None and ref in self._material_places):
                continue
            offset = self._next_offset.get(role, 0)
            line = self._line_at(role, offset)
            if (found := read_content_line(line)) is None or found[0] != entry.number or found[1] != ref:
                raise BrokenLog(
                    f"{CONTENT_FILES[role]}: content {ref}, named by event {entry.number} ({entry.kind}), "
                    "is missing or altered"
                )
            self._next_offset[role], self._latest = offset + len(line), found[1:]
            place = offset * len(_ROLES) + _ROLES.index(role)
            if seq is None:
                self._material_places[ref] = place
            else:
                self._reply_events.append(seq)
                self._reply_places.append(place)

    def content(self, ref: Ref, seq: int | None = None) -> Content | None:
        if self._latest is not None and self._latest[0] == ref:
            return self._latest[1]
        if seq is None:
            places = [self._material_places[ref]] if ref in self._material_places else []
        else:
            places = list(
                self._reply_places[bisect_left(self._reply_events, seq) : bisect_right(self._reply_events, seq)]
            )
        for place in places:
            offset, index = divmod(place, len(_ROLES))
            if (found := read_content_line(self._line_at(_ROLES[index], offset))) is None:
                raise BrokenLog(f"{CONTENT_FILES[_ROLES[index]]} changed while it was being read")
            if found[1] == ref:
                return found[2]
        return None

    def _line_at(self, role: str, offset: int) -> bytes:
        if (file := self._contents.get(role)) is None:
            return b""
        file.seek(offset)
        return self._require_whole(CONTENT_FILES[role], file.readline(MAX_LINE_BYTES))

    def _require_whole(self, name: str, line: bytes) -> bytes:
        if len(line) >= MAX_LINE_BYTES:
            raise Refused(f"{self.shown}: a line of {name} passes the limit of {MAX_LINE_BYTES:,} bytes")
        return line


@contextmanager
def open_bundle(path: str | os.PathLike[str]) -> Iterator[Bundle]:
    shown = Path(path)
    with ExitStack() as stack:
        try:
            bundle = Bundle(stack.enter_context(as_folder(shown)), shown, stack)
        except OSError as error:
            raise Refused(f"{shown} cannot be read: {error}") from None
        try:
            yield bundle
        except _INCONSISTENCIES as error:
            raise BrokenLog(f"{shown} holds a log that cannot be replayed: {error!r:.300}") from error
