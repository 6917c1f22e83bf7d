"""`earmark run` and `retry`."""

from functools import partial

import click
from msgspec import structs

from earmark.analysis.cli.common import json_option, ledger_option
from earmark.dispatcher import api, commands
from earmark.dispatcher.cli.decisions import reason_option, seat_option, show
from earmark.dispatcher.cli.following import FreezeNotice, finish, watch


@click.command("run")
@click.argument("target", metavar="DESIGN|ID", type=click.Path(readable=False))
@click.option("--simulate", is_flag=True, help="Rehearse for free on the simulated marketplace, in a separate ledger.")
@click.option("--detach", is_flag=True, help="Leave the run to `earmark serve`, and return at once.")
@ledger_option
@json_option
def run(target: str, simulate: bool, detach: bool, ledger: str | None, as_json: bool) -> None:
    """Freeze a design if it is new, then run or resume it. Nothing that may have been billed is sent again.

    Ctrl-C stops new calls and waits for those in flight. Exits 3 if any cell is left without a valid answer.
    """
    if detach:
        if simulate:
            raise click.UsageError("a rehearsal never goes through the daemon, so it takes no --detach")
        started = api.detach(target, ledger=ledger, watcher=FreezeNotice())
        following = f"{started.id} is running in the daemon; `earmark status {started.id}` shows how it goes"
        return show(structs.replace(started, message=following), as_json)
    if simulate:
        from earmark.dispatcher.cli.rehearse import rehearse_and_finish

        return rehearse_and_finish(target, ledger, as_json)
    return finish(watch(lambda watcher: api.run(target, ledger=ledger, watcher=watcher), ledger), as_json)


@click.command("retry")
@click.argument("name", metavar="ID")
@click.option("--in-doubt", is_flag=True, help="Also resend calls in doubt, which may already have been billed.")
@seat_option
@click.option("--cell", "cells", multiple=True, metavar="CELL", help="Only this cell. May be repeated.")
@click.option("--no-run", is_flag=True, help="Record the decision, and leave the sending to the next run.")
@reason_option
@ledger_option
@json_option
def retry(
    name: str,
    in_doubt: bool,
    seat: str | None,
    cells: tuple[str, ...],
    no_run: bool,
    reason: str,
    ledger: str | None,
    as_json: bool,
) -> None:
    """Send failed cells again, each under a new reservation, and carry on the run.

    With --seat or --cell, the run sends nothing for any other. A reply is bought again only if it was cut off and an
    amendment has since raised `max_tokens`.
    """
    if no_run:
        command = commands.Retry(name, reason, in_doubt, seat, cells, start=False)
        return show(api.perform(command, ledger=ledger), as_json)
    retrying = partial(api.retry, name, reason=reason, in_doubt=in_doubt, seat=seat, cells=cells, ledger=ledger)
    return finish(watch(lambda watcher: retrying(watcher=watcher), ledger), as_json)
