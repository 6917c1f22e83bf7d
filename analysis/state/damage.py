"""What is known of an experiment whose log cannot be replayed, so that the others can go on under the shared limits."""

from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from earmark.analysis.state.shared_limits import DAY
from earmark.analysis.state.summary import Summary, read_budgets, read_summary
from earmark.ledger.errors import BrokenLog, DamagedFile, Refused
from earmark.ledger.format import events
from earmark.ledger.format.chain import GENESIS, link, timestamp
from earmark.ledger.format.upgrade import Newer, read_event
from earmark.ledger.money import to_nanos
from earmark.ledger.store.reader import Log

UNREADABLE = (BrokenLog, DamagedFile, Refused)


def every_summary(log: Log) -> list[Summary]:
    return [summary_or_bound(log, name) for name in log.experiments()]


def summary_or_bound(log: Log, name: str) -> Summary:
    try:
        return read_summary(log, name)
    except UNREADABLE as error:
        return damaged_summary(log, name, error)


def damaged_summary(log: Log, name: str, error: Exception) -> Summary:
    """The summary that the writer stored with the last events if there is one, and otherwise an upper bound."""
    ((count,),) = log.query("SELECT count(*) FROM events WHERE experiment = ?", name)
    with suppress(msgspec.DecodeError):
        if (stored := log.summary(name)) and (last := msgspec.json.decode(stored[0], type=Summary)).events >= count:
            return replace(last, running=False, in_flight=0, damage=str(error))
    return replace(_upper_bound(log, name), events=count, damage=str(error))


def _upper_bound(log: Log, name: str) -> Summary:
    """Its highest cap, or what its events add up to if that is more, counted on every day on which it was active.

    Only events that match their hash are believed. If a registration is not among them, neither the cap nor the
    budgets that it joined are known, and it is taken to have used up every shared limit that there was by then.
    """
    caps: list[int] = []
    joins: set[str] = set()
    moved: Counter[int] = Counter()  # by attempt
    times: set[str] = set()
    previous, terms_lost = GENESIS, False
    query = (
        "SELECT CAST(kind AS TEXT), CAST(at AS TEXT), CAST(body AS BLOB), CAST(hash AS BLOB) "
        "FROM events WHERE experiment = ? ORDER BY seq"
    )
    with log.storage:
        for kind, at, body, stored_hash in log.connection.execute(query, (name,)):
            event = None
            with suppress(Newer, ValueError, RecursionError):
                times.add(timestamp(datetime.fromisoformat(at[:10]).replace(tzinfo=UTC)))
                if link(previous, name, kind, at, body) == stored_hash:
                    event = read_event(kind, body)
            previous = stored_hash
            match event:
                case events.Frozen() | events.Amended():
                    caps.append(to_nanos(event.registration.design.budget.cap))
                    joins.update(event.registration.design.budget.join)
                case events.Reserved():
                    moved[event.attempt] += event.amount
                case events.Released():
                    moved[event.attempt] -= event.amount
                case None:
                    terms_lost |= kind in ("frozen", "amended")
    most = max(0, *caps, (+moved).total())
    if terms_lost or not caps:
        ((last_seq,),) = log.query("SELECT max(seq) FROM events WHERE experiment = ?", name)
        earlier = [entry.event for entry in log.entries(events.LEDGER_STREAM) if entry.seq < last_seq]
        budgets = [event for event in earlier if isinstance(event, events.BudgetSet)]
        most = max(most, read_budgets(log).get(DAY, 0), *(budget.amount or 0 for budget in budgets))
        joins = {budget.name for budget in budgets} - {DAY}
    return Summary(
        id=name,
        title="",
        labels=(),
        simulated=False,
        events=0,
        head=previous,
        last_at=max(times, default=timestamp(datetime.now(UTC))),
        amendments=0,
        running=False,
        stop=None,
        closed=False,
        cap=max(caps, default=most),
        peak=most,
        by_basis={"billed": 0, "estimated": 0, "held": most},
        by_seat={},
        by_day={at[:10]: most for at in times},
        priced_worst_case=0,
        joins=tuple(sorted(joins)),
        snapshots={},
        attempts=len(moved),
        in_flight=0,
        counts=[],
        superseded={},
        paused=[],
        halted=[],
        open_findings=0,
    )
