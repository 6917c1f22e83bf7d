"""What a writer that died left unrecorded. It is read off the log's end, since a long log takes seconds to replay."""

from collections import Counter
from contextlib import closing

from msgspec.structs import replace

from earmark.analysis.state.summary import Summary
from earmark.ledger.format.events import Doubted, Event, RunStopped
from earmark.ledger.store.reader import Log
from earmark.ledger.store.writer import LogWriter


def recover(log: LogWriter, summary: Summary, at: str) -> Summary:
    """Stages the events and gives the summary that follows them. A call in doubt keeps its hold, so no money moves."""
    missing: list[Event] = [Doubted(number) for number in _without_outcome(log, summary)]
    if summary.running:
        missing.append(RunStopped("died"))
        summary = replace(summary, running=False, stop="died")
    for event in missing:
        entry = log.append(summary.id, event, at)
        summary = replace(summary, events=summary.events + 1, head=entry.hash, last_at=at)
    counts = []
    for stage, seat, by_state in summary.counts:
        cells = Counter(by_state)
        if flying := cells["in_flight"]:
            cells.update({"in_flight": -flying, "in_doubt": flying})
        counts.append((stage, seat, dict(cells)))
    return replace(summary, in_flight=0, counts=counts)


def _without_outcome(log: Log, summary: Summary) -> list[int]:
    """Read backwards, an attempt's outcome comes before its dispatch."""
    found: list[int] = []
    landed: set[int] = set()
    newest_first = (
        "SELECT kind, CASE WHEN json_valid(body) THEN json_extract(body, '$.attempt') END FROM events "
        "WHERE experiment = ? AND kind IN ('dispatched', 'responded', 'failed', 'doubted') ORDER BY seq DESC"
    )
    with log.storage, closing(log.connection.execute(newest_first, (summary.id,))) as rows:
        for kind, number in rows:
            if len(found) == summary.in_flight:
                break
            if not isinstance(number, int):  # damaged, which must not stop the other experiments
                continue
            if kind != "dispatched":
                landed.add(number)
            elif number in landed:
                landed.remove(number)
            else:
                found.append(number)
    return sorted(found)
