"""`earmark collect`."""

import click

from earmark.analysis.cli.common import json_option, ledger_option, print_json, say
from earmark.analysis.cli.status import status_text
from earmark.dispatcher import api
from earmark.dispatcher.cli.decisions import reason_option


@click.command("collect")
@click.argument("name", metavar="ID")
@click.option("--no-wait", is_flag=True, help="Look at each batch once, and leave those that are still running.")
@click.option("--cancel", is_flag=True, help="Cancel the batches first. What they have answered is still billed.")
@click.option("--abandon", is_flag=True, help="Give up on batches that cannot be found or read. Their lines stay held.")
@reason_option
@ledger_option
@json_option
def collect(
    name: str, no_wait: bool, cancel: bool, abandon: bool, reason: str, ledger: str | None, as_json: bool
) -> None:
    """Wait for the open batches and record their replies. It buys nothing, so it works while paused."""
    found = api.collect(name, wait=not no_wait, cancel=cancel, abandon=abandon, reason=reason, ledger=ledger)
    return print_json(found) if as_json else say(status_text(found))
