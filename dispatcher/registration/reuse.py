"""Proof that items, prompts and requests are, byte for byte, those of an earlier experiment."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec

from earmark.analysis.state.replay import Replay
from earmark.analysis.state.request_settings import request_settings
from earmark.analysis.state.scores import score_rows
from earmark.dispatcher.registration.draft import Draft
from earmark.ledger.design import CRITIC_STAGE, Reuse
from earmark.ledger.errors import Refused
from earmark.ledger.format.cells import Cell, decode_exactly, required
from earmark.ledger.format.events import Ref
from earmark.ledger.rules.experiment import Experiment


def earlier_scores(reuse: Reuse, earlier: Replay) -> bytes:
    wanted = None if reuse.items is None else set(map(str, reuse.items))
    return msgspec.json.encode([row for row in score_rows(earlier) if wanted is None or row.item in wanted])


def check_reuse(name: str, reuse: Reuse, draft: Draft, amended: Experiment | None, earlier: Replay) -> None:
    place, theirs = f"{name}: reuse", earlier.reader.items
    shared = [item for item in draft.items if item in theirs] if reuse.items is None else list(map(str, reuse.items))
    if not shared:
        raise Refused(f"{place}: no item has the id of one in {reuse.experiment}")
    ours = draft.contents.read

    def earlier_data(ref: Ref) -> bytes:
        return required(earlier.experiment.chain, ref).data

    our_prompts, their_prompts = _prompts(draft.cells), _prompts(earlier.experiment.cells.records())
    generated = {cell.item for cell in draft.cells if cell.sources}
    for item in shared:
        if reuse.prompts and item in generated:
            raise Refused(f"{place}: item {item!r} is judged on text that is generated anew; write `prompts = false`")
        if item not in draft.items or item not in theirs:
            raise Refused(f"{place}: item {item!r} is not in both experiments")
        before, now = decode_exactly(earlier_data(theirs[item].texts)), decode_exactly(ours(draft.items[item].texts))
        facts = draft.items[item]
        for field in sorted({*facts.lengths, *facts.units, *theirs[item].lengths, *theirs[item].units}):
            if before.get(field) != now.get(field):
                raise Refused(f"{place}: field {field!r} of item {item!r} differs from that in {reuse.experiment}")
        if reuse.prompts and set(map(ours, our_prompts[item])) - set(map(earlier_data, their_prompts[item])):
            raise Refused(f"{place}: a prompt for item {item!r} differs from those of {reuse.experiment}")
    if reuse.requests:
        _check_requests(place, set(shared), draft, amended, earlier.experiment)


def _check_requests(place: str, items: set[str], draft: Draft, amended: Experiment | None, earlier: Experiment) -> None:
    """Each seat must send for an item what some seat sent for it then. Seats may be renamed or left out."""
    ours, theirs = _senders(draft.cells, items), _senders(earlier.cells.records(), items)
    sent = {sender: request_settings(earlier.registration, *sender) for sender in theirs}
    # What is in force already is not judged again, unless the amendment is to the claim itself.
    standing = amended.registration if amended and amended.design.reuse == draft.registration.design.reuse else None
    for (seat, instrument), own_items in ours.items():
        request = request_settings(draft.registration, seat, instrument)
        if standing and seat in standing.design.seats and request_settings(standing, seat, instrument) == request:
            continue
        if unmatched := own_items.difference(*(theirs[sender] for sender in theirs if sent[sender] == request)):
            item = min(unmatched)
            gaps = [_differences(sent[sender], request) for sender in theirs if item in theirs[sender]]
            nearest = min(gaps or [["it sent none"]], key=len)
            raise Refused(
                f"{place}: seat {seat} would send another request for item {item!r} than {earlier.id} did: "
                f"{'; '.join(nearest)}. "
                "Undo that, or write `requests = false` under [reuse] to claim only the same materials"
            )


def _senders(cells: Iterable[Cell], items: set[str]) -> dict[tuple[str, str], set[str]]:
    """The items of each seat and instrument."""
    found = defaultdict(set)
    for cell in cells:
        if cell.stage != CRITIC_STAGE and cell.item in items:
            found[cell.seat, cell.instrument].add(cell.item)
    return found


def _differences(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    def shown(value: object) -> str:
        return "not set" if value is None else msgspec.json.encode(value).decode()[:100]

    keys = (key for key in before | now if before.get(key) != now.get(key))
    return [f"{key} was {shown(before.get(key))} and is {shown(now.get(key))}" for key in keys]


def _prompts(cells: Iterable[Cell]) -> dict[str, set[Ref]]:
    by_item = defaultdict(set)
    for cell in cells:
        if cell.stage != CRITIC_STAGE:
            by_item[cell.item].add(cell.prompt)
    return by_item
