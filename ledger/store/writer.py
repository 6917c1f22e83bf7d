"""Appending to a ledger file. Events are staged, then made durable together by one commit."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from earmark.ledger.design.written import written
from earmark.ledger.errors import Refused
from earmark.ledger.format.chain import Entry, link
from earmark.ledger.format.content import Content, Pack, pack
from earmark.ledger.format.events import KIND_NAMES, Amended, Event, Frozen, Ref
from earmark.ledger.store.copy_detection import Home, note_old_backup
from earmark.ledger.store.lock import take_writer_lock
from earmark.ledger.store.projections import LedgerStore, Projection, has_tables
from earmark.ledger.store.reader import APPLICATION_ID, FILE_VERSION, Log, read_only_part

_encode = msgspec.json.Encoder().encode
_REGISTERING = (Frozen, Amended)
_BYTES_A_STEP = 500_000
_REFS_A_STEP = 10_000
# An upsert leaves the key's index alone, which saves writing a page.
_SAVE_SUMMARY = "INSERT INTO summaries VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET head = ?2, body = ?3"


def _body(event: Event) -> bytes:
    if isinstance(event, _REGISTERING):
        event = replace(event, registration=replace(event.registration, design=written(event.registration.design)))
    return _encode(event)


class LogWriter(Log):
    """Holds the writer's lock. What is attached to a staged event can be read at once; the event after the commit."""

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
        return connection

    def _prepare(self, connection: sqlite3.Connection) -> None:
        is_new = self._is_new(connection)
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA fullfsync = ON")  # on macOS a plain fsync stops at the drive's cache
        note_old_backup(connection)
        if is_new or not has_tables(connection):
            from earmark.ledger.store import schema

            connection.execute("BEGIN IMMEDIATE")
            if is_new:
                schema.create(connection)
                connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                connection.execute(f"PRAGMA user_version = {FILE_VERSION}")
            schema.create_projections(connection)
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

    def store(self, packs: Iterable[Pack]) -> Iterator[None]:
        """Write contents ahead of the event that names them, in short transactions with a yield after each.

        Only one may be under way. Refs are sorted in a temporary table, or every step would rewrite their whole index.
        """
        execute, remaining = self.connection.execute, iter(packs)
        copied: bytes | None = b""
        self.query("CREATE TEMP TABLE IF NOT EXISTS new_refs (ref BLOB PRIMARY KEY, pack INTEGER) WITHOUT ROWID")
        self.query("DELETE FROM new_refs")
        while copied is not None:
            with self.storage, self.connection:
                execute("BEGIN IMMEDIATE")
                room = _BYTES_A_STEP
                while room > 0 and (one := next(remaining, None)):
                    key = execute("INSERT INTO packs (data) VALUES (?)", (one.data,)).lastrowid
                    room -= len(one.data)
                    self.connection.executemany(
                        "INSERT INTO new_refs VALUES (?, ?)", [(bytes.fromhex(ref), key) for ref in one.refs]
                    )
                if room > 0:
                    rows = self.query("SELECT * FROM new_refs WHERE ref > ? ORDER BY ref LIMIT ?", copied, _REFS_A_STEP)
                    self.connection.executemany("INSERT INTO contents VALUES (?, ?)", rows)
                    copied = rows[-1][0] if len(rows) == _REFS_A_STEP else None
            yield

    def commit(
        self,
        summaries: Sequence[tuple[str, bytes, bytes]] = (),
        projections: Sequence[tuple[LedgerStore, Projection]] = (),
    ) -> None:
        """If this fails, nothing is on disk and everything stays staged, so it can be tried again."""
        connection = self.connection
        with self.storage:
            connection.execute("BEGIN IMMEDIATE")
            try:
                if not (self.home.is_recorded or self.home.is_copy):
                    self.home.record()
                if self._older and self._events:  # so that an older release refuses the file, and does not misread it
                    connection.execute(f"PRAGMA user_version = {FILE_VERSION}")
                connection.executemany("INSERT INTO events VALUES (?, ?, ?, ?, CAST(? AS TEXT), ?, ?)", self._events)
                connection.executemany(_SAVE_SUMMARY, summaries)
                for store, projection in projections:
                    store.save(projection)
                connection.execute("COMMIT")
            except BaseException:
                connection.rollback()
                raise
        for store, projection in projections:
            store.saved(projection)
        self._older = self._older and not self._events
        self._events, self._attached = [], {}
        self._created = False
        if not self.home.is_copy:
            self.home.mark(self._next_seq - 1)

    def attached(self, seq: int, ref: Ref) -> Content | None:
        if seq in self._attached:
            return next((content for content in self._attached[seq] if content.ref == ref), None)
        return super().attached(seq, ref)
