"""`earmark freeze` and `amend`."""

from collections.abc import Iterator

import click

from earmark.analysis.cli.common import print_json, say, table, usual_options
from earmark.analysis.text import clipped, counted
from earmark.dispatcher import api
from earmark.dispatcher.cli.decisions import required_reason_option, show
from earmark.dispatcher.commands import Amendment
from earmark.ledger.money import money

_VALUE_WIDTH = 50


@click.command("freeze")
@click.argument("design", type=click.Path(dir_okay=False))
@click.option("--timestamp", "authority", metavar="URL", help="Have this RFC 3161 authority timestamp the digest.")
@usual_options
def freeze(design: str, authority: str | None, ledger: str | None, as_json: bool) -> None:
    """Register a design, its items, prompts, cell order and price bounds, and print a digest to post publicly."""
    if authority is None:
        return show(api.freeze(design, ledger=ledger), as_json, with_digest=True)
    from earmark.dispatcher.cli.timestamp import freeze_and_timestamp

    return show(freeze_and_timestamp(design, authority, ledger), as_json, with_digest=True)


@click.command("amend")
@click.argument("design", type=click.Path(dir_okay=False))
@required_reason_option
@click.option("--reprice", is_flag=True, help="Take fresh bounds from the catalogue, for seats that give no price.")
@click.option("--dry-run", is_flag=True, help="Show the difference without recording it.")
@usual_options
def amend(design: str, reason: str, reprice: bool, dry_run: bool, ledger: str | None, as_json: bool) -> None:
    """Record how an edited design differs from the one in force, and what had been seen by then."""
    amendment = api.amend(design, reason=reason, reprice=reprice, dry_run=dry_run, ledger=ledger)
    return print_json(amendment) if as_json else say("\n".join(_lines(amendment)))


def _lines(amendment: Amendment) -> Iterator[str]:
    verb = "is amended" if amendment.recorded else "would be amended (nothing is recorded)"
    yield f"{amendment.id} {verb}: {', '.join(amendment.kinds)}\n"
    rows = [(one.kind, one.place, _short(one.before), _short(one.after)) for one in amendment.changes]
    yield table(("Kind", "Place", "Before", "After"), rows) + "\n"
    for place, lines in amendment.text_changes.items():
        yield "\n  ".join([f"{place}:", *lines]) + "\n"
    yield f"Seen by now: {amendment.seen.describe()}"
    yield f"What judges see: {'changed' if amendment.judge_visible else 'unchanged'}"
    if amendment.adaptive_seats:
        yield f"Marked adaptive: {', '.join(amendment.adaptive_seats)}"
    if amendment.new_cells:
        yield f"New: {counted(amendment.new_cells, 'cell')}, at a worst case of {money(amendment.new_cells_worst_case)}"
    if amendment.superseded_cells:
        yield f"Superseded, and kept apart: {counted(amendment.superseded_cells, 'cell')}"
    if amendment.committed != amendment.committed_before:
        yield f"Committed rises from {money(amendment.committed_before)} to {money(amendment.committed)}"
    if amendment.reread:
        yield f"Read differently, at no cost: {counted(len(amendment.reread), 'cell')}"
        for one in amendment.reread:
            yield f"  {one.cell}: {'valid' if one.was_valid else 'invalid'} -> {'valid' if one.is_valid else 'invalid'}"
    if amendment.recorded:
        yield f"digest {amendment.digest}"


def _short(value: str | None) -> str:
    return "(text)" if value is None else clipped(value, _VALUE_WIDTH)
