"""Proof that items and prompts are, byte for byte, those of an earlier experiment."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from analysis.replay import Replay
from analysis.score_table import score_rows
from dispatcher.registering.draft import Draft
from ledger.content import unpack
from ledger.design import CRITIC_STAGE, Reuse
from ledger.errors import Refused
from ledger.events import Ref
from ledger.experiment import Experiment
from ledger.plan import Cell, decode_exactly, required


def earlier_scores(reuse: Reuse, earlier: Replay) -> bytes:
    wanted = None if reuse.items is None else set(map(str, reuse.items))
    return msgspec.json.encode([row for row in score_rows(earlier) if wanted is None or row.item in wanted])


def check_reuse(name: str, reuse: Reuse, draft: Draft, amended: Experiment | None, earlier: Replay) -> None:
    place, theirs = f"{name}: reuse", earlier.reader.items
    shared = [item for item in draft.items if item in theirs] if reuse.items is None else list(map(str, reuse.items))
    if not shared:
        raise Refused(f"{place}: no item has the id of one in {reuse.experiment}")
    packs = {ref: pack for pack in draft.packs for ref in pack.refs}

    def ours(ref: Ref) -> bytes:
        return (unpack(packs[ref].data)[ref] if ref in packs or amended is None else required(amended.chain, ref)).data

    def earlier_data(ref: Ref) -> bytes:
        return required(earlier.experiment.chain, ref).data

    our_prompts, their_prompts = _prompts(draft.cells), _prompts(earlier.experiment.cells.records())
    for item in shared:
        if item not in draft.items or item not in theirs:
            raise Refused(f"{place}: item {item!r} is not in both experiments")
        before, now = decode_exactly(earlier_data(theirs[item].texts)), decode_exactly(ours(draft.items[item].texts))
        facts = draft.items[item]
        for field in sorted({*facts.lengths, *facts.units, *theirs[item].lengths, *theirs[item].units}):
            if before.get(field) != now.get(field):
                raise Refused(f"{place}: field {field!r} of item {item!r} differs from that in {reuse.experiment}")
        if reuse.prompts and set(map(ours, our_prompts[item])) - set(map(earlier_data, their_prompts[item])):
            raise Refused(f"{place}: a prompt for item {item!r} differs from those of {reuse.experiment}")


def _prompts(cells: Iterable[Cell]) -> dict[str, set[Ref]]:
    by_item = defaultdict(set)
    for cell in cells:
        if cell.stage != CRITIC_STAGE:
            by_item[cell.item].add(cell.prompt)
    return by_item
