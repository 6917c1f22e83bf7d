"""A rehearsal from start to end. The design stays as written; only where its requests go is changed."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from earmark.analysis.notebook import html_lines
from earmark.analysis.state.replay import Replay
from earmark.dispatcher import commands
from earmark.dispatcher.api import follow, freezing, is_design
from earmark.dispatcher.commands import Done, RunResult
from earmark.dispatcher.registration.prepare import require_stages
from earmark.dispatcher.rehearsal import scratch_ledger
from earmark.dispatcher.rehearsal.judges import SeededJudges
from earmark.dispatcher.rehearsal.marketplace import RehearsalMarketplace, placeholder_keys
from earmark.dispatcher.rehearsal.task import Faults, Judge
from earmark.dispatcher.session import Session, connect
from earmark.dispatcher.watchers import InNotebook, Watcher
from earmark.ledger.design import Design
from earmark.ledger.design.load import MAX_TEXT_BYTES, GivenDesign, path_of
from earmark.ledger.errors import Refused
from earmark.ledger.money import to_dollars
from earmark.ledger.rules.source import addressed, read_source
from earmark.ledger.store.reader import LedgerPath, Log, ledger_path, rehearsal_path
from earmark.ledger.store.writer import LogWriter


@dataclass(frozen=True)
class Rehearsed:
    result: RunResult
    ledger: Path  # the rehearsal's own; give it as `ledger` to read the scores
    bill: str  # the simulated marketplace's own account, in dollars
    notes: list[str]  # where the real run would differ

    def _repr_html_(self) -> str:
        return self.result._repr_html_() + html_lines([*self.notes, f"The rehearsal's ledger is {self.ledger}."])


@dataclass(frozen=True)
class Rehearsal:
    """A design that is frozen in a ledger of its own, with the marketplace open."""

    id: str
    ledger: Path
    market: RehearsalMarketplace
    session: Session
    notes: list[str]

    def perform(self, command: commands.Command[commands.Answer]) -> commands.Answer:
        if isinstance(command, commands.Amend):
            self.market.stand_in_for(command.submission.design)
        answer = self.session.perform(command)
        if isinstance(command, commands.Amend):
            _seed_judges(self)
        return answer

    def run(self, watcher: Watcher | None = None, command: commands.Command[Done] | None = None) -> RunResult:
        """`command` is another way to start, such as a `Retry`."""
        self.perform(command or commands.Start(self.id))
        return follow(self.session, self.id, watcher or InNotebook(self.ledger))

    def rehearsed(self, result: RunResult) -> Rehearsed:
        return Rehearsed(result, self.ledger, to_dollars(self.market.bill), self.notes)


def rehearse(
    design_or_id: GivenDesign,
    *,
    items: object = None,
    ledger: LedgerPath = None,
    judges: Mapping[str, Judge] | None = None,
    faults: Faults | None = None,
    seed: int = 0,
    pilot: int | None = None,
    watcher: Watcher | None = None,
) -> Rehearsed:
    """Run a design from its start on the simulated marketplace, with no key, in a fresh ledger beside `ledger`.

    `judges` replace the seeded judge of the seats that they name, and `faults` says which calls go wrong.
    With `pilot`, it is a pilot of that many items that is rehearsed.
    """
    with open_rehearsal(
        design_or_id, items=items, ledger=ledger, judges=judges, faults=faults, seed=seed, pilot=pilot
    ) as rehearsal:
        return rehearsal.rehearsed(rehearsal.run(watcher))


@contextmanager
def open_rehearsal(
    design_or_id: GivenDesign,
    *,
    items: object = None,
    ledger: LedgerPath = None,
    scratch: Path | None = None,
    judges: Mapping[str, Judge] | None = None,
    faults: Faults | None = None,
    seed: int = 0,
    pilot: int | None = None,
) -> Iterator[Rehearsal]:
    """With `scratch`, the rehearsal is kept in that file and takes nothing from any other ledger."""
    real = ledger_path(ledger)
    freeze = freezing(design_or_id, items=items, pilot=pilot) if is_design(design_or_id, items) else None
    if freeze is None and pilot is not None:
        raise Refused(f"a pilot needs the design's file, and {design_or_id} is not one")
    is_read = freeze is None or (scratch is None and real.is_file() and real.stat().st_size > 0)
    with Log(real) if is_read else nullcontext() as log:
        if freeze is not None:
            design, in_force = freeze.submission.design, None
        else:
            in_force = Replay.of(log.chain(str(design_or_id)))  # type: ignore[union-attr]
            design = addressed(in_force.experiment)
        require_stages(design)
        if unknown := set(judges or ()) - set(design.seats):
            raise Refused(f"{design.id} has no seat {min(unknown)!r} (it has: {', '.join(design.seats)})")
        path = scratch or rehearsal_path(real, design.id)
        before = [] if freeze is None else _designs_to_reuse(path_of(design_or_id), design, log)
        freezes = [*before, freeze] if freeze else []
        notes = _make_ledger(path, log, [one.submission.design for one in freezes] or [design], in_force)

    keys = placeholder_keys(design, *(one.submission.design for one in before))
    # Only a fault can leave a call to be looked up, and an itemised bill keeps every prompt in memory.
    market = RehearsalMarketplace(seed, itemised=bool(faults or judges))
    with market, connect(path, keys, market.reroute) as session:
        rehearsal = Rehearsal(design.id, path, market, session, notes)
        rehearsal = replace(rehearsal, id=_freeze_in_turn(freezes, rehearsal))
        del freeze, freezes, before, in_force  # they hold every item
        _seed_judges(rehearsal)
        market.reset()
        market.set_judges(judges or {}, faults)
        yield rehearsal


def _freeze_in_turn(freezes: list[commands.Freeze], rehearsal: Rehearsal) -> str:
    """Those that the rehearsed design reuses are run as well. Gives the id to run: a pilot has its own."""
    name = rehearsal.id
    for freeze in freezes:
        design = freeze.submission.design
        rehearsal.market.stand_in_for(design)
        name = rehearsal.session.perform(freeze).id
        if design.id != rehearsal.id:
            _seed_judges(reused := replace(rehearsal, id=design.id))
            reused.run()
    return name


def _designs_to_reuse(file: Path, design: Design, real: Log | None) -> list[commands.Freeze]:
    """Where the experiment to reuse has not been run, its design may lie beside this one. Earliest first."""
    found: list[commands.Freeze] = []
    seen = {design.id}
    while (reuse := design.reuse) is not None and not (real and real.has(reuse.experiment)):
        beside = (other for other in sorted(file.parent.glob("*.toml")) if _id_in(other) == reuse.experiment)
        if reuse.experiment in seen or (other := next(beside, None)) is None:
            raise Refused(
                f"{file}: reuse: the ledger has no experiment {reuse.experiment!r}, and no design in this folder can "
                "stand in for it. Name the ledger that holds it with --ledger"
            )
        found.insert(0, freezing(other))
        design = found[0].submission.design
        seen.add(design.id)
    return found


def _id_in(file: Path) -> object:
    with suppress(OSError, ValueError, RecursionError):
        if file.stat().st_size <= MAX_TEXT_BYTES:
            return tomllib.loads(file.read_text(encoding="utf-8-sig")).get("id")
    return None


def _make_ledger(path: Path, real: Log | None, designs: list[Design], in_force: Replay | None) -> list[str]:
    """Make the rehearsal's ledger for these designs, the user's last. Returns where a real run would differ."""
    reused = [designs[0].reuse.experiment] if designs[0].reuse and in_force is None else []
    scratch_ledger.clear(path)
    with LogWriter(path) as scratch:
        lacking = scratch_ledger.copy_budgets(real, scratch, designs, [designs[-1].id, *reused])
        if real is not None and reused:
            scratch_ledger.copy_experiment(real.chain(reused[0]), scratch)
        if in_force is not None:
            scratch_ledger.copy_design_in_force(in_force, scratch)
        if scratch.has_staged:
            scratch.commit()
    notes = [f"{one.id} has not been run, so it was rehearsed first; a real run needs it" for one in designs[:-1]]
    notes += [f"a real run needs `earmark budget set {name} AMOUNT` first" for name in lacking]
    design = designs[-1]
    marketplaces = {name for name, provider in design.providers.items() if provider.kind in ("openrouter", "surplus")}
    if unpriced := [name for name, seat in design.seats.items() if not seat.price and seat.provider in marketplaces]:
        notes.append(f"the price of {', '.join(unpriced)} is made up; `earmark plan` looks up the real one")
    return notes


def _seed_judges(rehearsal: Rehearsal) -> None:
    market = rehearsal.market
    with Log(rehearsal.ledger) as log:
        replay = Replay.of(log.chain(rehearsal.id))
        market.stand_in_for(addressed(replay.experiment))
        market.seeded_judges = SeededJudges(
            replay.reader, read_source(replay.experiment).design, market.seed, market.written
        )
