"""What an amendment changes and does to an experiment, worked out from the two registrations and the replies."""

from difflib import unified_diff
from fnmatch import fnmatchcase
from functools import cache
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from earmark.analysis.instruments.reader import Reader
from earmark.analysis.state.replay import Replay
from earmark.dispatcher.registration.cells import purpose
from earmark.dispatcher.registration.draft import Draft
from earmark.ledger.design import CRITIC_STAGE, Design
from earmark.ledger.design.check_files import changed_check_files
from earmark.ledger.design.model import Source, differences
from earmark.ledger.errors import Refused
from earmark.ledger.format.events import FORMAT, Amended, AmendmentKind, Change, Imported, PassDropped, Reread, Seen
from earmark.ledger.money import usd
from earmark.ledger.rules.attempt import Phase, SeatAccounting
from earmark.ledger.rules.experiment import Experiment
from earmark.ledger.rules.spend import OwnLimits
from earmark.ledger.rules.tariff import Tariff

# The first pattern that matches a place decides. Whatever matches none changes only how results are read.
_KINDS: dict[AmendmentKind, str] = {
    "accounting": "seats.*.accounting seats.*.reasoning_allowance budget.headroom budget.framing budget.allowance",
    "budget": "budget.* seats.*.cap seats.*.price seats.*.price.*",
    "prompt": (
        "instruments.*.prompt instruments.*.system instruments.*.structured instruments.*.arms instruments.*.order "
        "instruments.*.span_* instruments.*.units conditions.* blinding.banned items stages.*.items critic.prompt "
        "stages.*.instrument stages.*.scored stages.*.shown stages.*.slot_by"
    ),
    "analysis": "instruments.*.gold stages.*.checks stages.*.at_cap",
    "parser": "parser instruments.*.*",
    "transport": (
        "concurrency providers.* failures.* seats.*.aliases seats.*.pin* seats.*.min_discount seats.*.provider "
        "seats.*.max_tokens seats.*.length_retry_tokens seats.*.on_failure requests "
        "stages.*.order_by stages.*.separator stages.*.seat_by_seat stages.*.barrier"
    ),
    "panel": "seats.* stages stages.* blinding.* critic.*",
}


def kind_of(place: str) -> AmendmentKind:
    if place.startswith("instruments.") and place.count(".") == 1:
        return "prompt"
    matching = (kind for kind, patterns in _KINDS.items() if any(fnmatchcase(place, p) for p in patterns.split()))
    return next(matching, "analysis")


def public_changes(whole: dict[str, tuple[Any, Any]], before_terms: Design, after_terms: Design) -> list[Change]:
    """Values are taken from the terms alone, so that no wording enters the chain."""
    published = differences(before_terms, after_terms)
    changes = [Change(place, kind_of(place), *map(_json, values)) for place, values in published.items()]
    return changes + [Change(place, kind_of(place)) for place in whole if not any(_within(place, p) for p in published)]


def text_differences(before: Design, after: Design) -> dict[str, list[str]]:
    """The lines of wording taken out and put in, by place. They are for the user's eyes, and are never recorded."""
    old, new = ({**one.wording(), "protocol": one.protocol} for one in (before, after))
    return {
        place: [
            line
            for line in islice(unified_diff(was.splitlines(), now.splitlines(), n=0, lineterm=""), 2, None)
            if not line.startswith("@@")
        ]
        for place in old | new
        if (was := old.get(place, "")) != (now := new.get(place, ""))
    }


