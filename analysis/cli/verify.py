"""`earmark verify`."""

import textwrap

import click

from analysis.bundle import verifying
from analysis.cli.common import json_option, print_json, say
from analysis.text import counted
from ledger.money import money

_WIDTH = 110


@click.command("verify")
@click.argument("bundle", type=click.Path(), metavar="DIR|FILE.zip")
@click.option("--expect", multiple=True, metavar="DIGEST", help="The chain must pass through it. May be repeated.")
@click.option("--key", type=click.Path(), metavar="PUBLIC.pem", help="The files must be signed by this Ed25519 key.")
@click.option("--authority", type=click.Path(), metavar="ROOT.pem", help="Timestamps must come from this authority.")
@click.option("--ledger", hidden=True, expose_value=False)  # every command takes it, and this one reads none
@json_option
def verify(bundle: str, expect: tuple[str, ...], key: str | None, authority: str | None, as_json: bool) -> None:
    """Check a bundle from its own files, with no network, ledger or API key.

    Exits 1, naming the first fault, if anything was altered or breaks a rule.
    """
    found = verifying.verify(bundle, expect=expect, key=key, authority=authority)
    if as_json:
        return print_json(found)
    spend = found.spend
    save = f", EXCEPT for {counted(len(found.not_reproduced), 'file')} not reproduced" if found.not_reproduced else ""
    say(f"{found.id} is verified{save}")
    for note in found.notes:
        say(note)
    say(
        f"Committed {money(spend.committed)} of the {money(spend.cap)} cap = {money(spend.billed)} billed + "
        f"{money(spend.estimated)} estimated + {money(spend.held)} held\nFreeze {found.frozen}\nHead   {found.head}"
    )
    sections = {"Checked": found.checked, "Not checked": found.unchecked, "A pass does not prove": found.not_proved}
    for title, lines in sections.items():
        say(f"\n{title}:")
        for line in lines:
            say(textwrap.fill(line, _WIDTH, initial_indent="  - ", subsequent_indent="    ", break_on_hyphens=False))
    return None
