"""`earmark plan`."""

from collections.abc import Iterator

import click

from earmark.analysis.cli.common import print_json, say, table, usual_options
from earmark.analysis.text import counted
from earmark.dispatcher.registration.plan import Plan, make_plan
from earmark.dispatcher.registration.sizing import HEADER
from earmark.ledger.design import Price
from earmark.ledger.money import money, places_needed

_PROMPT_CHARACTERS = 900
_COVERS = {True: "yes", False: "no: the run may stop early"}


@click.command("plan")
@click.argument("design", type=click.Path(dir_okay=False))
@click.option("--full", is_flag=True, help="Show the sample prompts whole.")
@click.option("--from", "size_from", metavar="ID", help="Size the predictions from this, not from the latest pilot.")
@click.option("--gap", type=float, help="Size them for this distance from the bar, not for the one seen.")
@usual_options
def plan(design: str, full: bool, size_from: str | None, gap: float | None, ledger: str | None, as_json: bool) -> None:
    """Show what a design would send, where, and the most it could cost. It spends and writes nothing."""
    planned = make_plan(design, ledger, None, size_from, gap)
    return print_json(planned) if as_json else say("\n".join([*_prompts(planned, full), *_lines(planned)]))


def _prompts(planned: Plan, full: bool) -> Iterator[str]:
    for name, messages in planned.prompts.items():
        for message in messages:
            yield f"The first {message.role} prompt of {name}:"
            text, half = message.content, _PROMPT_CHARACTERS // 2
            if not full and len(text) > _PROMPT_CHARACTERS:
                text = f"{text[:half]}\n[... {len(text) - 2 * half:,} characters; see --full ...]\n{text[-half:]}"
            yield "\n".join(f"  | {line}" for line in text.split("\n")) + "\n"


def _lines(planned: Plan) -> Iterator[str]:
    stages = ", ".join(f"{name} {count:,}" for name, count in planned.stages.items())
    yield f"{planned.id}: {counted(planned.cells, 'cell')} ({stages})"
    if planned.frozen:
        yield f"It is frozen, with {counted(planned.to_send, 'cell')} still to send."
    yield from (f"Earlier pilot {one.describe()}" for one in planned.pilots)
    if planned.departures:
        yield f"It differs from the frozen design in {', '.join(planned.departures)}, so it needs `earmark amend`."
    if planned.elsewhere:
        yield f"A run here would be refused: {planned.elsewhere}"
    for name, count in planned.answered_before.items():
        yield f"Bought before: {name}, in this ledger, already holds answers to {count:,} of the same requests."
    places = places_needed(seat.worst_case for seat in planned.seats.values())
    rows = [
        (name, seat.model, f"{seat.cells:,}", money(seat.worst_case, places), _price(seat.price), seat.price_source)
        for name, seat in planned.seats.items()
    ]
    yield "\n" + table(("Seat", "Model", "Cells", "Worst case", "In / out, a million", "Price from"), rows, "<<>>")
    for name, seat in planned.seats.items():
        if seat.earlier_price is not None:
            yield f"Drift: {name} was {_price(seat.earlier_price)} at the last snapshot, and is {_price(seat.price)}."
        if (listed := seat.catalogue_price) and (written := seat.price) and listed != written:
            low = seat.is_underpriced
            risk = " That is too low to bound its calls: raise `price`, or remove it to use the catalogue's." * low
            yield f"Drift: the catalogue lists {name} at {_price(listed)}, and the design says {_price(written)}.{risk}"
    yield f"\nWorst case: {money(planned.worst_case)}"
    if planned.expected is not None:
        yield f"Expected:   {planned.describe_expected()}"
    for name, one in planned.batch_savings.items():
        saves = "Batches save" if one.used else "`batch = true` would save"
        yield (
            f"{saves} up to {money(one.saving)} on seat {name}: a worst case of {money(one.in_batches)} in place of "
            f"{money(one.ordinary)}, with replies within a day"
        )
    limits = [
        (one.limit, money(one.amount), money(one.remaining), _COVERS[one.covers_worst_case]) for one in planned.headroom
    ]
    yield "\n" + table(("Limit", "Amount", "Headroom", "Covers the worst case"), limits, "<>>") + "\n"
    if sizing := planned.sizing:
        yield f"{sizing.heading()}:\n"
        if sized := list(sizing.rows()):
            yield table(HEADER, sized, "<<><>>>>>") + "\n"
        yield "\n".join(sizing.notes()) + "\n"
    for name, to in planned.providers.items():
        key = f"the key in {to.key_variable}{'' if to.key_is_set else ' (not set)'}" if to.key_variable else "no key"
        yield f"Provider {name} ({to.kind}): {key} goes to {to.host}"


def _price(price: Price | None) -> str:
    if price is None:
        return ""
    fee = f" + {money(f'{price.request:f}')} a call" if price.request else ""
    return f"{money(f'{price.input.normalize():f}')} / {money(f'{price.output.normalize():f}')}{fee}"
