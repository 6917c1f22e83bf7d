"""An experiment with its replies read: how it is opened, and the rules that depend on what was answered."""

from collections.abc import Iterable, Iterator
from functools import cache, lru_cache, partial
from itertools import takewhile
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from earmark.analysis.instruments.critique import Critique
from earmark.analysis.instruments.reader import WITHHELD
from earmark.analysis.state.cell_states import CellStates, ReplayState
from earmark.analysis.state.further_asks import counting_attempt
from earmark.ledger.design import CRITIC_STAGE
from earmark.ledger.errors import BrokenLog, Refused
from earmark.ledger.format import events
from earmark.ledger.format.cells import CellState
from earmark.ledger.format.chain import Chain, Entry
from earmark.ledger.format.version import source_hash
from earmark.ledger.rules.attempt import Attempt, Phase
from earmark.ledger.rules.state import Fields
from earmark.ledger.rules.tables import ATTEMPTS, CELLS, CellRow
from earmark.ledger.store.projections import LedgerStore, Projection
from earmark.ledger.store.reader import StoredChain

# Of an attempt with no reply. With one, it depends on the reading.
_STATE_OF_PHASE: dict[Phase, CellState] = {
    Phase.RESERVED: "in_flight",
    Phase.IN_FLIGHT: "in_flight",
    Phase.FAILED: "failed",
    Phase.IN_DOUBT: "in_doubt",
}
_CHANGE_NO_CELL = {events.Dispatched, events.Identified, events.Released, events.Reconciled}
_OUTCOMES = (events.Responded, events.Failed, events.Doubted)
MAX_UNWRITTEN_ROWS = 1000  # few enough that whoever opens the experiment soon catches up

_as_read = attrgetter("outcome", "reading", "fixture", "read_otherwise", "counted", "ask_again")
_encode = msgspec.json.Encoder().encode
# Most readings repeat, and equal ones are then one object.
_reading_text = lru_cache(maxsize=4096)(lambda reading: _encode(reading).decode())


@cache
def rules_hash() -> str:
    """Of all the code that stored rows depend on."""
    return source_hash("ledger", "analysis/state", "analysis/instruments")


_FIELDS = Fields(ReplayState)


