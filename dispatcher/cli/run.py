"""`earmark run`, `retry` and `collect`: following a run, the signals that stop it, and what is printed at its end."""

import re
import shlex
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click
from msgspec import structs

from earmark.analysis.cli.common import print_json, say, usual_options
from earmark.analysis.cli.status import status_text
from earmark.analysis.state.missing import closing_steps
from earmark.analysis.state.pilot_findings import PilotFindings, shortened
from earmark.analysis.state.status import status_of
from earmark.analysis.state.summary import read_summary
from earmark.analysis.text import counted
from earmark.dispatcher import api, commands
from earmark.dispatcher.cli.decisions import reason_option, seat_option, show
from earmark.dispatcher.commands import Done, RunResult
from earmark.dispatcher.daemon.hangup import discard_closed_output, hangup_signals
from earmark.dispatcher.session import find_daemon
from earmark.dispatcher.watchers import Watcher
from earmark.ledger.money import money
from earmark.ledger.store.lock import has_writer
from earmark.ledger.store.reader import LedgerPath, Log, ledger_path

if TYPE_CHECKING:
    from earmark.dispatcher.cli.progress import Bars

EXIT_MISSING_CELLS = 3

_CELLS_SHOWN = 4
_REPLIES_SHOWN = 12
_REPLY_CHARACTERS = 500
_READING_COMMAND = re.compile(r"`(earmark (?:status|scores|log|report) [^`]*)`")
_STOPPING = "Waiting for the calls in flight. Ctrl-C again stops waiting; without a daemon, that leaves them in doubt."
_LEFT_IN_DOUBT = "Stopped at once. Any call in flight is in doubt and keeps its hold; `earmark status` shows them."
_LEFT_TO_DAEMON = "Stopped. The daemon sends no more calls, and records those in flight as they end."


@click.command("run")
@click.argument("target", metavar="DESIGN|ID", type=click.Path(readable=False))
@click.option("--pilot", type=click.IntRange(min=1), metavar="N", help="Make paid calls on N items, with no freeze.")
@click.option("--simulate", is_flag=True, help="Rehearse for free on the simulated marketplace, in a separate ledger.")
@click.option("--detach", is_flag=True, help="Leave the run to `earmark serve`, and return at once.")
@click.option("--no-wait", is_flag=True, help="Exit once only batches are left to wait for. Run again to collect them.")
@click.option("--to-end", is_flag=True, help="Buy every cell, even of a stage that is settled.")
@usual_options
def run(
    target: str,
    pilot: int | None,
    simulate: bool,
    detach: bool,
    no_wait: bool,
    to_end: bool,
    ledger: str | None,
    as_json: bool,
) -> None:
    """Freeze a design if it is new, then run or resume it. Nothing that may have been billed is sent again.

    Ctrl-C stops new calls and waits for those in flight. Exits 3 if any cell is left without a valid answer.
    """
    if to_end and simulate:
        raise click.UsageError("a rehearsal shows where the design would stop, so it takes no --to-end")
    if detach:
        if simulate:
            raise click.UsageError("a rehearsal never goes through the daemon, so it takes no --detach")
        started = api.detach(target, pilot=pilot, to_end=to_end, ledger=ledger, watcher=_FreezeNotice())
        following = f"{started.id} is running in the daemon; `earmark status {started.id}` shows how it goes"
        return show(structs.replace(started, message=following), as_json)
    if simulate:
        return _rehearse(target, pilot, ledger, as_json)
    result = _watch(
        lambda watcher: api.run(target, pilot=pilot, wait=not no_wait, to_end=to_end, ledger=ledger, watcher=watcher),
        ledger,
    )
    return _finish(result, _lines(result), as_json)


