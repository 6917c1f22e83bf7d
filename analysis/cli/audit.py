"""`earmark audit`."""

from functools import cache, partial
from operator import attrgetter

import click

from earmark.analysis import api
from earmark.analysis.cli.common import as_of_option, print_json, say, table, usual_options_and_rehearsal
from earmark.analysis.cli.status import heading, spend_text
from earmark.analysis.state.audit import Statement, Total
from earmark.analysis.state.status import CellsWithoutAnswers
from earmark.ledger.errors import BrokenLog, DamagedFile
from earmark.ledger.money import money, places_needed


@click.command("audit")
@click.argument("source", metavar="ID|BUNDLE", type=click.Path(readable=False))
@as_of_option
@click.option("--totals", is_flag=True, help="Leave out the line for each attempt.")
@usual_options_and_rehearsal
def audit(source: str, as_of: str | None, totals: bool, ledger: str | None, as_json: bool) -> None:
    """Replay the log from nothing, check every hash and rule, and print the spend statement.

    Exits 1, naming the first bad event, if anything was altered.
    """
    try:
        statement = api.audit(source, ledger=ledger, as_of=as_of, lines=not totals)
    except DamagedFile as error:  # to an audit, that is a finding
        raise BrokenLog(str(error)) from None
    if as_json:
        return print_json(statement)
    groupings = {"Seat": statement.by_seat, "Stage": statement.by_stage, "UTC day": statement.by_day}
    amounts = {amount for line in statement.lines for amount in (line.reserved, line.committed)}
    amounts.update(amount for groups in groupings.values() for one in groups.values() for amount in _amounts(one))
    places = places_needed(amounts)
    say(f"Spend statement of {heading(statement)}\nAs of {statement.last_at}, in US dollars\n")
    if isinstance(cells := statement.cells, CellsWithoutAnswers):
        say(f"{cells.withheld:,} of {cells.total:,} cells have an answer that is withheld, and may be valid or not\n")
    if statement.lines:
        say(_lines(statement, places) + "\n")
    for title, groups in groupings.items():
        if groups:
            say(_totals(title, groups, places) + "\n")
    say(f"{spend_text(statement)}\nPeak committed: {money(statement.spend.peak)}")
    for change in statement.runner_changes:
        say(change.describe())
    if statement.overruns:
        say(f"Cost more than their worst case: attempts {', '.join(map(str, statement.overruns))}")
    return say(f"\nAll {statement.events:,} events match their hashes and follow the rules. Head: {statement.head}")


def _lines(statement: Statement, places: int) -> str:
    amounts = ["reserved", "added", "released", "committed"]
    if all(line.added == "0" for line in statement.lines):
        amounts.remove("added")
    amounts_of, padded = attrgetter(*amounts), cache(partial(money, places=places))
    rows = (
        (
            line.attempt,
            line.at[:19],
            line.cell,
            *map(padded, amounts_of(line)),
            line.basis,
            f"{line.outcome}; {line.evidence}",
        )
        for line in statement.lines
    )
    header = ("#", "Reserved at", "Cell", *map(str.capitalize, amounts), "Basis", "Outcome; evidence")
    return table(header, rows, "><<" + ">" * len(amounts))


def _amounts(total: Total) -> tuple[str, ...]:
    return total.billed, total.estimated, total.held, total.committed


def _totals(title: str, groups: dict[str, Total], places: int) -> str:
    rows = [(name, f"{one.attempts:,}", *(money(x, places) for x in _amounts(one))) for name, one in groups.items()]
    return table((title, "Attempts", "Billed", "Estimated", "Held", "Committed"), rows, "<>>>>>")
