"""A rehearsal's own ledger: made afresh each time, with what the rehearsal needs of the real one."""

from collections.abc import Iterable
from contextlib import closing
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from earmark.analysis.state.damage import summary_or_bound
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.shared_limits import SharedSpend
from earmark.analysis.state.summary import read_budgets
from earmark.dispatcher.clock import Clock
from earmark.ledger.design import Design
from earmark.ledger.errors import EarmarkError, Refused
from earmark.ledger.format import events
from earmark.ledger.format.cells import required
from earmark.ledger.format.chain import Chain, Entry, timestamp
from earmark.ledger.format.content import Pack
from earmark.ledger.format.references import named_contents, registration_contents
from earmark.ledger.money import to_nanos
from earmark.ledger.store.lock import take_writer_lock
from earmark.ledger.store.reader import Log, StorageBoundary
from earmark.ledger.store.writer import LogWriter

_COPIED = "for a rehearsal"
_CONTENTS_A_PACK = 16


def clear(path: Path) -> None:
    """Remove an earlier rehearsal's ledger, and refuse to remove anything else."""
    if not path.exists():
        return
    with StorageBoundary(path):
        lock = take_writer_lock(path)
        try:
            if not _is_rehearsal(path):
                raise Refused(f"{path} is not the ledger of a rehearsal, so it is left alone; move it, or name another")
            for suffix in ("-wal", "-shm", ""):
                Path(f"{path}{suffix}").unlink(missing_ok=True)
        finally:
            lock.release()


def _is_rehearsal(path: Path) -> bool:
    if path.stat().st_size == 0:
        return True
    try:
        with Log(path) as log:
            for name in log.experiments():
                with closing(log.entries(name)) as entries:  # type: ignore[type-var]
                    if not getattr(next(entries).event, "simulated", False):
                        return False
            return all(getattr(entry.event, "reason", "") == _COPIED for entry in log.entries(events.LEDGER_STREAM))
    except EarmarkError:
        return False


def copy_budgets(real: Log | None, scratch: LogWriter, designs: list[Design], apart: Iterable[str]) -> list[str]:
    """Each limit is copied less what other work has drawn from it. Returns the budgets that had to be made up.

    `apart` are the experiments whose spend the rehearsal's ledger will count for itself.
    """
    now, others = timestamp(Clock().now()), set(real.experiments() if real else ()) - set(apart)
    shared = SharedSpend(read_budgets(real) if real else {}, [summary_or_bound(real, name) for name in others if real])
    limits = shared.every_limit(now[:10])
    amounts = {name: max(0, one.amount - one.committed) for name, one in limits.items()}
    lacking = sorted({name for design in designs for name in design.budget.join} - set(amounts))
    enough = sum(to_nanos(design.budget.cap) for design in designs)
    for name, amount in (amounts | dict.fromkeys(lacking, enough)).items():
        scratch.append(events.LEDGER_STREAM, events.BudgetSet(name, amount, _COPIED), now)
    return lacking


def copy_experiment(chain: Chain, scratch: LogWriter) -> None:
    """Marked as simulated, so that nobody can carry the copy on for real and pay twice."""
    stored: set[events.Ref] = set()
    for entry in chain.entries():
        if isinstance(event := entry.event, events.Frozen | events.Amended):
            _copy_contents(chain, event.registration, scratch, stored)
            scratch.append(chain.id, replace(event, simulated=True) if entry.number == 1 else event, entry.at)
        elif not isinstance(event, events.Timestamped):
            _copy_event(chain, entry, scratch)


def copy_design_in_force(replay: Replay, scratch: LogWriter) -> None:
    """As if it had just been frozen, with the results of its material checks."""
    experiment = replay.experiment
    _copy_contents(experiment.chain, experiment.registration, scratch, set())
    frozen = events.Frozen(events.FORMAT, experiment.registration, simulated=True)
    scratch.append(experiment.id, frozen, experiment.history[0].at)
    for entry in experiment.history:
        if isinstance(entry.event, events.MaterialsChecked):
            _copy_event(experiment.chain, entry, scratch)


def _copy_event(chain: Chain, entry: Entry, scratch: LogWriter) -> None:
    contents = [required(chain, ref, seq) for ref, _, seq in named_contents(chain, entry)]
    scratch.append(chain.id, entry.event, entry.at, contents)


def _copy_contents(
    chain: Chain, registration: events.Registration, scratch: LogWriter, stored: set[events.Ref]
) -> None:
    refs = dict.fromkeys(ref for ref, _, _ in registration_contents(chain, registration) if ref not in stored)
    stored.update(refs)
    contents = (required(chain, ref) for ref in refs)
    packs = map(Pack.of, iter(lambda: list(islice(contents, _CONTENTS_A_PACK)), []))
    list(scratch.store(packs))
