"""The pilots that came before a freeze, as its report lists them."""

from collections.abc import Iterator

from earmark.analysis.reporting.blocks import Block, Heading, Text, grid
from earmark.analysis.state.status import Status
from earmark.ledger.money import money


def pilots_section(status: Status) -> Iterator[Block]:
    if not status.pilots:
        return
    yield Heading("Pilots")
    yield Text(
        "Answers to these items, and to any fixtures, could be seen before the design was frozen. "
        "None of those answers is in the results. What they cost counts against the cap."
    )
    rows = ((one.id, money(one.committed), ", ".join(one.items)) for one in status.pilots)
    yield grid(("Pilot", "Committed", "Items seen"), rows)
