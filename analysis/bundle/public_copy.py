"""The one step of an export that reads the ledger. It copies by allow-list: the events, and contents by their role."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from earmark.analysis.bundle.contents import Contents, Omitted
from earmark.analysis.bundle.files import CONTENT_FILES, EVENTS, MAX_LINE_BYTES, content_line, event_line, too_long
from earmark.ledger.format.cells import required
from earmark.ledger.format.chain import Chain, Entry, read_ahead
from earmark.ledger.format.content import Content
from earmark.ledger.format.events import Ref
from earmark.ledger.format.references import Named, named_contents

_BUFFER_BYTES = 256 * 1024


class PublicCopy:
    """A chain that writes itself into a folder as it is first read, and then has only what that folder has."""

    def __init__(self, source: Chain, folder: Path, omitted: Omitted, shown: Path, stack: ExitStack) -> None:
        self.id = source.id
        self._source = source
        self._folder = folder
        self._is_copied = False
        self._contents = _CopiedContents(source, folder, omitted, shown, stack)
        self.stated_readings = omitted.readings.under

    def entries(self) -> Iterator[Entry]:
        return map(_published, self._source.entries()) if self._is_copied else read_ahead(self._copied())

    def _copied(self) -> Iterator[Entry]:
        with (self._folder / EVENTS).open("xb", _BUFFER_BYTES) as file:
            for entry in self._source.entries():
                if file.write(event_line(entry)) >= MAX_LINE_BYTES:
                    raise too_long(self._contents.shown, EVENTS)
                if named := named_contents(self._source, entry):
                    self._contents.walk(entry, named)
                yield _published(entry)
        for writer in self._contents.writers.values():
            writer.flush()
        self._is_copied = True

    def content(self, ref: Ref, seq: int | None = None) -> Content | None:
        return self._contents.get(ref, seq)


def _published(entry: Entry) -> Entry:
    """Without the ledger's own numbering, or the contents that are attached to it."""
    return Entry(entry.number, entry.number, entry.kind, entry.at, entry.body, entry.hash, None, entry.event)


class _CopiedContents(Contents):
    def __init__(self, source: Chain, folder: Path, omitted: Omitted, shown: Path, stack: ExitStack) -> None:
        super().__init__({}, omitted, shown, stack)
        self.writers: dict[str, BinaryIO] = {}
        self._source = source
        self._folder = folder
        self._stack = stack

    def _next(self, entry: Entry, named: Named, offset: int) -> tuple[bytes, Content]:
        ref, role, seq = named
        if role not in self.writers:
            (path := self._folder / CONTENT_FILES[role]).parent.mkdir(exist_ok=True)
            self.writers[role] = self._stack.enter_context(path.open("wb", _BUFFER_BYTES))
            self.files[role] = self._stack.enter_context(path.open("rb"))
        content = required(self._source, ref, seq)
        if self.writers[role].write(line := content_line(entry.number, ref, content)) >= MAX_LINE_BYTES:
            raise too_long(self.shown, CONTENT_FILES[role])
        return line, content

    def _line_at(self, role: str, offset: int) -> bytes:
        self.writers[role].flush()
        return super()._line_at(role, offset)
