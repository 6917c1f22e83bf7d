"""`earmark export`."""

import shlex
from typing import Any

import click

from earmark.analysis.bundle.export import export as export_bundle
from earmark.analysis.bundle.files import WITHHOLDS
from earmark.analysis.cli.common import print_json, say, usual_options_and_rehearsal
from earmark.analysis.text import counted


@click.command("export")
@click.argument("source", metavar="ID")
@click.option(
    "--out", required=True, type=click.Path(), metavar="DIR|FILE.zip", help="A new or empty folder, or a .zip."
)
@click.option(
    "--withhold",
    multiple=True,
    metavar="WHAT",
    help=f"Leave out {', '.join(WITHHOLDS)}, and the texts that may quote it. May be repeated.",
)
@click.option(
    "--all-answers",
    is_flag=True,
    help="Publish every answer, though it may quote the materials, prompts or protocol that are withheld.",
)
@click.option("--sqlite", is_flag=True, help="Add the projections as a database, for Datasette.")
@click.option("--sign", type=click.Path(), metavar="KEY.pem", help="Sign the files with this Ed25519 private key.")
@usual_options_and_rehearsal
def export(source: str, out: str, as_json: bool, **options: Any) -> None:
    """Write the log, design, materials, answers, scores, spend and report as a bundle that anyone can verify.

    Raw responses, keys, account data and other experiments are never included.
    """
    written = export_bundle(source, out, **options)
    if as_json:
        return print_json(written)
    signed = ", signed" if written.signer else ""
    say(f"{written.id} is exported to {out}: {counted(written.events, 'event')}, {len(written.files)} files{signed}")
    for note in written.notes:
        say(note)
    return say(f"digest {written.head}\n`earmark verify {shlex.quote(out)}` checks it")
