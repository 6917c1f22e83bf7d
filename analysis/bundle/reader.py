"""A bundle as a chain, so that the replay which ran the experiment also checks it."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import cast

import msgspec
from msgspec import Struct

from earmark.analysis.bundle.container import as_folder, list_files
from earmark.analysis.bundle.contents import Contents, Omitted
from earmark.analysis.bundle.files import (
    BUNDLE_FORMAT,
    CONTENT_FILES,
    EVENTS,
    MANIFEST,
    MAX_LINE_BYTES,
    READINGS,
    Manifest,
    read_event_line,
    too_long,
)
from earmark.analysis.bundle.trusted_answers import Readings, read_readings
from earmark.ledger.errors import BrokenLog, NeedsNewerRelease, Refused
from earmark.ledger.format.chain import GENESIS, Entry, Row, check_chain, read_ahead
from earmark.ledger.format.content import Content
from earmark.ledger.format.events import Amended, Frozen, Ref, Registration
from earmark.ledger.format.references import named_contents
from earmark.ledger.format.upgrade import Newer, read_event

MAX_LISTING_BYTES = 4 * 10**6

# A stranger can hash anything into a chain, such as a cell whose instrument does not exist.
_INCONSISTENCIES = (LookupError, ValueError, TypeError, ArithmeticError, RecursionError, Newer)
_REGISTERS = re.compile(rb'\{"event":\d+,"kind":"(?:frozen|amended)"')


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
        readable = {
            role: open_files.enter_context((folder / name).open("rb"))
            for role, name in CONTENT_FILES.items()
            if name in self.files and role not in self.manifest.withheld
        }
        self.readings = Readings(read_readings(self.lines(READINGS)) if READINGS in self.files else ())
        self.stated_readings = self.readings.under
        if (given := len(self.readings.by_attempt)) != self.manifest.readings:
            raise BrokenLog(f"{READINGS} has {given:,} readings, and {MANIFEST} says {self.manifest.readings:,}")
        omitted = Omitted(self.manifest.withheld, self.readings, not self.manifest.gateway_requests)
        self._contents = Contents(dict(readable), omitted, shown, open_files)
        self._walked = 0  # events whose contents have been checked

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
            if (version := msgspec.json.decode(text, type=_Versioned).format) > BUNDLE_FORMAT:
                raise NeedsNewerRelease(
                    f"{self.shown} is in format {version}, newer than this release, which knows up to "
                    f"{BUNDLE_FORMAT}; upgrade earmark"
                )
            return msgspec.json.decode(text, type=Manifest)
        except RecursionError:
            raise Refused(f"{self.shown}: {MANIFEST} is nested too deeply") from None
        except ValueError as error:
            raise BrokenLog(f"{MANIFEST} is not well formed: {error}") from None

    def entries(self) -> Iterator[Entry]:
        return read_ahead(self._walk())

    def _walk(self) -> Iterator[Entry]:
        count, head = 0, GENESIS
        for entry in check_chain(self.id, self._rows()):
            count, head = entry.number, entry.hash
            if count > self._walked:
                if named := named_contents(self, entry):
                    self._contents.walk(entry, named)
                self._walked = count
            yield entry
        if not count or (count, head.hex()) != (self.manifest.events, self.manifest.head):
            raise BrokenLog(
                f"{EVENTS} ends at event {count:,} ({head.hex()}), and {MANIFEST} says event "
                f"{self.manifest.events:,} ({self.manifest.head}): events were cut off, added or rewritten"
            )
        for role in self._contents.files:
            if self._contents.walked_bytes[role] != (self.folder / CONTENT_FILES[role]).stat().st_size:
                raise BrokenLog(f"{CONTENT_FILES[role]} ends with a text that no event names")

    def lines(self, name: str) -> Iterator[bytes]:
        if name not in self.files:
            raise BrokenLog(f"{name} is missing from {self.shown}")
        with (self.folder / name).open("rb") as file:
            for line in iter(partial(file.readline, MAX_LINE_BYTES), b""):
                if len(line) >= MAX_LINE_BYTES:
                    raise too_long(self.shown, name)
                yield line

    def _rows(self) -> Iterator[Row]:
        for number, line in enumerate(self.lines(EVENTS), 1):
            if (row := read_event_line(line)) is None:
                raise BrokenLog(f"{EVENTS}, line {number}: event {number} is not written as the format requires")
            if row[0] != number:
                raise BrokenLog(f"{EVENTS}, line {number}: event {row[0]} stands where event {number} belongs")
            yield row

    def skip_to_registration(self) -> Registration:
        """The one in force, in place of a walk. Its texts can then be read, though the chain is unchecked."""
        rows = [read_event_line(line) for line in filter(_REGISTERS.match, self.lines(EVENTS))]
        if not rows or (last := rows[-1]) is None:
            raise BrokenLog(f"{EVENTS} of {self.shown} has no freeze, or an amendment that is not well formed")
        self._contents.index_materials()
        return cast(Frozen | Amended, read_event(last[1], last[3])).registration

    def content(self, ref: Ref, seq: int | None = None) -> Content | None:
        return self._contents.get(ref, seq)


@contextmanager
def open_bundle(path: str | os.PathLike[str]) -> Iterator[Bundle]:
    shown = Path(path)
    with ExitStack() as stack:
        try:
            bundle = Bundle(stack.enter_context(as_folder(shown)), shown, stack)
        except OSError as error:
            raise Refused(f"{shown} cannot be read: {error}") from None
        with replaying(shown):
            yield bundle


@contextmanager
def replaying(shown: object) -> Iterator[None]:
    try:
        yield
    except _INCONSISTENCIES as error:
        raise BrokenLog(f"{shown} holds a log that cannot be replayed: {error!r:.300}") from error
