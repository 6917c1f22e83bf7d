"""`earmark pause`, `resume`, `close` and `dispose`."""

from typing import Literal

import click

from earmark.analysis.cli.common import print_json, say, usual_options
from earmark.dispatcher import api, commands
from earmark.dispatcher.commands import Done

reason_option = click.option("--reason", default="", metavar="TEXT", help="Why. It is recorded and published.")
required_reason_option = click.option(
    "--reason", required=True, metavar="TEXT", help="Why. It is recorded and published."
)
seat_option = click.option("--seat", metavar="NAME", help="Only this seat.")


def show(done: Done, as_json: bool, *, with_digest: bool = False) -> None:
    if as_json:
        return print_json(done)
    return say(f"{done.message}\ndigest {done.digest}" if with_digest else done.message)


@click.command("pause")
@click.argument("name", metavar="ID")
@seat_option
@reason_option
@usual_options
def pause(name: str, seat: str | None, reason: str, ledger: str | None, as_json: bool) -> None:
    """Stop calling a seat, or the whole experiment. Calls in flight still finish."""
    show(api.perform(commands.Pause(name, reason, seat), ledger=ledger), as_json)


@click.command("resume")
@click.argument("name", metavar="ID")
@seat_option
@reason_option
@usual_options
def resume(name: str, seat: str | None, reason: str, ledger: str | None, as_json: bool) -> None:
    """Lift a pause.

    Without --seat it lifts the experiment's pause. If there is none, it lifts those of the seats that were paused since
    the experiment was last resumed. In a copy of a ledger, it accepts that calls may be bought again.
    """
    show(api.perform(commands.Resume(name, reason, seat), ledger=ledger), as_json)


@click.command("close")
@click.argument("name", metavar="ID")
@reason_option
@usual_options
def close(name: str, reason: str, ledger: str | None, as_json: bool) -> None:
    """End an experiment for good, and print a digest to post publicly. Late bills can still be reconciled."""
    show(api.perform(commands.Close(name, reason), ledger=ledger), as_json, with_digest=True)


@click.command("dispose")
@click.argument("name", metavar="ID")
@click.argument("finding")
@click.argument("decision", type=click.Choice(["accept", "reject"]))
@required_reason_option
@usual_options
def dispose(
    name: str, finding: str, decision: Literal["accept", "reject"], reason: str, ledger: str | None, as_json: bool
) -> None:
    """Answer a finding of the critic, such as F1. Judging starts once every blocking finding has an answer."""
    show(api.perform(commands.Dispose(name, finding, decision, reason), ledger=ledger), as_json)
