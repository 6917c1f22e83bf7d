"""What an amendment changes and does to an experiment, worked out from the two registrations and the replies."""

from collections import Counter
from collections.abc import Iterable
from difflib import unified_diff
from fnmatch import fnmatchcase
from functools import cache, cached_property
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from earmark.analysis.instruments.reader import ParsedAnswer, Reader
from earmark.analysis.state.further_asks import counting_attempt
from earmark.analysis.state.replay import Replay
from earmark.dispatcher.registration.cells import purpose
from earmark.dispatcher.registration.draft import Draft, worst_cases
from earmark.ledger.design import CRITIC_STAGE, Design
from earmark.ledger.design.check_files import changed_check_files
from earmark.ledger.design.model import differences
from earmark.ledger.errors import Refused
from earmark.ledger.format.cells import Cell
from earmark.ledger.format.events import FORMAT, Amended, AmendmentKind, Change, Imported, PassDropped, Reread, Seen
from earmark.ledger.money import usd
from earmark.ledger.rules.attempt import SeatAccounting
from earmark.ledger.rules.experiment import Experiment
from earmark.ledger.rules.source import read_source
from earmark.ledger.rules.spend import OwnLimits
from earmark.ledger.rules.tariff import Tariff

# The first pattern that matches a place decides. Whatever matches none changes only how results are read.
_KINDS: dict[AmendmentKind, str] = {
    "accounting": "seats.*.accounting seats.*.reasoning_allowance budget.headroom budget.framing budget.allowance",
    "budget": "budget.* seats.*.cap seats.*.price seats.*.price.*",
    "prompt": (
        "instruments.*.messages item_id "
        "instruments.*.prompt instruments.*.system instruments.*.structured instruments.*.arms instruments.*.order "
        "instruments.*.span_* instruments.*.units conditions.* blinding.banned items stages.*.items critic.prompt "
        "instruments.*.baseline stages.*.instrument stages.*.scored stages.*.shown stages.*.slot_by"
    ),
    "analysis": "instruments.*.gold stages.*.checks stages.*.at_cap",
    "transport": (
        "instruments.*.max_bytes instruments.*.weighted "
        "concurrency providers.* failures.* seats.*.aliases seats.*.pin* seats.*.min_discount seats.*.provider "
        "seats.*.max_tokens seats.*.length_retry_tokens seats.*.on_failure seats.*.batch requests "
        "stages.*.order_by stages.*.separator stages.*.seat_by_seat stages.*.barrier"
    ),
    "parser": "parser instruments.*.*",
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


class Comparison:
    """A draft against the experiment that it amends.

    Making one reads whatever grows with the experiment, so it is done on a snapshot while calls go on. `event` then
    looks only at the calls that were made or that ended since.
    """

    def __init__(self, replay: Replay, draft: Draft) -> None:
        experiment, self.draft = replay.experiment, draft
        self.before = read_source(experiment)
        self._in_flight, self._attempt_count = experiment.awaited_numbers(), experiment.attempt_count
        self._compare_cells(experiment)
        self._changes = self._find_changes(replay)
        self._reread: dict[str, Reread] = {}
        self._read_again(replay, replay.readings())
        unusable = replay.experiment.cells.by("unusable")
        self._read_again(replay, ((row.id, None) for row in unusable if not row.reading))

    @cached_property
    def _cells(self) -> dict[str, Cell]:
        return {cell.id: cell for cell in self.draft.cells}

    def _compare_cells(self, experiment: Experiment) -> None:
        draft = self.draft
        same = draft.registration.cells == experiment.registration.cells
        cells = [] if same else draft.cells
        new = [cell for cell in cells if cell.id not in experiment.cells]
        gone = [] if same else [cell for cell in experiment.cells.records() if cell.id not in self._cells]
        self._new_cells, self._superseded = len(new), len(gone)
        self._joining = {cell.seat for cell in new} - experiment.seats_with_cells
        unbought = [cell for cell in new if cell.id not in experiment.latest]
        self.new_worst_case = worst_cases(draft.registration.design, unbought).total()

        judged = [cell for cell in gone if cell.stage != CRITIC_STAGE]
        purposes, ordered = set(map(purpose, cells)), {(purpose(cell), cell.order) for cell in cells}
        self._judge_visible = any(purpose(cell) in purposes for cell in judged)
        self._removed = {cell.id: None for cell in judged if (purpose(cell), cell.order) not in ordered}
        self._refuse_orphans(experiment, self._removed)

    def _find_changes(self, replay: Replay) -> tuple[Change, ...]:
        experiment, registration = replay.experiment, self.draft.registration
        before, after = self.before, self.draft.source
        changes = public_changes(differences(before.design, after.design), experiment.design, registration.design)
        if before.items_digest != after.items_digest:
            grew = set(self.draft.items) != set(replay.reader.items)
            changes.append(Change("items", "prompt" if self._judge_visible else "panel" if grew else "analysis"))
        rewritten = changed_check_files(before.check_files, after.check_files)
        changes += [Change(f"checks.{check}.files", "analysis") for check in rewritten]
        if registration.pilot != experiment.registration.pilot:
            changes.append(Change("pilot", "panel"))
        if not changes and registration.requests != experiment.registration.requests:
            changes.append(Change("requests", "transport"))
        if not changes:
            raise Refused(f"this is the design in force for {experiment.id}, so there is nothing to amend")
        return tuple(changes)

    def _read_again(self, replay: Replay, readings: Iterable[tuple[str, ParsedAnswer | None]]) -> None:
        experiment = replay.experiment
        reader = Reader(experiment.chain, self.draft.registration, replay.answers)
        reader.items = self.draft.items
        for cell_id, was in () if reader.rules == replay.reader.rules else readings:
            self._reread.pop(cell_id, None)
            cell = self._cells.get(cell_id)
            if cell is None or not (was or experiment.latest[cell_id].further_asks):
                continue
            attempt = counting_attempt(experiment, reader, cell, experiment.latest[cell_id])
            if (now := reader.read(cell, attempt) if attempt.answer else None) != was:
                valid = (one is not None and one.reason is None for one in (was, now))
                self._reread[cell_id] = Reread(cell_id, *valid)

    def _refuse_orphans(self, experiment: Experiment, cell_ids: Iterable[str]) -> None:
        for seat in experiment.spend.by_seat:
            if seat not in self.draft.registration.design.seats:
                raise Refused(
                    f"seat {seat} has recorded calls, which removing it would orphan. "
                    f"Keep it, and stop it with `earmark pause {experiment.id} --seat {seat}`"
                )
        for cell_id in cell_ids:
            if cell_id in self._removed and cell_id in experiment.latest:
                raise Refused(
                    f"cell {cell_id} has a recorded call, which this amendment would orphan. "
                    "Keep its stage, item, seat, pass and order; a registered criterion can exclude it from results"
                )

    def event(self, replay: Replay, reason: str) -> Amended:
        """For the experiment as it now stands, or a refusal if it can no longer take the amendment."""
        experiment, design = replay.experiment, self.draft.registration.design
        numbers = (*self._in_flight, *range(self._attempt_count + 1, experiment.attempt_count + 1))
        since = [experiment.attempts[number] for number in numbers]
        called = [attempt.cell.id for attempt in since if attempt.cell_number]
        self._refuse_orphans(experiment, called)
        _refuse_limits_below_spend(experiment, design)
        self._read_again(replay, ((cell_id, replay.reading(cell_id)) for cell_id in called))
        seen, old = _seen(experiment), experiment.design.seats
        adaptive = [
            name
            for name, seat in design.seats.items()
            if name in self._joining or name not in old or seat.model != old[name].model
        ]
        return Amended(
            reason=reason,
            registration=self.draft.registration,
            changes=self._changes,
            judge_visible=self._judge_visible,
            seen=seen,
            new_cells=self._new_cells,
            superseded_cells=self._superseded,
            adaptive_seats=tuple(adaptive) if seen.fixtures or seen.scored else (),
            reread=tuple(self._reread.values()),
            format=FORMAT,
        )


def committed_under(design: Design, experiment: Experiment) -> int:
    """What past calls come to once this design's accounting applies to them."""

    @cache
    def tightened(terms: SeatAccounting) -> SeatAccounting:
        return SeatAccounting(terms.amendments, terms.seat, terms.tariff.tightened(Tariff.of(design, terms.seat)))

    if all(Tariff.of(design, seat) == experiment.tariffs[seat] for seat in experiment.spend.by_seat):
        return experiment.spend.committed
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
    replies = Counter(experiment.replies)
    kinds = {stage.name: stage.kind for one in experiment.registrations for stage in one.design.stages}
    imported = sum(entry.event.rows for entry in experiment.history if isinstance(entry.event, Imported))
    return Seen(
        fixtures=sum(replies[stage] for stage, kind in kinds.items() if kind != "judging"),
        scored=sum(replies[stage] for stage, kind in kinds.items() if kind == "judging") + imported,
        gateway=replies[None],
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
