"""The stream of events. It is read from the file, a batch at a time, so a slow reader holds nothing up."""

from collections.abc import AsyncIterator
from pathlib import Path

import anyio
import msgspec

from earmark.ledger.format.events import LEDGER_STREAM
from earmark.ledger.store.reader import Log
from earmark.ledger.store.writer import LogWriter

_BATCH = 500
_POLL_SECONDS = 0.1
_KEEP_ALIVE_SECONDS = 15.0


async def event_stream(
    writer: LogWriter, after: int, experiment: str | None, closing: anyio.Event
) -> AsyncIterator[bytes]:
    yield b": earmark\n\n"
    spoke_at = anyio.current_time()
    while not closing.is_set():
        last = writer.last_seq()
        text = b""
        if last > after:
            after, text = await anyio.to_thread.run_sync(_read_batch, writer.path, after, last, experiment)
        if text or anyio.current_time() - spoke_at > _KEEP_ALIVE_SECONDS:
            yield text or b":\n\n"
            spoke_at = anyio.current_time()
        if after >= last:
            await anyio.sleep(_POLL_SECONDS)


def _read_batch(path: Path, after: int, last: int, experiment: str | None) -> tuple[int, bytes]:
    """How far it read, and the messages. Of the ledger's own stream, only budgets are public."""
    chosen = "(experiment != ? OR kind = 'budget_set')" if experiment is None else "experiment = ?"
    with Log(path) as log:
        rows = log.query(
            f"SELECT seq, experiment, kind, at, hash, CAST(body AS BLOB) FROM events "
            f"WHERE {chosen} AND seq > ? AND seq <= ? ORDER BY seq LIMIT {_BATCH}",
            experiment or LEDGER_STREAM,
            after,
            last,
        )
    messages = []
    for seq, name, kind, at, digest, body in rows:
        event = {"seq": seq, "experiment": name, "kind": kind, "at": at, "hash": digest.hex()}
        messages.append(b"id: %d\ndata: %b\n\n" % (seq, msgspec.json.encode(event | {"body": msgspec.Raw(body)})))
    return rows[-1][0] if len(rows) == _BATCH else last, b"".join(messages)