class Replay(CellStates):
    @classmethod
    def open(cls, chain: Chain, as_of: int | str | None = None) -> "Replay":
        """From the ledger's stored rows where they will do, and else from nothing. The ledger must stay open."""
        stored = cls.stored(chain) if as_of is None and isinstance(chain, StoredChain) else None
        return stored or cls.of(chain, as_of)

    @classmethod
    def stored(cls, chain: StoredChain) -> "Replay | None":
        """None if a replay is due. The summary is written with the rows, so they count only while it does."""
        summary = chain.log.summary(chain.id)
        replay = cls.restored(chain) if summary and summary[1] == chain.log.head(chain.id) else None
        return None if replay is None or replay.has_unread else replay

    @classmethod
    def restored(cls, chain: StoredChain) -> "Replay | None":
        """None unless this code stored the rows. A run writes them late, so any later events are applied."""
        store = LedgerStore(chain.log, chain.id)
        if (state := store.state(rules_hash())) is None:
            return None
        replay, (head, body) = cls(chain, store), state
        experiment = replay.experiment
        try:
            replay._restore(body, chain)
            found = head, store.last_number(CELLS), store.last_number(ATTEMPTS)
            if found != (experiment.head, experiment.cells.registered, experiment.attempt_count):
                return None
            for entry in chain.entries(experiment.last_seq, experiment.length, head):
                replay.apply(entry)
                if replay.unwritten_rows > MAX_UNWRITTEN_ROWS:
                    return None
        except (BrokenLog, ValueError, TypeError, LookupError):  # a replay says whether the events are at fault
            return None
        return replay if experiment.head == chain.log.head(chain.id) else None

    def _restore(self, body: bytes, chain: StoredChain) -> None:
        own, of_experiment = msgspec.json.decode(body)
        _FIELDS.load(self, own)
        self.experiment.restore(of_experiment, partial(chain.log.entry, chain.id))
        self._take_design()
        started = [entry.event for entry in self.experiment.history if isinstance(entry.event, events.RunStarted)]
        self.run_only = frozenset(started[-1].only if started else ())

    @property
    def unwritten_rows(self) -> int:
        return sum(rows.changed_count for rows in self.experiment.tables)

    def projection(self) -> Projection:
        experiment = self.experiment
        body = _encode([_FIELDS.dump(self), experiment.dump()])
        return Projection(experiment.head, rules_hash(), body, experiment.tables)

    @classmethod
    def of(cls, chain: Chain, as_of: int | str | None = None) -> "Replay":
        """From nothing. `as_of` is the last sequence number, or the last time, to take into account."""
        replay = cls(chain)
        for entry in chain.entries():
            if as_of is not None and (entry.seq > as_of if isinstance(as_of, int) else entry.at > as_of):
                break
            replay.apply(entry)
        if not replay.experiment.registrations:
            raise Refused(f"{chain.id} was not yet frozen at {as_of}")
        return replay

    def apply(self, entry: Entry) -> None:
        event, experiment = entry.event, self.experiment
        if type(event) in _CHANGE_NO_CELL:
            experiment.apply(entry)
        elif type(event) is events.Reserved and event.cell and (row := self._in_force(event.cell)):
            if reason := self.held_back(row.cell):
                raise experiment.broken_by(entry, reason)
            reopens = row.ends_skips and "source" in experiment.skip_rounds
            self._apply_to_cell(entry, row, None)
            if reopens:
                self._recount(experiment.cells.every_row())
        elif isinstance(event, _OUTCOMES) and (attempt := experiment.awaited(event.attempt)):
            if attempt.cell_number and (row := self._in_force(attempt.cell.id)):
                self._apply_to_cell(entry, row, attempt)
            else:  # a gateway call, or a cell superseded while in flight
                experiment.apply(entry)
        elif isinstance(event, events.CellSkipped) and (row := self._in_force(event.cell)):
            self._skip(entry, event, row)
        elif isinstance(event, events.RetryAllowed):
            self._allow_retries(entry, event)
        else:
            if isinstance(event, events.GateJudged):
                entry = replace(entry, event=self._checked_verdict(entry, event))
            had_drops = bool(experiment.halted or experiment.dropped_passes or experiment.skip_rounds)
            experiment.apply(entry)
            self._note(event, had_drops)

    def _in_force(self, cell_id: str) -> CellRow | None:
        return row if (row := self.experiment.cells.row(cell_id)) is not None and row.in_force else None

    def _skip(self, entry: Entry, event: events.CellSkipped, row: CellRow) -> None:
        lost = self.lost_source(row.cell)
        if not (lost or self.answers_withheld) if event.cause == "source" else self.unwritten_sources(row.cell):
            raise self.experiment.broken_by(entry, "its cause does not follow from the writers' answers")
        before = self.state_of(row)
        self.experiment.apply(entry)
        self._move(self.experiment.cells.all[row.id], before)

    def _allow_retries(self, entry: Entry, event: events.RetryAllowed) -> None:
        experiment, halted = self.experiment, set(self.experiment.halted)
        before = {row.id: self.state_of(row) for row in map(self._in_force, event.cells) if row}
        experiment.apply(entry)
        for cell_id, state in before.items():
            self._move(experiment.cells.all[cell_id], state)
        if experiment.halted != halted:
            self._recount(experiment.cells.every_row())

    def _checked_verdict(self, entry: Entry, judged: events.GateJudged) -> events.GateJudged:
        """With the checks that it missed, which an event of format 1 does not number."""
        experiment = self.experiment
        stage = next((stage for stage in experiment.design.stages if stage.name == judged.stage), None)
        if stage is not None and max(judged.missed, default=0) <= len(stage.checks):
            if self.answers_withheld:
                return judged
            if (found := self.verdict(stage, judged.seat)) and judged in (found, replace(found, missed=())):
                return found
            possible = found is None or found.passed == judged.passed
            counts = self.counts.get((stage.name, judged.seat))
            if possible and counts and counts.get("unread"):
                # Format 1 counted a pattern's timeout as a miss.
                if judged.passed or judged.missed:
                    self.unchecked_verdict = self.unchecked_verdict or entry
                return judged
        raise experiment.broken_by(entry, "the verdict does not follow from the seat's answers")

    def _apply_to_cell(self, entry: Entry, row: CellRow, ended: Attempt | None) -> None:
        """`ended` is the attempt that the event ends, or None if it begins one."""
        before, cells = self.state_of(row), self.experiment.cells
        self.experiment.apply(entry)
        if ended is not None and ended.batch:  # a line may have been a copy
            ended = self.experiment.attempts[ended.number]
        try:
            self._read(row := cells.all[row.id], ended)
        except Exception as error:
            self.reading_fault = error
            raise
        cells.put(row)
        self._move(row, before)

    def _move(self, row: CellRow, before: CellState) -> None:
        counts, after = self.counts[row.cell.stage, row.cell.seat], self.state_of(row)
        counts[before] -= 1
        counts[after] = counts.get(after, 0) + 1

    def _read(self, row: CellRow, attempt: Attempt | None) -> None:
        """`attempt` is the cell's latest."""
        row.counted, row.ask_again = 0, False
        if (latest := attempt) is not None and latest.further_asks:
            attempt = counting_attempt(self.experiment, self.reader, row.cell, latest)
            row.counted = 0 if attempt is latest else attempt.number
        if attempt is None or attempt.phase is not Phase.RESPONDED:
            row.outcome, row.reading = _STATE_OF_PHASE[attempt.phase] if attempt else "in_flight", ""
            self._note_read_otherwise(row, False)
            return
        reading = self.reader.read(row.cell, attempt)
        text = _reading_text(reading)
        row.reading_amended |= text != row.reading and len(self.experiment.registrations) > 1
        row.outcome, row.reading = reading.state, text
        self._note_read_otherwise(row, self.reader.is_read_otherwise_now(row.cell, attempt, reading))
        self.has_unread |= row.outcome == "unread"
        if row.outcome == "invalid" and not reading.is_withheld:
            row.ask_again = self.experiment.has_further_ask(row, attempt)
        self._note_if_valid(row, attempt)
        if reading.reason == WITHHELD:
            self.answers_withheld = True
        elif row.cell.stage == CRITIC_STAGE and not self.experiment.wants_attempt(row.id):
            self.critiques[row.id] = reading.critique or Critique.unread(reading.reason or "")

    def _note_read_otherwise(self, row: CellRow, otherwise: bool) -> None:
        self.read_otherwise += otherwise - row.read_otherwise
        row.read_otherwise = otherwise

    def _note_if_valid(self, row: CellRow, attempt: Attempt) -> None:
        if row.outcome == "valid" and row.cell.stage != CRITIC_STAGE and self.asked_as_now(attempt):
            key = attempt.cell.seat, attempt.cell.instrument
            self.last_valid[key] = max(attempt.number, self.last_valid.get(key, 0))

    def _note(self, event: events.Event, had_drops: bool) -> None:
        match event:
            case events.Frozen() | events.Amended():
                self._register(had_drops)
            case events.GateJudged(passed=False) | events.PassDropped() | events.Settled() | events.StoppingWaived():
                self._recount(self.experiment.cells.every_row())
            case events.Disposed():
                self.dispositions[event.cell, event.finding] = event
            case events.PricesNoted():
                self.snapshots |= event.seats
                self.snapshot_times |= dict.fromkeys(event.seats, self.experiment.last_at)
            case events.MaterialsChecked():
                self.material_checks[event.name] = event.exit_code
            case events.RunStarted():
                self.stop, self.run_only = None, frozenset(event.only)
            case events.RunStopped():
                self.stop, self.set_aside = event.cause, event.set_aside

    def _register(self, had_drops: bool) -> None:
        experiment, cells = self.experiment, self.experiment.cells
        rules = self.reader.rules if len(experiment.registrations) > 1 else None
        self._take_design()
        reads_alike = self.reader.rules == rules
        asked = [(one.cells, one.requests, one.design.stages) for one in experiment.registrations[-2:]]
        if reads_alike and asked[0] == asked[1] and not had_drops:
            # Whether a critique counts also depends on the rules for sending a cell again.
            for row in takewhile(lambda row: row.cell.stage == CRITIC_STAGE, cells.rows()):
                if row.latest:
                    self._read(row, experiment.attempts[row.latest])
        else:
            self.last_valid, self.has_unread = {}, self.has_unread and reads_alike
            self._recount(self._read_again(reads_alike))

    def _read_again(self, reads_alike: bool) -> Iterator[CellRow]:
        experiment = self.experiment
        checked = {stage.name for stage in experiment.design.stages if stage.checks}
        for row in experiment.cells.every_row():
            before = _as_read(row)
            row.fixture = row.cell.stage in checked
            if not row.in_force or not row.latest:
                row.outcome, row.reading = "pending" if row.in_force else "dropped", ""
                row.counted, row.ask_again = 0, False
                self._note_read_otherwise(row, False)
            elif reads_alike and row.outcome != "dropped" and row.cell.stage != CRITIC_STAGE:
                self._note_if_valid(row, experiment.attempts[row.counted or row.latest])
            else:
                self._read(row, experiment.attempts[row.latest])
            if before != _as_read(row):
                experiment.cells.put(row)
            yield row

    def _recount(self, rows: Iterable[CellRow]) -> None:
        self.counts, self.superseded = {}, {}
        for row in rows:
            if not row.in_force:
                self.superseded[row.cell.seat] = self.superseded.get(row.cell.seat, 0) + 1
                continue
            counts, state = self.counts.setdefault((row.cell.stage, row.cell.seat), {}), self.state_of(row)
            counts[state] = counts.get(state, 0) + 1
