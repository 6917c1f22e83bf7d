"""The audit: a replay from nothing that checks every rule, and the spend statement that results."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

import msgspec
from msgspec import Struct, structs

from earmark.analysis.instruments.table import schema_bytes
from earmark.analysis.state.missing import describe_failure
from earmark.analysis.state.pilots import check_pilot_counts
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.runner_changes import RunnerChange, runner_changes
from earmark.analysis.state.status import Status, status_of
from earmark.analysis.state.summary import summarise
from earmark.ledger.errors import BrokenLog, Refused
from earmark.ledger.format import events
from earmark.ledger.format.chain import Chain, Entry
from earmark.ledger.format.content import Content
from earmark.ledger.format.outline import FINGERPRINT, filled
from earmark.ledger.format.references import named_contents
from earmark.ledger.money import to_dollars
from earmark.ledger.rules.attempt import Attempt, Phase
from earmark.ledger.rules.rows import edited_cache
from earmark.ledger.store.projections import first_difference
from earmark.ledger.store.reader import StoredChain

_dollars = lru_cache(maxsize=4096)(to_dollars)
_OUTCOMES = {phase: phase.value.replace("_", " ") for phase in Phase}


class Line(Struct, frozen=True, gc=False):
    """reserved + added - released = committed."""

    attempt: int
    at: str
    cell: str
    seat: str
    stage: str
    outcome: str
    reserved: str
    added: str
    released: str
    committed: str
    basis: events.Basis
    evidence: str
    request_id: str | None


class Total(Struct, frozen=True):
    attempts: int
    billed: str
    estimated: str
    held: str
    committed: str


class Statement(Status, frozen=True, kw_only=True):
    lines: list[Line]
    by_seat: dict[str, Total]
    by_stage: dict[str, Total]
    by_day: dict[str, Total]
    overruns: list[int]  # attempts that cost more than their worst case
    runner_changes: list[RunnerChange]


class CheckedChain:
    """A chain that also looks for every content its events name, as it is read."""

    def __init__(self, chain: Chain) -> None:
        self.id = chain.id
        self._chain = chain

    def entries(self) -> Iterator[Entry]:
        for entry in self._chain.entries():
            try:
                for ref, _, seq in named_contents(self._chain, entry):
                    self._chain.content(ref, seq)
            except (BrokenLog, ValueError) as error:
                raise BrokenLog(f"event {entry.seq} ({entry.kind}) of {self.id}: {error}") from None
            yield entry

    def content(self, ref: events.Ref, seq: int | None = None) -> Content | None:
        return self._chain.content(ref, seq)


def audited(chain: Chain, as_of: int | str | None = None) -> Replay:
    """Raises BrokenLog, naming the first event that is altered or breaks a rule."""
    # A bundle checks its contents as it is read.
    replay = Replay.of(CheckedChain(chain) if isinstance(chain, StoredChain) else chain, as_of)
    if as_of is None and (unsettled := replay.experiment.unsettled):
        raise BrokenLog(f"{chain.id} ends before attempt {min(unsettled)} is settled: its last events were removed")
    _check_rendered_prompts(replay)
    if as_of is None and isinstance(chain, StoredChain):
        check_pilot_counts(chain.log, replay.experiment)
    if entry := replay.unchecked_verdict:
        raise Refused(
            f"event {entry.seq} ({entry.kind}) of {chain.id} cannot be checked here: a `pattern` ran out of time on a "
            "reply that the verdict rests on. Try again on a faster or less busy machine"
        )
    return replay


def check_summary(replay: Replay, stored: tuple[bytes, bytes] | None) -> None:
    """The cache is written with every commit, so a difference means that one of the two was edited."""
    if stored is None:
        return
    experiment, (body, head) = replay.experiment, stored
    if head != experiment.head:
        raise BrokenLog(
            f"{experiment.id} ends at event {experiment.last_seq}, which is not where its writer left it: "
            "its last events were removed or replaced"
        )
    try:
        cached = msgspec.json.decode(body, type=dict[str, object])
    except (msgspec.DecodeError, UnicodeDecodeError):
        cached = {}
    fresh = msgspec.to_builtins(summarise(replay))
    if any(cached.get(figure) != fresh[figure] for figure in ("by_basis", "by_day", "cap")):
        raise BrokenLog(f"the cached totals of {experiment.id} were edited; delete the rows of table `summaries`")


def check_rows(replay: Replay, chain: StoredChain) -> None:
    """Commands trust the stored rows while their stamp holds, so those must be what the events give."""
    if (stored := Replay.stored(chain)) is None or replay.answers.some_unread:  # a timeout depends on the machine
        return
    if place := first_difference(stored.projection(), replay.projection()):
        raise edited_cache(f"rows of {chain.id} (first {place})")


def statement_of(replay: Replay, *, live: bool, lines: bool = True) -> Statement:
    sums, listed, overruns = Sums(), [], []
    for attempt in replay.experiment.attempts.records():
        sums.add(attempt)
        if lines:
            listed.append(line_of(attempt))
        if attempt.overran:
            overruns.append(attempt.number)
    return Statement(
        **structs.asdict(status_of(summarise(replay), live=live)),
        lines=listed,
        by_seat=sums.by("seat"),
        by_stage=sums.by("stage"),
        by_day=sums.by("day"),
        overruns=overruns,
        runner_changes=runner_changes(replay.experiment),
    )


def line_of(attempt: Attempt) -> Line:
    cell = attempt.cell
    return Line(
        attempt.number,
        attempt.at,
        cell.id if cell.item else cell.stage,
        cell.seat,
        cell.stage,
        describe_failure(attempt.failure) if attempt.failure else _OUTCOMES[attempt.phase],
        _dollars(attempt.worst_case),
        _dollars(attempt.added),
        _dollars(attempt.worst_case + attempt.added - attempt.committed),
        _dollars(attempt.committed),
        attempt.basis,
        _evidence(attempt),
        attempt.request_id,
    )


def _evidence(attempt: Attempt) -> str:
    if attempt.confirmed_cost is not None:
        return "the user's decision" if attempt.resolved else "the provider's bill"
    if attempt.basis == "billed":
        return "refused before any inference" if attempt.reported_cost is None else "the cost in the reply"
    if attempt.basis == "estimated" and attempt.committed == attempt.stated_cost:
        return "the cost stated in the reply, which may not be the bill"
    if attempt.basis == "estimated" and (usage := attempt.usage) is not None:
        output = attempt.terms.tariff.output_tokens(usage, attempt.finish, attempt.max_tokens)
        return f"{usage.prompt:,} tokens in and {output:,} out, at the price bounds"
    return "nothing is known"


class Sums:
    """Totals by seat, stage and day, from one pass over the attempts."""

    def __init__(self) -> None:
        self._groups: defaultdict[tuple[str, str, str], dict[str, int]] = defaultdict(_zeros)

    def add(self, attempt: Attempt) -> None:
        sums = self._groups[attempt.cell.seat, attempt.cell.stage, attempt.day]
        sums["attempts"] += 1
        sums[attempt.basis] += attempt.committed
        sums["committed"] += attempt.committed

    def by(self, field: Literal["seat", "stage", "day"]) -> dict[str, Total]:
        position, merged = ("seat", "stage", "day").index(field), defaultdict[str, Counter[str]](Counter)
        for key, sums in self._groups.items():
            merged[key[position]].update(sums)
        return {
            name: Total(sums.pop("attempts"), *map(to_dollars, sums.values())) for name, sums in sorted(merged.items())
        }


def _zeros() -> dict[str, int]:
    return dict.fromkeys(Total.__struct_fields__, 0)


class _Message(Struct):
    role: str
    content: str


def _check_rendered_prompts(replay: Replay) -> None:
    """Against what was frozen, with no template run. Of one that a bundle leaves out, the rules check only the size."""
    experiment = replay.experiment
    designs = (registration.design for registration in experiment.registrations)
    if not any(design.generates(stage) for design in designs for stage in design.stages):
        return
    for attempt in experiment.attempts.records():
        if attempt.cell.sources and (problem := _prompt_problem(replay, attempt)):
            raise BrokenLog(f"event {attempt.first_seq} (reserved) of {experiment.id} breaks a rule: {problem}")


def _prompt_problem(replay: Replay, attempt: Attempt) -> str | None:
    experiment, cell = replay.experiment, attempt.cell
    if (logged := experiment.chain.content(cell.prompt, attempt.first_seq)) is None:
        return None
    if not (sent := _messages(logged)):
        return "its prompt is not a list of messages"
    instrument = experiment.registration_of(attempt).design.instruments[cell.instrument]
    size = sum(len(one.content.encode()) for one in sent) + schema_bytes(instrument)
    if size > cell.prompt_bytes:
        return f"its prompt has {size:,} bytes, and it reserved for {cell.prompt_bytes:,}"
    frozen = experiment.chain.content(experiment.cells.all[cell.id].cell.prompt)
    texts = [text for one in cell.sources if (text := replay.answers.text_of(experiment.latest[one])) is not None]
    if frozen is None or len(texts) < len(cell.sources):
        return None
    outline = _messages(frozen)
    if outline and outline[-1].role == FINGERPRINT:
        return None
    if sent != [_Message(one.role, filled(one.content, texts)) for one in outline]:
        return "its prompt is not the frozen outline with the writers' texts in their places"
    return None


def _messages(content: Content) -> list[_Message]:
    try:
        return msgspec.json.decode(content.data, type=list[_Message])
    except ValueError:
        return []
