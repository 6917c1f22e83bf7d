"""Matching the rows of a provider's bill to attempts, by request id. A missing row or a blank cost releases nothing."""

from bisect import bisect_left, bisect_right
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import chain
from typing import Literal

from earmark.analysis.state.replay import Replay
from earmark.dispatcher.commands import Difference, LikelyRow, Reconcile, Reconciliation, Unknown
from earmark.dispatcher.engine.decisions.bill_checks import contradiction, pairs_of
from earmark.dispatcher.engine.recorder import Recorder
from earmark.dispatcher.http.messages import Send
from earmark.dispatcher.providers import BillRow, adapter_for
from earmark.ledger.design import Provider
from earmark.ledger.errors import Refused
from earmark.ledger.format.chain import timestamp
from earmark.ledger.format.events import Reconciled
from earmark.ledger.money import MAX_DOLLARS, NANOS_PER_DOLLAR, to_dollars
from earmark.ledger.rules.attempt import Attempt, Phase
from earmark.ledger.rules.experiment import Experiment
from earmark.ledger.rules.source import addressed

LIKELY_ROWS = 5
_CLOCK_SKEW = timedelta(minutes=2)
_LONGEST_CALL = timedelta(minutes=15)
_ROWS_CONSIDERED = 200


async def fetch_bills(
    experiment: Experiment, send: Send, environ: Mapping[str, str], *, only_unbilled: bool
) -> list[BillRow]:
    """Each attempt is asked about at the provider that it went to, which an amendment may since have replaced."""
    designs = {registration.source: addressed(experiment, registration) for registration in experiment.registrations}
    wanted: dict[tuple[str, Provider], list[Attempt]] = {}
    for attempt in experiment.attempts.by("unbilled") if only_unbilled else _ended(experiment):
        if attempt.basis == "billed" and _is_free(attempt):
            continue
        design = designs[experiment.registration_of(attempt).source]
        name = design.seats[attempt.cell.seat].provider
        wanted.setdefault((name, design.providers[name]), []).append(attempt)

    adapters = {key: adapter for key in wanted if (adapter := adapter_for(*key)).has_bills}
    if wanted and not adapters and not only_unbilled:
        raise Refused(
            f"no provider of {experiment.id} can be asked for the bill of a request. Give a table of `request_id,cost` "
            f"with `earmark reconcile {experiment.id} FILE`, or settle attempts with `earmark resolve`"
        )
    rows = []
    for key, adapter in adapters.items():
        adapter.unlock(environ)
        days = sorted(attempt.day for attempt in wanted[key])
        ids = [attempt.request_id for attempt in wanted[key] if attempt.request_id]
        rows += await adapter.fetch_bills(ids, days[0], days[-1], send)
    return rows


def _is_free(attempt: Attempt) -> bool:
    return attempt.failure is not None and attempt.failure.free and not attempt.confirmations


class RequestCount:
    """How many ended attempts have each request id. Most can be counted on a snapshot, and the rest afterwards."""

    def __init__(self) -> None:
        self.uses: Counter[str | None] = Counter()
        self._in_flight: list[int] = []
        self._last = 0

    def update(self, replay: Replay) -> None:
        deque(self.counting(replay.experiment), maxlen=0)

    def counting(self, experiment: Experiment) -> Iterator[Attempt]:
        """The ended attempts that were not yet counted. The count is whole once all have been taken."""
        attempts = experiment.attempts
        for attempt in chain(map(attempts.__getitem__, self._in_flight), attempts.by("number", self._last)):
            if attempt.phase is not Phase.IN_FLIGHT:
                self.uses[attempt.request_id] += 1
                yield attempt
        self._in_flight, self._last = experiment.awaited_numbers(), experiment.attempt_count


def reconcile(
    recorder: Recorder, replay: Replay, rows: Sequence[BillRow], command: Reconcile, count: RequestCount | None = None
) -> Reconciliation:
    experiment = replay.experiment
    source: Literal["api", "file"] = "api" if command.rows is None else "file"
    before = after = experiment.spend.committed
    bills = _by_request(rows)
    only_unbilled = command.only_unbilled and source == "api"
    count, file, reason = count or RequestCount(), 0, ""
    if source == "file":
        count = RequestCount()  # from the first attempt, so that one pass both counts and pairs them
        file, reason = len(experiment.bill_files) + 1, _reason_to_trust(command, _check(experiment, bills, rows, count))
    elif bills or not only_unbilled:
        count.update(replay)
    uses = count.uses
    others = _Others([row for row in bills.values() if row.request_id not in uses])

    def row_of(attempt: Attempt) -> BillRow | None:
        return bills.get(attempt.request_id) if attempt.request_id and uses[attempt.request_id] == 1 else None

    at, matched, recorded = recorder.now(), 0, 0
    differing, conflicts, unknown = [], [], []
    overruns = [one.number for one in experiment.attempts.by("overran") if only_unbilled and one.basis == "billed"]
    for attempt in experiment.attempts.by("unbilled") if only_unbilled else _ended(experiment, keep=True):
        row, overran = row_of(attempt), attempt.overran
        if row is not None and row.cost is not None:
            matched += 1
            difference = Difference(
                attempt.number, row.request_id, to_dollars(attempt.committed), attempt.basis, to_dollars(row.cost)
            )
            if _conflicts(attempt, row.cost, source):
                conflicts.append(difference)
            elif _is_news(attempt, row.cost, source):
                if row.cost != attempt.committed:
                    differing.append(difference)
                after, overran = after + row.cost - attempt.committed, row.cost > attempt.worst_case
                if not command.dry_run:
                    event = Reconciled(attempt.number, row.cost, source, file, "" if recorded else reason)
                    recorder.record(replay, event, at=at)
                recorded += 1
        elif attempt.basis != "billed":
            unknown.append(_unknown(experiment, attempt, row, uses[attempt.request_id], others))
        if overran:
            overruns.append(attempt.number)
    return Reconciliation(
        id=experiment.id,
        matched=matched,
        recorded=recorded,
        differing=differing,
        conflicts=conflicts,
        unknown=unknown,
        unmatched=others.count,
        overruns=sorted(overruns),
        committed_before=to_dollars(before),
        committed=to_dollars(after),
        file=file if file and recorded and not command.dry_run else None,
        dry_run=command.dry_run,
    )


