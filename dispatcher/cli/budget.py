"""`earmark budget`."""

from datetime import UTC, datetime

import click

from earmark.analysis.cli.common import print_json, say, table, usual_options
from earmark.analysis.state.damage import every_summary
from earmark.analysis.state.shared_limits import SharedSpend
from earmark.analysis.state.summary import read_budgets
from earmark.ledger.money import money, to_dollars
from earmark.ledger.store.reader import Log


@click.command("budget")
@click.argument("action", type=click.Choice(["show", "set", "remove"]), default="show", metavar="[set|remove]")
@click.argument("name", required=False)
@click.argument("amount", required=False)
@click.option("--reason", default="", metavar="TEXT", help="Why. It is recorded.")
@usual_options
def budget(action: str, name: str | None, amount: str | None, reason: str, ledger: str | None, as_json: bool) -> None:
    """Show or set the limits that span experiments.

    \b
    earmark budget                  each limit and what is left of it
    earmark budget set day 5.00     the cap on one UTC day, over the whole ledger
    earmark budget set thesis 40    a budget for designs with join = ["thesis"]
    earmark budget remove day
    """
    if action == "show":
        return _show(ledger, as_json)
    if name is None or (amount is None) == (action == "set"):
        raise click.UsageError("write `budget set NAME AMOUNT` or `budget remove NAME`")
    from earmark.dispatcher import api, commands
    from earmark.dispatcher.cli.decisions import show

    return show(api.perform(commands.SetBudget(name, amount, reason), ledger=ledger), as_json)


def _show(ledger: str | None, as_json: bool) -> None:
    with Log(ledger) as log:
        shared = SharedSpend(read_budgets(log), every_summary(log))
    limits = shared.every_limit(datetime.now(UTC).date().isoformat())
    rows = {
        name: {
            "amount": to_dollars(limit.amount),
            "committed": to_dollars(limit.committed),
            "remaining": to_dollars(limit.amount - limit.committed),
        }
        for name, limit in limits.items()
    }
    if as_json:
        return print_json(rows)
    if not rows:
        return say("This ledger has no shared limit. `earmark budget set day AMOUNT` caps each UTC day.")
    lines = [(name, *map(money, amounts.values())) for name, amounts in rows.items()]
    return say(table(("Budget", "Amount", "Committed", "Remaining"), lines, "<>>>"))
