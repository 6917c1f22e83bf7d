"""A report's amendments: what each changed, the replies that it replaced, and the results before and after."""

from collections import Counter
from collections.abc import Iterator
from difflib import unified_diff
from itertools import islice

import msgspec

from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.figures.table import shown
from earmark.analysis.reporting.blocks import (
    Block,
    Folded,
    Heading,
    TableCell,
    Text,
    Verbatim,
    grid,
    when,
)
from earmark.analysis.reporting.replies import Replies, shortened
from earmark.analysis.reporting.report_data import Amendment, Report
from earmark.analysis.text import counted
from earmark.analysis.verdicts.results import Results
from earmark.ledger.format.chain import Chain
from earmark.ledger.format.events import Registration

_MAX_LINES_COMPARED = 2000  # comparing takes quadratic time
_REPLY_CHARACTERS = 240
_MAX_CHANGE = 300


def amendments_section(report: Report, score_set: ScoreSet, replies: Replies) -> Iterator[Block]:
    if report.as_frozen is None:
        return
    yield Heading("Amendments")
    for number, amendment in enumerate(report.amendments, 1):
        yield from _amendment(number, amendment)
        experiment = score_set.replay.experiment
        yield from wording_changes(experiment.chain, *experiment.registrations[number - 1 : number + 1])
        yield from replaced_replies(replies, number)
    yield Heading("As frozen and as amended", 3)
    yield from _side_by_side(report.as_frozen, report.registered)


def _amendment(number: int, one: Amendment) -> Iterator[Block]:
    yield Heading(f"Amendment {number}", 3, sorted({change.kind for change in one.changes}))
    yield Text(one.reason)
    facts = [f"{when(one.at)}, event {one.event:,}. Seen by then: {one.seen}."]
    facts.append("It changed what judges see." if one.judge_visible else "It changed nothing that judges see.")
    if one.new_cells or one.superseded_cells:
        facts.append(f"{counted(one.new_cells, 'new cell')}, {one.superseded_cells:,} superseded.")
    if one.adaptive_seats:
        facts.append(f"Chosen after replies were seen: {', '.join(one.adaptive_seats)}.")
    if one.reread:
        moves = Counter((reread.was_valid, reread.is_valid) for reread in one.reread)
        facts.append(
            f"Replies read differently: {len(one.reread):,} "
            f"({moves[False, True]:,} became valid, {moves[True, False]:,} invalid)."
        )
    yield Text(" ".join(facts), "note")

    def short(value: str | None) -> str:
        return "(wording or a file)" if value is None else value[:_MAX_CHANGE] + "\u2026" * (len(value) > _MAX_CHANGE)

    changes = ((change.place, short(change.before), short(change.after)) for change in one.changes)
    yield Folded(counted(len(one.changes), "change"), [grid(("Place", "Before", "After"), changes)])


def _side_by_side(frozen: Results, amended: Results) -> Iterator[Block]:
    before, after = frozen.outcomes(), amended.outcomes()
    if before or after:
        rows = ((name, *(side.get(name, "not registered") for side in (before, after))) for name in before | after)
        yield grid(("Rule", "As frozen", "As amended"), rows)
    old, new = (
        {(name, row.key): (row.value, row.n) for name, result in results.figures.items() for row in result.rows}
        for results in (frozen, amended)
    )
    moved = [
        (name, ", ".join(key), *(f"{shown(one[0])} (n {one[1]:,})" if one else "none" for one in sides))
        for name, key in old | new
        if (sides := (old.get((name, key)), new.get((name, key))))[0] != sides[1]
    ]
    if moved:
        yield Folded(
            f"Values that differ ({len(moved):,})", [grid(("Figure", "Row", "As frozen", "As amended"), moved, "<<>>")]
        )
    else:
        yield Text("No registered figure differs.")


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