def _check(
    experiment: Experiment, bills: Mapping[str, BillRow], rows: Sequence[BillRow], count: RequestCount
) -> str | None:
    pairs = list(pairs_of(count.counting(experiment), bills))
    return contradiction((pair for pair in pairs if count.uses[pair.row.request_id] == 1), rows)


def _reason_to_trust(command: Reconcile, cause: str | None) -> str:
    if cause and not command.trust.strip():
        raise Refused(
            f"the bill contradicts the replies, and nothing was recorded: {cause}. Export it again in US dollars, "
            f"unrounded. If it is right as it is, `earmark reconcile {command.id} FILE --trust REASON` records it"
        )
    return command.trust if cause else ""


def _conflicts(attempt: Attempt, cost: int, source: str) -> bool:
    """Where two figures disagree and nothing says which is stale, keeping the higher cannot overspend.

    What the provider says when asked does replace what it said when asked before.
    """
    if cost >= (attempt.confirmed_cost or 0):
        return False
    return source == "file" or cost < (attempt.last_cost_from("file", "decision") or 0)


def _is_news(attempt: Attempt, cost: int, source: str) -> bool:
    """The same figure is news from a firmer source: a bill outlasts a decision, and a file can be retracted."""
    return cost != attempt.confirmed_cost or attempt.confirmations[-1].source not in (source, "api")


def _ended(experiment: Experiment, *, keep: bool = False) -> Iterator[Attempt]:
    return (attempt for attempt in experiment.attempts.by("number", keep=keep) if attempt.phase is not Phase.IN_FLIGHT)


def _by_request(rows: Sequence[BillRow]) -> dict[str, BillRow]:
    bills: dict[str, BillRow] = {}
    for row in rows:
        earlier = bills.get(row.request_id)
        if row.cost is not None and not 0 <= row.cost <= MAX_DOLLARS * NANOS_PER_DOLLAR:
            raise Refused(f"{row.place}: the cost is not an amount that a call can have")
        if earlier is None or earlier.cost is None:
            bills[row.request_id] = row
        elif row.cost not in (None, earlier.cost):
            raise Refused(f"{row.place}: its cost conflicts with {earlier.place}, for the same request")
    return bills


class _Others:
    """Rows that match no attempt. One of them may be the call that never told us its id."""

    def __init__(self, rows: list[BillRow]) -> None:
        self.count = len(rows)
        self._timed = sorted(((row.at, row) for row in rows if row.at is not None), key=lambda pair: pair[0])
        self._times = [moment for moment, _ in self._timed]

    def likely(self, attempt: Attempt, models: Sequence[str]) -> list[LikelyRow]:
        sent = datetime.fromisoformat(attempt.at)
        middle = bisect_left(self._times, sent)
        first = max(bisect_left(self._times, sent - _CLOCK_SKEW), middle - _ROWS_CONSIDERED)
        last = min(bisect_right(self._times, sent + _LONGEST_CALL), middle + _ROWS_CONSIDERED)
        names = [model.rpartition("/")[2] for model in models]
        near = [
            (moment, row)
            for moment, row in self._timed[first:last]
            if not row.model or any(n in row.model for n in names)
        ]
        near.sort(key=lambda pair: abs(pair[0] - sent))
        return [
            LikelyRow(row.request_id, None if row.cost is None else to_dollars(row.cost), timestamp(moment))
            for moment, row in near[:LIKELY_ROWS]
        ]


def _unknown(experiment: Experiment, attempt: Attempt, row: BillRow | None, uses: int, others: _Others) -> Unknown:
    likely = []
    if attempt.request_id is None:
        seat = experiment.design.seats[attempt.cell.seat]
        reason, likely = "it has no request id", others.likely(attempt, (seat.model, *seat.aliases))
    elif uses > 1:
        reason = "other attempts have the same request id"
    else:
        reason = "the bill has no row for it yet" if row is None else "its row has no cost"
    return Unknown(attempt.number, attempt.cell.id, to_dollars(attempt.committed), attempt.basis, reason, likely)
