"""What a design says of its writers: how long a text may be, who may judge it, and what contradicts either."""

from collections.abc import Iterator

from earmark.ledger.design.model import Design
from earmark.ledger.design.seats import Seat
from earmark.ledger.design.stages import Stage

BYTES_A_TOKEN = 8  # English takes about four


def text_bounds(design: Design) -> dict[tuple[str, str], int]:
    """By stage and writer, the bytes that later prompts leave for each of its texts."""
    return {
        (stage.name, seat): design.instruments[name].max_bytes
        or BYTES_A_TOKEN * (design.length_retry_tokens(seat) or design.seats[seat].max_tokens)
        for stage in design.stages
        if design.generates(stage)
        for name in design.instruments_of(stage).values()
        for seat in design.seats_of(stage)
    }


def families(seat: Seat) -> set[str]:
    """Empty if the seat does not say. A marketplace writes a model as vendor/name."""
    vendor, slash, _ = seat.model.partition("/")
    return {name.casefold() for name in (seat.family, slash and vendor) if name}


def generation_problems(design: Design, stage: Stage) -> Iterator[str]:
    roles = {name: design.seats[name].role for name in design.seats_of(stage) if name in design.seats}
    if not design.generates(stage):
        yield from (f"seat {name} is a writer, and judges nothing" for name in roles if roles[name] == "writer")
        return
    if stage.imported or stage.kind != "judging":
        yield "a generation gives texts and no scores, so it cannot be imported, a gate or a control"
    if stage.passes > 1 or len(design.instruments_of(stage)) > 1:
        yield "each item has one text from each writer, so a generation has one pass and one condition; add writers"
    if not design.seats_of(stage):
        yield 'it has no writer: give a seat role = "writer"'
    yield from (f'seat {name} answers it, so it needs role = "writer"' for name in roles if roles[name] != "writer")


def family_problems(design: Design) -> Iterator[tuple[str, str]]:
    if not design.blinding.bar_own_family:
        return
    if not any(map(design.generates, design.stages)):
        yield "blinding.bar_own_family", "no stage is a generation; for the items' own texts, give `author_field`"
    for name, seat in design.seats.items():
        if seat.role in ("judge", "writer") and not families(seat):
            yield f"seats.{name}", "`blinding.bar_own_family` is set, so say which `family` this model belongs to"
