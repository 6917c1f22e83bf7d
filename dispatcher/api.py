"""The same job from Python. Each function is one command of the CLI, and blocks until it is done."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from earmark.analysis.notebook import Rows
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.status import Status, read_status
from earmark.dispatcher import commands
from earmark.dispatcher.commands import Amendment, Done, GatewayAccess, Reconciliation, RunResult
from earmark.dispatcher.daemon.address import DEFAULT_PORT, HOST
from earmark.dispatcher.engine.gateway.keys import key_hash, new_key
from earmark.dispatcher.providers import read_bill
from earmark.dispatcher.registration.material_checks import checked
from earmark.dispatcher.registration.plan import Plan, make_plan
from earmark.dispatcher.registration.receipt import ReceiptFile
from earmark.dispatcher.session import Session, connect, find_daemon
from earmark.dispatcher.watchers import InNotebook, Watcher
from earmark.ledger.design.base import NAME_PATTERN
from earmark.ledger.design.load import GivenDesign, path_of, read_design
from earmark.ledger.errors import Refused
from earmark.ledger.store.reader import LedgerPath, Log
from earmark.ledger.tables.layout import Layout

FilePath = str | os.PathLike[str]


def sheet(name: str, out: FilePath | None = None, *, stage: str | None = None, ledger: LedgerPath = None) -> Rows:
    """The blind sample for human raters, as rows. With `out`, it is also written to that .csv or .html file."""
    from earmark.dispatcher.sheets.files import make_sheet, sheet_rows  # slow to import

    with Log(ledger) as log:
        return Rows(sheet_rows(make_sheet(Replay.open(log.chain(name)), stage, None if out is None else Path(out))))


def import_ratings(
    name: str, file: FilePath, *, source: str, judge: str | None = None, ledger: LedgerPath = None
) -> Done:
    """Add a filled sheet, or a table of ratings with the usual columns. `judge` is who made all of them."""
    from earmark.dispatcher.sheets.filled import read_ratings_for  # slow to import

    layout = Layout(fixed={"judge": judge} if judge else {})
    with Log(ledger) as log:
        rows, _ = read_ratings_for(Replay.open(log.chain(name)), Path(file), source, layout)
    return perform(commands.Import(name, source, rows), ledger=ledger)


def perform(command: commands.Command[commands.Answer], *, ledger: LedgerPath = None) -> commands.Answer:
    """Carry out any command of `earmark.dispatcher.commands`, such as `Pause` or `SetBudget`."""
    with connect(ledger) as session:
        return session.perform(command)


def plan(
    design: GivenDesign,
    *,
    items: object = None,
    size_from: str | None = None,
    gap: float | None = None,
    ledger: LedgerPath = None,
) -> Plan:
    """What the design would send and cost. It spends nothing and writes nothing.

    Its predictions are sized from the experiment `size_from`, or else the latest pilot, for `gap` or the one seen.
    """
    return make_plan(design, ledger, items, size_from, gap)


def freeze(design: GivenDesign, *, items: object = None, ledger: LedgerPath = None) -> Done:
    """Register the design. The answer's `digest` is the one to post publicly."""
    return _submit(freezing(design, items=items), design, ledger)


def run(
    design_or_id: GivenDesign,
    *,
    items: object = None,
    pilot: int | None = None,
    wait: bool = True,
    to_end: bool = False,
    ledger: LedgerPath = None,
    watcher: Watcher | None = None,
) -> RunResult:
    """Freeze the design if it is new, then run or resume it. With `pilot`, try it on that many items, with no freeze.

    KeyboardInterrupt stops new calls and waits for those in flight. A second one leaves them in doubt, and is raised.
    Without `wait` it returns once only batches are left to wait for, and a later run collects them.
    With `to_end` no stage stops early, and one that has stopped buys the rest of its cells.
    """
    command = starting(design_or_id, items, pilot)
    with _submitted(command, design_or_id, ledger, watcher, follows=True) as (session, done):
        del command  # it holds every item, and a run may last for days
        if to_end:
            session.perform(commands.Start(done.id, to_end=True))
        return follow(session, done.id, watcher or InNotebook(ledger), wait=wait)


def collect(
    name: str,
    *,
    wait: bool = True,
    cancel: bool = False,
    abandon: bool = False,
    reason: str = "",
    ledger: LedgerPath = None,
) -> Status:
    """Record the replies of the open batches as they end, and buy nothing. Without `wait`, look at each once."""
    with connect(ledger) as session:
        session.perform(commands.Collect(name, cancel, abandon, reason))
        while (progress := session.perform(commands.Follow(name, 0.2, batches=True))).waiting:
            if progress.only_batches and not wait:
                break
    with Log(ledger) as log:
        return read_status(log, name)


def detach(
    design_or_id: GivenDesign,
    *,
    items: object = None,
    pilot: int | None = None,
    to_end: bool = False,
    ledger: LedgerPath = None,
    watcher: Watcher | None = None,
) -> Done:
    """Start a run in the ledger's daemon, and return at once."""
    if find_daemon(ledger) is None:
        raise Refused("a detached run needs the daemon; start `earmark serve` on this ledger first")
    done = _submit(starting(design_or_id, items, pilot), design_or_id, ledger, watcher)
    return perform(commands.Start(done.id, to_end=True), ledger=ledger) if to_end else done