@click.command("retry")
@click.argument("name", metavar="ID")
@click.option("--in-doubt", is_flag=True, help="Also resend calls in doubt, which may already have been billed.")
@seat_option
@click.option("--cell", "cells", multiple=True, metavar="CELL", help="Only this cell. May be repeated.")
@click.option("--no-run", is_flag=True, help="Record the decision, and leave the sending to the next run.")
@reason_option
@usual_options
def retry(name: str, no_run: bool, ledger: str | None, as_json: bool, **options: Any) -> None:
    """Send failed cells again, each under a new reservation, and carry on the run.

    With --seat or --cell, the run sends nothing for any other. A reply is bought again only if it was cut off and an
    amendment has since raised `max_tokens`.
    """
    if no_run:
        return show(api.perform(commands.Retry(name, start=False, **options), ledger=ledger), as_json)
    result = _watch(lambda watcher: api.retry(name, ledger=ledger, watcher=watcher, **options), ledger)
    return _finish(result, _lines(result), as_json)


@click.command("collect")
@click.argument("name", metavar="ID")
@click.option("--no-wait", is_flag=True, help="Look at each batch once, and leave those that are still running.")
@click.option("--cancel", is_flag=True, help="Cancel the batches first. What they have answered is still billed.")
@click.option("--abandon", is_flag=True, help="Give up on batches that cannot be found or read. Their lines stay held.")
@reason_option
@usual_options
def collect(name: str, no_wait: bool, as_json: bool, **options: Any) -> None:
    """Wait for the open batches and record their replies. It buys nothing, so it works while paused."""
    found = api.collect(name, wait=not no_wait, **options)
    return print_json(found) if as_json else say(status_text(found))


def _rehearse(target: str, pilot: int | None, ledger: str | None, as_json: bool) -> None:
    from earmark.dispatcher.rehearsal import open_rehearsal

    with open_rehearsal(target, ledger=ledger, pilot=pilot) as rehearsal:
        rehearsed = rehearsal.rehearsed(_watch(rehearsal.run, rehearsal.ledger))
    # Nothing carries a rehearsal on, so of the usual next steps only those that read it apply.
    steps = [f"`earmark scores {rehearsal.id}` prints the simulated scores"]
    steps += [step for step in rehearsed.result.next_steps if _READING_COMMAND.match(step)]
    result, path = structs.replace(rehearsed.result, next_steps=steps), str(rehearsed.ledger)
    where = f"--ledger {shlex.quote(path)}" if ledger else "--rehearsal"
    lines = [
        _READING_COMMAND.sub(lambda command: f"`{command[1]} {where}`", "\n".join(_lines(result))),
        f"\nThis was a rehearsal: the scores are made up, and so is the bill of {money(rehearsed.bill)}.",
        "It proves nothing about real replies: a real model may be cut off at `max_tokens`, or answer in another form.",
        "It is kept in a ledger of its own, which the next rehearsal of this design replaces.",
        *(f"Note: {note}." for note in rehearsed.notes),
    ]
    _finish(result, lines, as_json, ledger=path, simulated_bill=rehearsed.bill, rehearsal_notes=rehearsed.notes)


def _finish(result: RunResult, lines: Iterable[str], as_json: bool, **more_json: object) -> None:
    if as_json:
        fields = structs.asdict(result)
        print_json(structs.asdict(fields.pop("status")) | fields | more_json)
    else:
        say("\n".join(lines))
    if not result.complete:
        sys.exit(EXIT_MISSING_CELLS)


def _replies(pilot: PilotFindings) -> Iterator[str]:
    for one in pilot.replies[:_REPLIES_SHOWN]:
        yield one.cell
        yield from (f"  | {line}" for line in shortened(one.reply.strip(), _REPLY_CHARACTERS).split("\n"))
        yield f"  read as {one.reading}\n"
    if pilot.answered > _REPLIES_SHOWN:
        yield f"Those are {_REPLIES_SHOWN} of {pilot.answered:,} replies.\n"