def _within(place: str, other: str) -> bool:
    return f"{other}.".startswith(f"{place}.")


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def amendment(replay: Replay, draft: Draft, before: Source, after: Source, reason: str) -> Amended:
    experiment, registration = replay.experiment, draft.registration
    design = registration.design
    _refuse_orphans(experiment, draft)
    _refuse_limits_below_spend(experiment, design)

    cells = {cell.id: cell for cell in draft.cells}
    changes = public_changes(differences(before.design, after.design), experiment.design, design)
    superseded = [cell for cell in experiment.cells.records() if cell.id not in cells]
    purposes = set(map(purpose, draft.cells))
    judge_visible = any(purpose(cell) in purposes for cell in superseded if cell.stage != CRITIC_STAGE)
    if before.items_digest != after.items_digest:
        grew = set(draft.items) != set(replay.reader.items)
        changes.append(Change("items", "prompt" if judge_visible else "panel" if grew else "analysis"))
    rewritten = changed_check_files(before.check_files, after.check_files)
    changes += [Change(f"checks.{check}.files", "analysis") for check in rewritten]
    if not changes and registration.requests != experiment.registration.requests:
        changes.append(Change("requests", "transport"))
    if not changes:
        raise Refused(f"this is the design in force for {experiment.id}, so there is nothing to amend")

    reader = Reader(experiment.chain, registration, replay.answers)
    reader.items = draft.items
    reread = [
        Reread(cell_id, was.reason is None, now.reason is None)
        for cell_id, was in (() if reader.rules == replay.reader.rules else replay.readings())
        if cell_id in cells and (now := reader.read(cells[cell_id], experiment.latest[cell_id])) != was
    ]
    seen = _seen(experiment)
    joining = {cell.seat for cell in draft.cells} - experiment.seats_with_cells
    adaptive = [
        name
        for name, seat in design.seats.items()
        if name in joining or name not in experiment.design.seats or seat.model != experiment.design.seats[name].model
    ]
    return Amended(
        reason=reason,
        registration=registration,
        changes=tuple(changes),
        judge_visible=judge_visible,
        seen=seen,
        new_cells=sum(cell_id not in experiment.cells for cell_id in cells),
        superseded_cells=len(superseded),
        adaptive_seats=tuple(adaptive) if seen.fixtures or seen.scored else (),
        reread=tuple(reread),
        format=FORMAT,
    )


def committed_under(design: Design, experiment: Experiment) -> int:
    """What past calls come to once this design's accounting applies to them."""

    @cache
    def tightened(terms: SeatAccounting) -> SeatAccounting:
        return SeatAccounting(terms.amendments, terms.seat, terms.tariff.tightened(Tariff.of(design, terms.seat)))

    return sum(replace(attempt, terms=tightened(attempt.terms)).due()[0] for attempt in experiment.attempts.records())


def standing_drops(experiment: Experiment, design: Design) -> list[PassDropped]:
    """An amendment clears the passes dropped at the cap. They stay dropped unless it moves the limit or the rule."""
    old, new = experiment.design.budget, design.budget
    if new.cap > old.cap or (old.stop_at is not None and (new.stop_at is None or new.stop_at > old.stop_at)):
        return []
    droppable = {stage.name for stage in design.stages if stage.at_cap != "keep"}
    return [PassDropped(stage, first) for stage, first in experiment.dropped_passes.items() if stage in droppable]


def _seen(experiment: Experiment) -> Seen:
    """Every reply counts, valid or not: its text could have been read."""
    kinds = {stage.name: stage.kind for one in experiment.registrations for stage in one.design.stages}
    replies = [
        kinds.get(a.cell.stage) if a.cell_number else "gateway"
        for a in experiment.attempts.records()
        if a.phase is Phase.RESPONDED
    ]
    imported = sum(entry.event.rows for entry in experiment.history if isinstance(entry.event, Imported))
    return Seen(
        fixtures=replies.count("gate") + replies.count("control"),
        scored=replies.count("judging") + imported,
        gateway=replies.count("gateway"),
    )


def _refuse_orphans(experiment: Experiment, draft: Draft) -> None:
    purposes = {(*purpose(cell), cell.order) for cell in draft.cells}
    for seat in experiment.spend.by_seat:
        if seat not in draft.registration.design.seats:
            raise Refused(
                f"seat {seat} has recorded calls, which removing it would orphan. "
                f"Keep it, and stop it with `earmark pause {experiment.id} --seat {seat}`"
            )
    called = (cell for number, cell in experiment.cells.numbered() if experiment.latest.place(number))
    for cell in called:
        if cell.stage != CRITIC_STAGE and (*purpose(cell), cell.order) not in purposes:
            raise Refused(
                f"cell {cell.id} has a recorded call, which this amendment would orphan. "
                "Keep its stage, item, seat, pass and order; a registered criterion can exclude it from results"
            )


def _refuse_limits_below_spend(experiment: Experiment, design: Design) -> None:
    """Only a cap that is being changed: stricter accounting or a late bill may already have passed the old one."""
    old, spend = experiment.design, experiment.spend
    unchanged = experiment.limits.on(old.seats, spend)
    for limit in OwnLimits(design).on(design.seats, spend):
        if limit.kind != "stop_line" and limit not in unchanged and limit.amount < limit.committed:
            raise Refused(f"{limit.title} cannot be {usd(limit.amount)}: {usd(limit.committed)} is already committed")
    if spend.committed and (left := set(old.budget.join) - set(design.budget.join)):
        raise Refused(f"budget.join: {usd(spend.committed)} has been drawn from {min(left)}, so it cannot be left")
