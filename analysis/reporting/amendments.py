"""What an amendment did to the wording, and the replies that it replaced."""

from collections.abc import Iterator
from difflib import unified_diff
from itertools import islice

import msgspec

from earmark.analysis.reporting.blocks import Block, Folded, Heading, TableCell, Text, Verbatim, grid
from earmark.analysis.reporting.replies import Replies, shortened
from earmark.ledger.format.chain import Chain
from earmark.ledger.format.events import Registration

_MAX_LINES_COMPARED = 2000  # comparing takes quadratic time
_REPLY_CHARACTERS = 240


def _wording(chain: Chain, registration: Registration) -> dict[str, str]:
    """By place. What a bundle withholds is absent."""
    wording, protocol = chain.content(registration.wording), chain.content(registration.protocol)
    texts = msgspec.json.decode(wording.data, type=dict[str, str]) if wording else {}
    return texts | ({"protocol": protocol.text} if protocol else {})


def wording_changes(chain: Chain, before: Registration, after: Registration) -> Iterator[Block]:
    if before.wording != after.wording and chain.content(after.wording) is None:
        yield Text("The prompts are withheld from this copy, so their changes cannot be shown.", "note")
    old, new = _wording(chain, before), _wording(chain, after)
    for place in old | new:
        was, now = old.get(place, "").splitlines(), new.get(place, "").splitlines()
        if was != now:
            yield Heading(f"Change to {place}: lines taken out (-) and put in (+)", 4)
            if max(len(was), len(now)) > _MAX_LINES_COMPARED:
                yield Text("It is too long to compare here. An export has both versions, in design/.", "note")
            else:
                lines = islice(unified_diff(was, now, n=2, lineterm=""), 3, None)
                yield Verbatim("\n".join("\u2026" if line.startswith("@@") else line for line in lines))


def replaced_replies(replies: Replies, amendment: int) -> Iterator[Block]:
    if own := [one for one in replies.replaced if one.amendment == amendment]:
        rows = (
            (
                TableCell(one.cell.item, item=True),
                one.cell.seat,
                f"{one.cell.stage} {one.cell.condition}".strip(),
                shortened(replies.text(one.attempt), _REPLY_CHARACTERS),
            )
            for one in own
        )
        table = grid(("Item", "Seat", "Stage", "Replaced reply"), rows, count=len(own), rest="under their items")
        yield Folded(f"The replies that it replaced ({len(own):,})", [table])
