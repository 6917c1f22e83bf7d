"""`earmark demo`."""

import shlex
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path

import click
from msgspec import structs

from earmark import analysis
from earmark.analysis.cli.common import json_option, print_json, say
from earmark.analysis.cli.status import spend_text
from earmark.analysis.text import counted
from earmark.dispatcher import commands
from earmark.dispatcher.demo import studies
from earmark.dispatcher.rehearsal import Rehearsal
from earmark.ledger.errors import BrokenLog
from earmark.ledger.money import money, to_dollars


@click.command("demo")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the report. Default: earmark-demo, here or beside --ledger.",
)
@click.option("--ledger", type=click.Path(dir_okay=False, path_type=Path), help="Default: ledger.sqlite in --out.")
@json_option
def demo(out: Path | None, ledger: Path | None, as_json: bool) -> None:
    """Run a whole study on the simulated marketplace, with no key and no network.

    It has a ledger of its own, which it replaces each time. It refuses any ledger that holds real work.
    """
    out = out or (ledger.expanduser().parent if ledger else Path()) / "earmark-demo"
    ledger = (ledger or out / "ledger.sqlite").expanduser()
    tell: Callable[[str], None] = (lambda text: None) if as_json else say
    with studies.open_first(ledger) as rehearsal:
        _run_study(rehearsal, tell)
        name, bill = rehearsal.id, to_dollars(rehearsal.market.bill)

    spend, status = analysis.audit(name, ledger=ledger).spend, analysis.status(name, ledger=ledger)
    if Decimal(spend.committed) != Decimal(bill):
        raise BrokenLog(f"the ledger says {money(spend.committed)}, and the marketplace billed {money(bill)}")
    tell(f"\n5. Audit. Replaying {status.events:,} events from nothing gives {money(spend.committed)}.")
    tell(f"   The marketplace keeps its own bill, with none of the ledger's code. It says {money(bill)}.")

    analysis.report(name, out, ledger=ledger)
    page = out / "report.html"
    tell("\n6. Report. The verdicts on what was registered, from simulated judges:")
    for verdict in analysis.analyse(name, ledger=ledger).verdicts:
        close = " (the interval spans the bar)" * bool(verdict.spans_bar)
        tripped = f" (seat {', '.join(verdict.tripped_by)})" if verdict.tripped_by else ""
        tell(f"   {verdict.kind:<10} {verdict.verdict:<6} {verdict.text}{tripped}{close}")
    stop = studies.run_second(out / "early-stop")
    tell(f"\n7. Stop early. A second simulated study asks whether a judge is right on most of {stop.items} sums.")
    tell(f"   That was settled after {stop.items_counted} of them, in an order drawn at the freeze, so")
    tell(f"   {stop.saving.describe()}.")
    pointed = f"--ledger {shlex.quote(str(ledger))}"
    tell(f"\nNext:\n  open {page}")
    tell(f"  open {out / 'early-stop' / 'report.html'}")
    tell(f"  `earmark audit {name} {pointed}` prints the spend statement")
    tell("  `earmark init` starts a design of your own")
    if as_json:
        more = {"ledger": str(ledger), "report": str(page), "simulated_bill": bill, "early_stop": stop}
        print_json(structs.asdict(status) | more)


def _run_study(rehearsal: Rehearsal, tell: Callable[[str], None]) -> None:
    name, frozen = rehearsal.id, analysis.status(rehearsal.id, ledger=rehearsal.ledger)
    tell(f"{frozen.title} A study on a simulated marketplace; nothing is spent.")
    tell(f"\n1. Freeze. {len(frozen.seats)} judges, {frozen.cells.total} cells, a cap of {money(frozen.spend.cap)}.")
    tell(f"   The prompts, their order and the predictions are now fixed: digest {frozen.head[:16]}...")

    result = rehearsal.run()
    tell(f"\n2. Run. Each call's worst case is set aside first. {result.status.cells.valid} cells have a valid answer.")
    tell("   One call was rate limited and one was cut off; the design lets both be sent again.")
    for group in result.missing:
        tell(f"   {counted(len(group.cells), 'call')} to seat {group.seat} failed: {group.reason}.")
    held = money(result.status.spend.held)
    tell(f"   That may have been billed, so it is not resent, and its whole {held} stays held.")

    status = rehearsal.run(command=commands.Retry(name, "the provider timed out")).status
    tell(f"\n3. Retry, as an explicit decision. {status.cells.valid} of {status.cells.total} cells are valid.")
    tell("   " + spend_text(status).replace("\n", "\n   "))

    matched = rehearsal.perform(commands.Reconcile(name))
    rehearsal.perform(commands.Close(name, "every cell has an answer"))
    tell(f"\n4. Reconcile. The provider's bill has a row for {counted(matched.matched, 'call')}.")
    for one in matched.differing:
        tell(f"   The failed call was billed after all: {money(one.bill)} of its {money(one.before)} hold.")
