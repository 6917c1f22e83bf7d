"""What an amendment does to an experiment, worked out from the two registrations and the replies so far."""

from functools import cache

from msgspec.structs import replace

from analysis.reading import Reader
from analysis.replay import Replay
from dispatcher.registering.changes import public_changes
from dispatcher.registering.draft import Draft
from dispatcher.registering.revisions import purpose
from ledger.attempt import Phase, Terms
from ledger.check_files import changed_check_files
from ledger.design import CRITIC_STAGE, Design
from ledger.design.differences import differences
from ledger.errors import Refused
from ledger.events import FORMAT, Amended, Change, Imported, PassDropped, Reread, Seen
from ledger.experiment import Experiment
from ledger.money import usd
from ledger.spend import OwnLimits
from ledger.submission import Source
from ledger.tariff import Tariff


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
    def tightened(terms: Terms) -> Terms:
        return Terms(terms.amendments, terms.seat, terms.tariff.tightened(Tariff.of(design, terms.seat)))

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