def _lines(result: RunResult) -> Iterator[str]:
    if result.pilot:
        yield from _replies(result.pilot)
    yield status_text(result.status)
    if result.pilot:
        yield "\n" + "\n".join(result.pilot.lines())
    if result.note:
        yield f"\nStopped: {result.note}."
    if result.overruns:
        yield f"\nCost more than their worst case: attempts {', '.join(map(str, result.overruns))}"
    if result.missing:
        yield f"\nWithout a valid answer: {counted(sum(len(group.cells) for group in result.missing), 'cell')}"
    for group in result.missing:
        yield f"  {group.seat}, {len(group.cells):,} {group.state.replace('_', ' ')}: {group.reason}"
        more = f" and {len(group.cells) - _CELLS_SHOWN:,} more" if len(group.cells) > _CELLS_SHOWN else ""
        yield f"      {' '.join(group.cells[:_CELLS_SHOWN])}{more}"
    for seat, said in result.provider_messages.items():
        if any(group.seat == seat and group.state == "failed" for group in result.missing):
            yield f"  The last error of {seat}: {said}"
    steps = list(result.next_steps)
    if any(len(group.cells) > _CELLS_SHOWN for group in result.missing):
        steps.append(f"`earmark status {result.status.id} --missing` lists every missing cell")
    yield "\nNext:"
    yield from (f"  {step}" for step in closing_steps(result.status, steps, complete=result.complete))


class _FreezeNotice(Watcher):
    def frozen(self, done: Done) -> None:
        say(f"{done.message}\ndigest {done.digest}", err=True)


class _Terminal(_FreezeNotice):
    def __init__(self, ledger: LedgerPath) -> None:
        self._ledger = ledger
        self._bars: Bars | None = None
        self._note = ""
        self._stopping = False

    def tick(self, name: str, waiting: str) -> None:
        with suppress(OSError):  # a terminal that has closed must not cost the calls in flight
            self._show(name, _STOPPING if self._stopping else waiting)

    def _show(self, name: str, note: str) -> None:
        if sys.stderr.isatty():
            from earmark.dispatcher.cli.progress import Bars

            self._bars = self._bars or Bars()
            with Log(self._ledger) as log:
                self._bars.show(status_of(read_summary(log, name), live=True), note)
        elif note and note != self._note:
            say(note, err=True)
        self._note = note

    def interrupted(self) -> None:
        self._stopping = True

    def close(self) -> None:
        if self._bars is not None:
            with suppress(OSError):
                self._bars.close()


class _StopSignals:
    """Raises KeyboardInterrupt at the first signal, to stop sending, and at a second Ctrl-C or SIGTERM, to give up.

    A hang-up never counts as the second: a closing terminal may send two, and a logout sends SIGTERM with it.
    """

    def __init__(self) -> None:
        self.hung_up = False
        self._requests = 0

    def interrupt(self, *_: object) -> None:
        self._requests += 1
        if self._requests > 1 or not self.hung_up:
            raise KeyboardInterrupt

    def hang_up(self, *_: object) -> None:
        stopping, self.hung_up = self.hung_up or self._requests, True
        if not stopping:
            raise KeyboardInterrupt


def _watch(start: Callable[[Watcher], RunResult], ledger: LedgerPath) -> RunResult:
    """SIGTERM and a closed terminal are taken as a Ctrl-C, so that they also let the calls in flight finish."""
    signals = _StopSignals()
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signals.interrupt)
    if not has_writer(ledger_path(ledger)):  # else the run is a daemon's, and goes on without its terminal
        for hangup in hangup_signals():
            signal.signal(hangup, signals.hang_up)
    terminal = _Terminal(ledger)
    try:
        return start(terminal)
    except KeyboardInterrupt:
        terminal.close()
        with suppress(OSError):
            say(_LEFT_TO_DAEMON if find_daemon(ledger) else _LEFT_IN_DOUBT, err=True)
        sys.exit(EXIT_MISSING_CELLS)
    finally:
        terminal.close()
        if signals.hung_up:
            discard_closed_output()