def open_gateway(design: GivenDesign, *, revoke: bool = False, ledger: LedgerPath = None) -> GatewayAccess:
    """Freeze a design without stages, and issue a key that can spend its budget through the daemon."""
    command, key = opening_gateway(design, revoke=revoke)
    done = _submit(command, design, ledger)
    daemon = find_daemon(ledger)
    url = daemon.url if daemon else f"http://{HOST}:{DEFAULT_PORT}"
    return GatewayAccess(done.id, done.message, done.digest, f"{url}/v1", key, daemon is not None)


def retry(
    name: str,
    *,
    reason: str = "",
    in_doubt: bool = False,
    seat: str | None = None,
    cells: tuple[str, ...] = (),
    ledger: LedgerPath = None,
    watcher: Watcher | None = None,
) -> RunResult:
    """Send failed cells again, each under a new reservation, and carry on the run."""
    with connect(ledger) as session:
        session.perform(commands.Retry(name, reason, in_doubt, seat, cells))
        return follow(session, name, watcher or InNotebook(ledger))


def amend(
    design: GivenDesign,
    *,
    items: object = None,
    reason: str,
    reprice: bool = False,
    dry_run: bool = False,
    ledger: LedgerPath = None,
) -> Amendment:
    """Record how the design differs from the one in force. `reprice` takes fresh bounds from the catalogue."""
    freeze = freezing(design, items=items)
    return perform(commands.Amend(freeze.submission, reason, freeze.checks, reprice, dry_run), ledger=ledger)


def reconcile(
    name: str,
    bill: FilePath | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    only_unbilled: bool = False,
    dry_run: bool = False,
    trust: str = "",
    ledger: LedgerPath = None,
) -> Reconciliation:
    """Match attempts to a saved bill, or without one ask the provider.

    A file that contradicts the replies is refused, unless `trust` says why it is right.
    """
    if columns and bill is None:
        raise Refused("columns can be named only in a saved bill; give its file")
    rows = None if bill is None else read_bill(Path(bill), columns)
    return perform(commands.Reconcile(name, rows, only_unbilled, dry_run, trust), ledger=ledger)


def freezing(
    design: GivenDesign, *, items: object = None, start: bool = False, pilot: int | None = None
) -> commands.Freeze:
    return commands.Freeze(*checked(read_design(design, items), path_of(design)), start, pilot)


def opening_gateway(design: GivenDesign, *, revoke: bool) -> tuple[commands.OpenGateway, str]:
    """The command, and the new key whose hash it holds."""
    freeze, key = freezing(design), new_key()
    return commands.OpenGateway(freeze.submission, key_hash(key.encode()), freeze.checks, revoke), key


def _submit(
    command: commands.Command[Done], design: GivenDesign, ledger: LedgerPath, watcher: Watcher | None = None
) -> Done:
    with _submitted(command, design, ledger, watcher) as (_, done):
        return done


@contextmanager
def _submitted(
    command: commands.Command[Done],
    design: GivenDesign,
    ledger: LedgerPath,
    watcher: Watcher | None,
    *,
    follows: bool = False,
) -> Iterator[tuple[Session, Done]]:
    """A command that brings a design is checked against that design's receipt, which is then kept up to date."""
    with connect(ledger) as session:
        if isinstance(command, commands.Start) or (name := command.experiment) is None:
            yield session, session.perform(command)
            return
        receipt = ReceiptFile(path_of(design), name)
        is_new = not receipt.require_ledger(ledger)
        done = session.perform(command)
        del command
        if done.id != name:
            receipt = ReceiptFile(path_of(design), name, pilot=done.id)
        try:
            receipt.write(ledger)
            if is_new and watcher is not None:
                watcher.frozen(done)
        except KeyboardInterrupt:  # calls are leaving already
            session.perform(commands.Interrupt(done.id))
            if not follows:
                raise
            (watcher or Watcher()).interrupted()
        try:
            yield session, done
        finally:
            receipt.write(ledger)


def is_design(design_or_id: GivenDesign, items: object = None) -> bool:
    if items is not None or not isinstance(design_or_id, str | os.PathLike):
        return True
    text = os.fspath(design_or_id)
    return text.lower().endswith(".toml") or not re.match(NAME_PATTERN, text) or Path(text).is_file()


def starting(design_or_id: GivenDesign, items: object = None, pilot: int | None = None) -> commands.Command[Done]:
    if is_design(design_or_id, items):
        return freezing(design_or_id, items=items, start=True, pilot=pilot)
    if pilot is not None:
        raise Refused(f"a pilot comes before the freeze, so it needs a design's file, and {design_or_id} is none")
    return commands.Start(str(design_or_id))


def follow(session: Session, name: str, watcher: Watcher, *, wait: bool = True) -> RunResult:
    try:
        return _until_over(session, name, watcher, wait=wait)
    except KeyboardInterrupt:
        session.perform(commands.Interrupt(name))
        watcher.interrupted()
        return _until_over(session, name, watcher)


def _until_over(session: Session, name: str, watcher: Watcher, *, wait: bool = True) -> RunResult:
    while (progress := session.perform(commands.Follow(name, seconds=0.2))).result is None:
        watcher.tick(name, progress.waiting)
        if progress.only_batches and not wait:
            session.perform(commands.Interrupt(name, for_batches=True))
    watcher.ended(progress.result)
    return progress.result
