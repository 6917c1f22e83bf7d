"""`earmark verify`."""

import textwrap
from typing import Any

import click

from earmark.analysis.bundle.verify import verify as verify_bundle
from earmark.analysis.cli.common import json_option, print_json, say, table
from earmark.analysis.text import counted
from earmark.ledger.money import money

_WIDTH = 110


@click.command("verify")
@click.argument("bundle", type=click.Path(), metavar="DIR|FILE.zip")
@click.option("--expect", multiple=True, metavar="DIGEST", help="The chain must pass through it. May be repeated.")
@click.option("--key", type=click.Path(), metavar="PUBLIC.pem", help="The files must be signed by this Ed25519 key.")
@click.option("--authority", type=click.Path(), metavar="ROOT.pem", help="Timestamps must come from this authority.")
@click.option("--report", type=click.Path(), metavar="DIR", help="Write a fresh report here, if the bundle passes.")
@click.option("--ledger", hidden=True, expose_value=False)  # every command takes it, and this one reads none
@json_option
def verify(bundle: str, report: str | None, as_json: bool, **options: Any) -> None:
    """Check a bundle from its own files, with no network, ledger or API key.

    Exits 1, naming the first fault, if anything was altered or breaks a rule.
    """
    found = verify_bundle(bundle, report=report, **options)
    if as_json:
        return print_json(found)
    spend = found.spend
    line = f"{found.id} is verified"
    if found.scores_on_trust:
        line += f", with {counted(found.scores_on_trust, 'score')} taken on trust"
    if found.not_reproduced:
        line += ". Its presentation was NOT checked: it names another release"
    say(line)
    for note in found.notes:
        say(note)
    say(
        f"Committed {money(spend.committed)} of the {money(spend.cap)} cap = {money(spend.billed)} billed + "
        f"{money(spend.estimated)} estimated + {money(spend.held)} held\nFreeze {found.frozen}\nHead   {found.head}"
    )
    if found.verdicts:
        rows = [(one.name, one.verdict or "", one.as_frozen or "") for one in found.verdicts]
        say(f"\n{table(('Rule', 'Verdict', 'As frozen'), rows)}")
    if report is not None:
        say(f"\nA fresh report is in {report}")
    sections = {"Checked": found.checked, "Not checked": found.unchecked, "A pass does not prove": found.not_proved}
    for title, lines in sections.items():
        say(f"\n{title}:")
        for line in lines:
            say(textwrap.fill(line, _WIDTH, initial_indent="  - ", subsequent_indent="    ", break_on_hyphens=False))
    return None
