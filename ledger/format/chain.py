"""One experiment's events, each bound by hash to all before it."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from itertools import chain
from typing import Protocol

from msgspec import Struct

from earmark.ledger.errors import BrokenLog, NeedsNewerRelease
from earmark.ledger.format.content import Content
from earmark.ledger.format.events import Event, Ref
from earmark.ledger.format.upgrade import Newer, read_event

GENESIS = bytes(32)
CLOCK_CORRECTION = timedelta(minutes=1)  # an honest clock can be set back by a little

_READ_AHEAD_BYTES = 16_384

Row = tuple[int, str, str, bytes, bytes, bytes | None]
"""An event as stored: seq, kind, time, body, hash, and the packed contents that came with it."""


class Entry(Struct, frozen=True, gc=False):
    seq: int  # ledger-wide; in a bundle, the same as `number`
    number: int  # the place in its own chain, from 1
    kind: str
    at: str
    body: bytes
    hash: bytes
    attached: bytes | None
    event: Event


class Chain(Protocol):
    """Where an experiment is replayed from: a ledger or a bundle."""

    @property
    def id(self) -> str: ...

    def entries(self) -> Iterator[Entry]:
        """From the first event, raising BrokenLog at the first that does not match its hash."""

    def content(self, ref: Ref, seq: int | None = None) -> Content | None:
        """None if withheld. `seq` is the event that names the content; the materials of a freeze need none."""


def timestamp(moment: datetime) -> str:
    """Fixed width, so that times sort as text and the first ten characters are the UTC day."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def link(previous: bytes, experiment: str, kind: str, at: str, body: bytes) -> bytes:
    return sha256(previous + f"{experiment}\n{kind}\n{at}\n".encode() + body).digest()


def read_ahead(entries: Iterator[Entry]) -> Iterator[Entry]:
    """Reading in batches is faster than alternating with the rules. An error is raised after the events before it."""
    return chain.from_iterable(_batches(entries))


def _batches(entries: Iterator[Entry]) -> Iterator[list[Entry]]:
    ahead: list[Entry] = []
    size = 0
    try:
        for entry in entries:
            ahead.append(entry)
            if (size := size + len(entry.body) + len(entry.attached or b"")) > _READ_AHEAD_BYTES:
                yield ahead
                ahead, size = [], 0
    except Exception:
        yield ahead
        raise
    yield ahead


def check_chain(experiment: str, rows: Iterable[Row], previous: bytes = GENESIS, after: int = 0) -> Iterator[Entry]:
    newer = None
    for number, (seq, kind, at, body, stored_hash, attached) in enumerate(rows, after + 1):
        previous = link(previous, experiment, kind, at, body)
        if previous != stored_hash:
            raise BrokenLog(
                f"event {seq} ({kind}) of {experiment or 'the ledger'} does not match its hash: "
                "it was altered, or the event before it was removed"
            )
        if newer:  # the remaining hashes tell an event of a newer release from one that was altered to look like it
            continue
        try:
            event = read_event(kind, body)
        except Newer as unknown:
            newer = f"event {seq} ({kind}) of {experiment or 'the ledger'} needs a newer release ({unknown!s:.300})"
            continue
        except (ValueError, RecursionError) as error:
            raise BrokenLog(f"event {seq} ({kind}) of {experiment} is not a well-formed event: {error}") from None
        yield Entry(seq, number, kind, at, body, stored_hash, attached, event)
    if newer:
        raise NeedsNewerRelease(f"{newer}; upgrade earmark")
