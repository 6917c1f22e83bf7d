"""Which cells survive an amendment. One is new only if what its judge sees, or how it is sampled, has changed."""

from collections import Counter

import msgspec

from dispatcher.registering.prompts import reply_schema
from ledger.design import Design
from ledger.experiment import Experiment
from ledger.plan import Cell, read_cells

Purpose = tuple[str, str, str, str, int]


def purpose(cell: Cell) -> Purpose:
    """What a cell is for, whatever its prompt."""
    return cell.stage, cell.condition, cell.item, cell.seat, cell.pass_


def _settings(design: Design) -> dict[tuple[str, str], bytes]:
    schemas = {"": None} | {name: reply_schema(instrument) for name, instrument in design.instruments.items()}
    return {
        (seat_name, name): msgspec.json.encode((seat.sampling, schema))
        for seat_name, seat in design.seats.items()
        for name, schema in schemas.items()
    }


def with_revisions(cells: list[Cell], design: Design, earlier: Experiment) -> list[Cell]:
    """Going back to an earlier prompt brings its cells back, so their answers are not bought again."""
    known: dict[tuple[object, ...], int] = {}
    highest: Counter[Purpose] = Counter()
    for registration in earlier.registrations:
        settings = _settings(registration.design)
        for cell in read_cells(earlier.chain, registration):
            known[*purpose(cell), cell.order, cell.prompt, settings[cell.seat, cell.instrument]] = cell.revision
            highest[purpose(cell)] = max(highest[purpose(cell)], cell.revision)
    settings = _settings(design)
    return [
        msgspec.structs.replace(
            cell,
            revision=known.get((*purpose(cell), cell.order, cell.prompt, settings[cell.seat, cell.instrument]))
            or highest[purpose(cell)] + 1,
        )
        for cell in cells
    ]
