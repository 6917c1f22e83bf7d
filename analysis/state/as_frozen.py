"""An experiment as its frozen design alone would have run it.

The log is replayed a second time, without its amendments, if they can have changed a call. A later call counts only if
the frozen design would have sent the same request at that point, under the rules that every replay uses: its own
gates, barriers, caps and retries.
What follows from a design (settlements, gate verdicts, dropped passes) is worked out again, and not read from the log.
"""

from contextlib import suppress
from functools import cache
from itertools import islice

from msgspec.structs import replace

from earmark.analysis.instruments.reader import identity_problem
from earmark.analysis.state.amended_reading import AsFrozen, FrozenReading, instruments_read_otherwise
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.request_settings import request_settings
from earmark.ledger.design import CRITIC_STAGE, Design
from earmark.ledger.errors import BrokenLog
from earmark.ledger.format import events
from earmark.ledger.format.cells import Cell
from earmark.ledger.format.chain import Entry
from earmark.ledger.rules.attempt import Attempt
from earmark.ledger.rules.batches import Batch, BatchEvent
from earmark.ledger.rules.spend import Limit

_REPLACED = "the amended design was run in place of the frozen one"
_WORKED_OUT_AGAIN = (events.Reserved, events.Released, events.GateJudged, events.PassDropped)
_DECIDE_SKIPS = ("blinding.banned", "max_bytes", "max_tokens", "length_retry_tokens")


def replay_as_frozen(replay: Replay) -> Replay:
    if (changed := instruments_read_otherwise(replay)) is None:
        return FrozenReplay(replay)
    return FrozenReading(replay) if changed else replay


