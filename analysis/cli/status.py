"""`earmark status`."""

from decimal import Decimal

import click
from msgspec import structs

from earmark.analysis.cli.common import print_json, say, table, usual_options_and_rehearsal
from earmark.analysis.state.damage import every_summary
from earmark.analysis.state.status import Cells, Status, is_live, read_status, status_of
from earmark.analysis.text import counted
from earmark.ledger.errors import BrokenLog
from earmark.ledger.format.events import PARSER
from earmark.ledger.money import money, places_needed
from earmark.ledger.store.reader import Log


@click.command("status")
@click.argument("name", metavar="[ID]", required=False)
@click.option("--missing", is_flag=True, help="Also list every cell without a valid answer, and why.")
@usual_options_and_rehearsal
def status(name: str | None, missing: bool, ledger: str | None, as_json: bool) -> None:
    """Show where an experiment stands, or list them all."""
    with Log(ledger) as log:
        if name is None:
            return _show_all([status_of(one, live=is_live(log, one)) for one in every_summary(log)], as_json)
        found = read_status(log, name)
        if not missing:
            return print_json(found) if as_json else say(status_text(found))
        from earmark.analysis.state.missing import missing_cells
        from earmark.analysis.state.replay import Replay

        groups = missing_cells(Replay.open(log.chain(name)))
    if as_json:
        return print_json(structs.asdict(found) | {"missing": groups})
    rows = [(cell, group.state, group.reason) for group in groups for cell in group.cells]
    return say(f"{status_text(found)}\n\n{table(('Cell', 'State', 'Why'), rows) if rows else 'No cell is missing.'}")


def _show_all(every: list[Status], as_json: bool) -> None:
    if as_json:
        print_json(every)
    else:
        say(_overview(every))
    if damage := [one.damage for one in every if one.damage]:
        raise BrokenLog("\n".join(damage))


def _overview(every: list[Status]) -> str:
    places = places_needed(one.spend.committed for one in every)
    rows = [
        (
            one.id + _labels(one),
            one.state,
            _calls(one) or f"{one.cells.valid:,}/{one.cells.total:,}",
            money(one.spend.committed, places),
            money(one.spend.cap),
            one.last_at,
        )
        for one in every
    ]
    return table(("Experiment", "State", "Valid", "Committed", "Cap", "Last event"), rows, "<<>>>")


def _calls(found: Status) -> str:
    """A gateway has these in place of cells."""
    return counted(found.attempts, "call") if (found.attempts or found.refused) and not found.cells.total else ""


def refusals_text(refused: dict[str, int]) -> str:
    codes = ", ".join(f"{count:,} {code}" for code, count in sorted(refused.items()))
    return f"The gateway refused {counted(sum(refused.values()), 'call')}: {codes}"


def heading(found: Status) -> str:
    title = f" ({found.title})" if found.title else ""
    return f"{found.id}{title}{_labels(found)}: {found.state}{', SIMULATED' if found.simulated else ''}"


def _labels(found: Status) -> str:
    return f" [{'; '.join(found.labels)}]" if found.labels else ""


def spend_text(found: Status) -> str:
    spend = found.spend
    return (
        f"Committed {money(spend.committed)} of the {money(spend.cap)} cap, leaving {money(spend.remaining)}\n"
        f"  = {money(spend.billed)} billed + {money(spend.estimated)} estimated + {money(spend.held)} held"
    ) + f"\nPilots have committed another {money(spend.pilots)} under the same cap" * bool(Decimal(spend.pilots))


def status_text(found: Status) -> str:
    states = [state for state in Cells.__struct_fields__ if state in ("total", "valid") or getattr(found.cells, state)]
    if calls := _calls(found):
        states = []
    seats = [(name, seat.cells, seat.committed) for name, seat in found.seats.items()]
    if len(seats) != 1:
        seats.append(("all", found.cells, found.spend.committed))
    places = places_needed(amount for _, _, amount in seats)
    rows = [(name, *(f"{getattr(cells, s):,}" for s in states), money(amount, places)) for name, cells, amount in seats]
    header = ("Seat", *("Cells" if s == "total" else s.replace("_", " ").capitalize() for s in states), "Committed")
    notes = [f"Seat {name} is paused: {seat.paused}" for name, seat in found.seats.items() if seat.paused]
    notes += [f"Seat {name} was halted by a gate" for name, seat in found.seats.items() if seat.halted]
    if found.refused:
        notes.append(refusals_text(found.refused))
    notes += [
        f"Batch {one.number} of seat {one.seat} is {one.state}: {counted(one.waiting, 'line')} waiting since "
        f"{one.opened_at}{f', as {one.provider_id}' if one.provider_id else ''}"
        for one in found.batches
    ]
    if found.copy:
        notes.append(f"Nothing is sent until `earmark resume {found.id}`: {found.copy}")
    if found.open_findings:
        notes.append(f"Waiting for a disposition: {counted(found.open_findings, 'blocking finding')} of the critic")
    if found.read_otherwise:
        notes.append(
            f"The current parser would read {found.read_otherwise:,} of its replies otherwise. To move to it for free, "
            f"put `parser = {PARSER}` at the top of the design and `earmark amend DESIGN --reason TEXT`"
        )
    notes += [f"Earlier pilot {one.describe()}" for one in found.pilots]
    if found.amendments and not found.pilot_of:
        notes.append(f"Amended: {counted(found.amendments, 'time')}")
    title = f"{heading(found)}, {calls}" if calls else heading(found)
    parts = (title, table(header, rows, "<" + ">" * (len(header) - 1)), spend_text(found), "\n".join(notes))
    return "\n\n".join(filter(None, parts))
