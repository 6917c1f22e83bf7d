"""The part of a report that says where each stage stopped early, and what that saved."""

from collections.abc import Iterator, Sequence

from earmark.analysis.reporting.blocks import Block, Heading, Text
from earmark.analysis.verdicts.stopping.results import Stop


def early_stops(name: str, stops: Sequence[Stop]) -> Iterator[Block]:
    if not stops:
        return
    yield Heading("Stopped early")
    for stop in stops:
        yield Text(
            f"Stage {stop.stage} stopped once it had settled {', '.join(stop.predictions)}, after "
            f"{stop.items_counted:,} of its {stop.items:,} items. So {stop.saving.describe()}."
        )
    yield Text(
        "The items went in an order that was drawn at the freeze. The dollars saved are an estimate, at the mean cost "
        "of each seat's replies. Figures also hold the replies that were on their way at the stop; verdicts and "
        f"intervals do not. Exploratory tables of these stages have no intervals. `earmark run {name} --to-end` buys "
        "the rest.",
        "note",
    )