class FrozenReplay(AsFrozen):
    def __init__(self, whole: Replay) -> None:
        super().__init__(whole.experiment.chain)
        self.answers = whole.answers  # attempts keep their numbers
        self._whole = whole.experiment
        self._amended: events.Registration | None = None
        self._changed_checks: set[str] = set()
        self._skips_alike = True
        self._retries: dict[str, events.RetryAllowed] = {}  # by cell; each takes effect only if its call counts
        self._waiting: dict[int, list[Entry]] = {}  # the events of calls that must wait for room under a limit
        self._lacking_calls: set[str] = set()  # stages with a call that the frozen design would not have made
        self._stopped_at: dict[str | None, Cell] = {}  # the cell that met a seat's cap, or under None the experiment's
        self._recognised: set[str] = set()  # seats that have answered under a frozen name
        self._priced_out: set[str] = set()  # seats that last found no route within their frozen price
        self._sends_alike = cache(self._compare_requests)
        for entry in islice(self._whole.chain.entries(), self._whole.length):
            if isinstance(entry.event, events.Amended):
                self._amended = entry.event.registration
                self._note_changed_checks(entry.event)
                self._skips_alike &= not any(change.place.endswith(_DECIDE_SKIPS) for change in entry.event.changes)
            elif self._amended is None:
                self.apply(entry)
                self._note_outcome(entry)
            else:
                self._consider(entry, self._amended)
                self._send_waiting()

    def _note_changed_checks(self, amended: events.Amended) -> None:
        """A check with another command or script is another check."""
        places = {change.place for change in amended.changes}
        names = (check.name for check in self.experiment.design.checks)
        self._changed_checks.update(name for name in names if places & {"checks", f"checks.{name}.files"})

    def _consider(self, entry: Entry, amended: events.Registration) -> None:
        experiment = self.experiment
        match event := entry.event:
            case events.Reserved(reason="call"):
                self._waiting[event.attempt] = [entry]
            case events.Closed():
                experiment.batches.open.clear()
                self._take(entry)
            case _ if isinstance(event, (_WORKED_OUT_AGAIN, BatchEvent)):
                pass
            case _ if (number := getattr(event, "attempt", 0)) in self._waiting:
                self._waiting[number].append(entry)
            case events.CellSkipped() if event.cause != "source" and not self._skips_alike:
                pass
            case events.Settled() if self._waiting or event.stage in self._lacking_calls:
                pass  # the stop may rest on answers that do not count here
            case events.RetryAllowed():
                self._retries |= dict.fromkeys(event.cells, event)
            case events.MaterialsChecked():
                if event.name not in self._changed_checks and any(
                    check.name == event.name for check in experiment.design.checks
                ):
                    self._take(entry)
            case events.Resumed(seat=str(seat)) if (pause := experiment.paused.get(seat)) is not None:
                if pause.cause != "wrong_model" or _names(experiment.design, seat) == _names(amended.design, seat):
                    self._take(entry)
            case events.Disposed():
                self._take(entry, replace(event, cell=next(iter(self.critiques), event.cell)))
            case events.RunStopped():
                why = dict.fromkeys(experiment.design.seats, _REPLACED) | event.set_aside
                self._take(entry, replace(event, cause=self._limit_met(entry) or event.cause, set_aside=why))
            case _:
                self._take(entry)

    def _take(self, entry: Entry, event: events.Event | None = None) -> None:
        """Apply an event, or another in its place, if the frozen rules allow it. Then add what follows from it."""
        experiment, event = self.experiment, event or entry.event
        flying = experiment.awaited(getattr(event, "attempt", 0))
        with suppress(BrokenLog):
            self.apply(replace(entry, event=event))
        for number in sorted(experiment.unsettled):
            if (movement := experiment.attempts[number].settlement()) is not None:
                self.apply(replace(entry, event=movement))
        if flying is None or experiment.awaited(flying.number):
            return
        flying = experiment.attempts[flying.number]
        seat = flying.cell.seat
        for stage in experiment.design.stages:
            due = stage.checks and seat in experiment.design.seats_of(stage)
            if due and (stage.name, seat) not in experiment.gates and (verdict := self.verdict(stage, seat)):
                self.apply(replace(entry, event=verdict))
        self._note_outcome(entry)
        if cause := self._pause_amended_away(flying):
            self._take(entry, events.Paused(cause, "under the frozen design", seat))

    def _note_outcome(self, entry: Entry) -> None:
        if isinstance(event := entry.event, events.Failed) and event.cause == "no_route":
            self._priced_out.add(self.experiment.attempts[event.attempt].cell.seat)
        elif isinstance(event, events.OfferChecked):
            (self._priced_out.discard if event.offer else self._priced_out.add)(event.seat)
        elif isinstance(event, events.Responded):
            attempt = self.experiment.attempts[event.attempt]
            self._priced_out.discard(attempt.cell.seat)
            if identity_problem(self.experiment.design.seats[attempt.cell.seat], attempt) is None:
                self._recognised.add(attempt.cell.seat)

    def _pause_amended_away(self, attempt: Attempt) -> events.PauseCause | None:
        """A pause that the frozen design calls for, and that the log lacks because the amended one does not."""
        seat, frozen = attempt.cell.seat, self.experiment.design
        amended = self._whole.registration_of(self._whole.attempts[attempt.number]).design
        if attempt.failure is not None:
            stops = frozen.on_failure(seat) == "stop_seat" != amended.on_failure(seat)
            return "failures" if stops and attempt.failure.cause != "rate_limited" else None
        stranger = attempt.answer and seat not in self._recognised
        return "wrong_model" if stranger and _names(frozen, seat) != _names(amended, seat) else None

    def _send_waiting(self) -> None:
        experiment = self.experiment
        while self._waiting:
            number, (entry, *later) = next(iter(self._waiting.items()))
            attempt = self._whole.attempts[number]
            if (cell := self._frozen_cell(attempt)) is not None:
                if experiment.awaits_outcomes and self._limit_on(cell, attempt.max_tokens):
                    return  # the calls in flight may release enough
                self._send(entry, cell, attempt)
            if experiment.attempts.get(number) is None:
                self._lacking_calls.add(attempt.cell.stage)
            del self._waiting[number]
            for one in later:
                self._take(one)

    def _frozen_cell(self, attempt: Attempt) -> Cell | None:
        """The cell for which the frozen design would make this very request, if there is one."""
        experiment, cell = self.experiment, attempt.cell
        if cell.seat not in experiment.design.seats or any(self.material_checks.values()):
            return None
        if not self._sends_alike(attempt.terms.amendments, cell.seat, cell.instrument):
            return None
        price = self._whole.registration_of(attempt).design.seats[cell.seat].price
        if cell.seat in self._priced_out and price != experiment.design.seats[cell.seat].price:
            return None
        if not attempt.cell_number:  # a gateway's
            return cell
        if cell.stage == CRITIC_STAGE and cell.seat == experiment.design.critic.seat:
            cell = next(experiment.cells.records())  # its brief quotes the design, so any amendment rewords it
        if cell.id not in experiment.cells or experiment.pass_dropped(cell) or self.held_back(cell):
            return None
        stopped = cell.seat in experiment.halted or cell.seat in experiment.paused
        return None if stopped or attempt.max_tokens != experiment.max_tokens(cell.id, cell.seat) else cell

    def _compare_requests(self, amendments: int, seat: str, instrument: str) -> bool:
        frozen, amended = (
            (request_settings(one, seat, instrument), one.design.providers[one.design.seats[seat].provider].base_url)
            for one in (self._whole.registrations[0], self._whole.registrations[amendments])
        )
        return frozen == amended

    def _send(self, entry: Entry, cell: Cell, attempt: Attempt) -> None:
        experiment, event = self.experiment, entry.event
        assert isinstance(event, events.Reserved)
        if event.prompt and (
            event.prompt.banned_as_frozen or cell.prompt_bytes > experiment.cells[cell.id].prompt_bytes
        ):
            self._take(entry, events.CellSkipped(cell.id, "banned" if event.prompt.banned_as_frozen else "too_long"))
            return
        if event.cell is not None:
            retry = None if experiment.wants_attempt(cell.id) else self._retries.pop(cell.id, None)
            if not (experiment.wants_attempt(cell.id) or (retry and experiment.may_retry(cell.id, in_doubt=True))):
                return
            if self._stops(entry, cell):
                return
            if retry is not None:
                self._take(entry, replace(retry, cells=(cell.id,)))
        if event.batch and experiment.design.seats[cell.seat].batch:  # lines may be let in after it has left
            experiment.batches.open.setdefault(event.batch, Batch(event.batch, cell.seat, 0)).submitted_seq = 0
        elif event.batch:
            event = replace(event, batch=0, pricing="standard")
        amount = experiment.tariffs[cell.seat].priced(event.pricing).worst_case(cell.prompt_bytes, attempt.max_tokens)
        experiment.attempt_count = attempt.number - 1
        self._take(entry, replace(event, amount=amount, cell=event.cell and cell.id))
        if attempt.batch and not event.batch:
            self._take(entry, events.Dispatched(attempt.number))

    def _limit_on(self, cell: Cell, max_tokens: int | None = None) -> Limit | None:
        """The one that the cell does not fit. A seat's own cap comes first."""
        experiment = self.experiment
        tokens = max_tokens or experiment.max_tokens(cell.id, cell.seat)
        # Not `pricing_of`, which depends on answers that a bundle may withhold.
        batched = experiment.design.seats[cell.seat].batch and cell.seat in self._recognised
        amount = (
            experiment.tariffs[cell.seat]
            .priced("batch" if batched else "standard")
            .worst_case(cell.prompt_bytes, tokens)
        )
        limits = reversed(experiment.limits.on((cell.seat,), experiment.spend))
        return next((limit for limit in limits if not limit.admits(amount)), None)

    def _stops(self, entry: Entry, cell: Cell) -> Limit | None:
        """As in a run, a cheaper cell is never sent in place of one that did not fit."""
        experiment = self.experiment
        for first in (self._stopped_at.get(cell.seat), self._stopped_at.get(None)):
            if first and not experiment.pass_dropped(first) and (limit := self._limit_on(first)):
                return limit
        if (limit := self._limit_on(cell)) is None:
            return None
        self._stopped_at[cell.seat if limit.kind == "seat_cap" else None] = cell
        drops = limit.kind != "seat_cap" and cell.stage != CRITIC_STAGE  # refused unless the stage registers the drop
        if drops and (unsent := experiment.cells.first_unsent_pass(cell.stage)) is not None:
            self._take(entry, events.PassDropped(cell.stage, max(2, unsent)))
        return limit

    def _limit_met(self, entry: Entry) -> events.StopCause | None:
        """When a run stops, whether the next cell of the frozen design is past one of its limits."""
        experiment = self.experiment
        if experiment.awaits_outcomes:
            return None
        for row in experiment.cells.by("unanswered"):
            # Of a prompt that was never rendered, only the least that it could have cost is known.
            cell = replace(row.cell, prompt_bytes=0) if row.cell.sources else row.cell
            unsent = self.state_of(row) == "pending" and cell.seat not in experiment.paused
            if unsent and self.held_back(cell) is None:
                if (limit := self._stops(entry, cell)) is None:
                    break
                if limit.kind != "seat_cap":
                    return limit.kind
        return None


def _names(design: Design, seat: str) -> object:
    """What decides whether a reply is from the right model."""
    one = design.seats.get(seat)
    return one and (one.model, one.aliases, one.pin, one.pin_aliases)
