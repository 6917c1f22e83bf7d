"""Appending to a ledger file. Events are staged, then made durable together by one commit."""

import sqlite3
from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from earmark.ledger.design.written import written
from earmark.ledger.errors import Refused
from earmark.ledger.format.chain import Entry, link
from earmark.ledger.format.content import Content, Pack, pack
from earmark.ledger.format.events import KIND_NAMES, Amended, Event, Frozen, Ref
from earmark.ledger.store.copy_detection import Home
from earmark.ledger.store.lock import take_writer_lock
from earmark.ledger.store.reader import APPLICATION_ID, FILE_VERSION, Log, read_only_part

_encode = msgspec.json.Encoder().encode
_REGISTERING = (Frozen, Amended)


def _body(event: Event) -> bytes:
    if isinstance(event, _REGISTERING):
        event = replace(event, registration=replace(event.registration, design=written(event.registration.design)))
    return _encode(event)


class LogWriter(Log):
    """Holds the writer's lock. Staged contents can be read back at once; staged events after the commit."""

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if part := read_only_part(self.path):
            raise Refused(
                f"{self.path} cannot be written: {part} is read-only. Allow writing, or name another --ledger"
            )
        self._lock = take_writer_lock(self.path)
        try:
            self._created = not self.path.exists()
            if self._created:
                self.path.touch(mode=0o600)  # envelopes hold account data
            connection = sqlite3.connect(self.path, isolation_level=None)
            self._prepare(connection)
            (last_seq,) = connection.execute("SELECT coalesce(max(seq), 0) FROM events").fetchone()
            self.home = Home(self.path, connection, last_seq)
        except BaseException:
            self._lock.release()
            raise
        self._next_seq: int = last_seq + 1
        self._older: bool = connection.execute("PRAGMA user_version").fetchone()[0] < FILE_VERSION
        self._heads: dict[str, bytes] = {}
        self._events: list[tuple[int, str, str, str, bytes, bytes, bytes | None]] = []
        self._attached: dict[int, Sequence[Content]] = {}
        self._packs: list[Pack] = []
        self._packed: dict[Ref, Pack] = {}
        return connection

    def _prepare(self, connection: sqlite3.Connection) -> None:
        is_new = self._is_new(connection)
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA fullfsync = ON")  # on macOS a plain fsync stops at the drive's cache
        if is_new:
            from earmark.ledger.store import schema

            connection.execute("BEGIN IMMEDIATE")
            schema.create(connection)
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {FILE_VERSION}")
            connection.execute("COMMIT")

    def close(self) -> None:
        super().close()
        self.home.close()
        if self._created:  # and nothing came of it, as when the command was refused
            self.path.unlink(missing_ok=True)
        self._lock.release()

    @property
    def has_staged(self) -> bool:
        return bool(self._events)

    def append(
        self, experiment: str, event: Event, at: str, contents: Sequence[Content] = (), number: int = 0
    ) -> Entry:
        kind, body, seq = KIND_NAMES[type(event)], _body(event), self._next_seq
        previous = self._heads.get(experiment) or self.head(experiment)
        self._heads[experiment] = head = link(previous, experiment, kind, at, body)
        attached = None
        if contents:
            attached, self._attached[seq] = pack(contents), contents
        self._events.append((seq, experiment, kind, at, body, head, attached))
        self._next_seq += 1
        return Entry(seq, number, kind, at, body, head, attached, event)

    def retract(self, previous_head: bytes) -> None:
        """Unstage the last event, which turned out to break a rule."""
        seq, experiment, *_ = self._events.pop()
        self._attached.pop(seq, None)
        self._heads[experiment], self._next_seq = previous_head, seq

    def store(self, packs: Iterable[Pack]) -> None:
        for one in packs:
            self._packs.append(one)
            self._packed.update(dict.fromkeys(one.refs, one))

    def commit(self, summaries: Sequence[tuple[str, bytes, bytes]] = ()) -> None:
        """If this fails, nothing is on disk and everything stays staged, so it can be tried again."""
        connection = self.connection
        with self.storage:
            connection.execute("BEGIN IMMEDIATE")
            try:
                if not (self.home.is_recorded or self.home.is_copy):
                    self.home.record()
                if self._older and self._events:  # so that an older release refuses the file, and does not misread it
                    connection.execute(f"PRAGMA user_version = {FILE_VERSION}")
                if self._packs:
                    self._insert_packs()
                connection.executemany("INSERT INTO events VALUES (?, ?, ?, ?, CAST(? AS TEXT), ?, ?)", self._events)
                for experiment, head, body in summaries:
                    # An upsert leaves the key's index alone, which saves writing a page.
                    connection.execute(
                        "INSERT INTO summaries VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET head = ?2, body = ?3",
                        (experiment, head, body),
                    )
                connection.execute("COMMIT")
            except BaseException:
                connection.rollback()
                raise
        self._older = self._older and not self._events
        self._events, self._attached, self._packs, self._packed = [], {}, [], {}
        self._created = False
        if not self.home.is_copy:
            self.home.mark(self._next_seq - 1)

    def _insert_packs(self) -> None:
        (first,) = self.connection.execute("SELECT coalesce(max(id), 0) + 1 FROM packs").fetchone()
        numbered = list(enumerate(self._packs, first))
        self.connection.executemany("INSERT INTO packs VALUES (?, ?)", ((key, one.data) for key, one in numbered))
        keys = {one.refs[0]: key for key, one in numbered}
        index = ((bytes.fromhex(ref), keys[self._packed[ref].refs[0]]) for ref in sorted(self._packed))
        self.connection.executemany("INSERT INTO contents VALUES (?, ?)", index)

    def attached(self, seq: int) -> dict[Ref, Content]:
        if seq in self._attached:
            return {content.ref: content for content in self._attached[seq]}
        return super().attached(seq)

    def material(self, ref: Ref) -> Content | None:
        return self._open_pack(self._packed[ref].data).get(ref) if ref in self._packed else super().material(ref)
