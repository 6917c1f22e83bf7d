"""Which cells have no valid answer, why, and what can be done about it."""

import re
from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from earmark.analysis.state.gates import worded
from earmark.analysis.state.remedies import held_attempts, remedy, resolve_steps
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.status import Status
from earmark.ledger.format.cells import Cell, CellState
from earmark.ledger.format.events import Failed
from earmark.ledger.rules.generation import skip_cause
from earmark.ledger.rules.spend import Limit
from earmark.ledger.rules.tables import CellRow

IN_BATCH = "waiting in batch"
SUPERSEDED = "superseded by an amendment"

_FAILURES = {
    "unsent": "the connection never opened",
    "rate_limited": "rate limited",
    "bad_key": "the key was refused",
    "no_credit": "the account has no credit",
    "no_route": "no such model, or no offer within the bounds",
    "rejected": "the request was rejected",
    "timeout": "timed out",
    "cut": "the connection was cut",
    "server_error": "a server error",
    "provider_error": "an error inside the reply",
    "unreadable": "an unreadable reply",
    "too_large": "the reply was too large",
    "no_batch": "its batch was refused or never created",
    "expired": "its batch expired first",
    "cancelled": "its batch was cancelled",
}
CUT_SHORT = {
    "cap": "the next call did not fit the cap",
    "stop_line": "the stop line was reached",
    "day_cap": "the next call did not fit the day cap",
    "budget": "the next call did not fit a shared budget",
    "interrupted": "the run was interrupted",
    "shutdown": "the daemon was stopped",
    "died": "the process died",
    "batches": "the run did not wait for its batches",
}


_SKIPPED = {
    "banned": "not sent: with the generated text, its prompt holds a banned string",
    "too_long": "not sent: with the generated text, its prompt passes its frozen bound; raise `max_bytes`",
    "template": "not sent: its template fails on the generated text",
}

_AMENDING = re.compile(r"`earmark amend[^`]*`(?:,? and (?:run again|`earmark retry[^`]*`))?")


class Missing(Struct, frozen=True):
    state: CellState
    seat: str
    reason: str
    cells: list[str]


def describe_failure(failure: Failed) -> str:
    status = f" (HTTP {failure.status})" if failure.status not in (None, 200) else ""
    return f"{_FAILURES[failure.cause]}{status}"


def why_missing(replay: Replay, cell_id: str, cell: Cell, state: CellState, *, blind: bool = False) -> str | None:
    """`blind`, here and below, leaves out whatever would give a score away."""
    experiment = replay.experiment
    match state:
        case "valid":
            return None
        case "invalid" | "unread":
            return reading.reason if (reading := replay.reading(cell_id)) else None
        case "failed":
            failure = experiment.latest[cell_id].failure
            return describe_failure(failure) if failure else None
        case "in_doubt" if experiment.latest[cell_id].batch:
            return "sent in a batch, which gave no result for it"
        case "in_flight" if number := experiment.latest[cell_id].batch:
            return f"{IN_BATCH} {number}"
        case "in_doubt":
            return "sent, but the process ended before any outcome was recorded"
        case "in_flight":
            return "sent, with no outcome recorded yet"
        case "dropped" if cell_id not in experiment.cells:
            return SUPERSEDED
        case "dropped" if replay.is_saved(experiment.cells.all[cell_id]):
            return "not sent: the predictions of its stage were settled"
        case "dropped" if cause := skip_cause(experiment, experiment.cells.all[cell_id]):
            if cause != "source":
                return _SKIPPED[cause]
            lost = replay.lost_source(cell) or next(iter(replay.unwritten_sources(cell)), None)
            if lost is None:  # its answer is withheld
                return "not sent: a writer's text is missing"
            why = why_missing(replay, lost.id, lost.cell, replay.state_of(lost), blind=blind)
            return f"not sent: the text of writer {lost.cell.seat} is missing ({why})"
        case "dropped" if experiment.pass_dropped(cell):
            return f"pass {cell.pass_} was unfinished at the cap, and is dropped for every item as registered"
        case "dropped":
            failed = (one for one in experiment.gates.values() if one.seat == cell.seat and not one.passed)
            gate = next(one for one in failed if experiment.design.stage(one.stage).kind == "gate")
            missed = ["one of its checks"] if blind else worded(experiment.design, gate).missed
            return f"halted by gate {gate.stage}, which it missed on {'; '.join(missed)}"
        case "pending" if experiment.cells.all[cell_id].ask_again and (reading := replay.reading(cell_id)):
            return f"invalid ({reading.reason}), and not yet asked again: {_why_unsent(replay, cell)}"
        case "pending":
            return f"not sent: {_why_unsent(replay, cell)}"


def _why_unsent(replay: Replay, cell: Cell) -> str:
    experiment = replay.experiment
    if experiment.closed:
        return "the experiment was closed"
    if pause := experiment.paused.get(None) or experiment.paused.get(cell.seat):
        return f"the {'seat' if pause.seat else 'experiment'} is paused" + (
            f" ({pause.reason})" if pause.reason else ""
        )
    if replay.stop not in CUT_SHORT and (reason := replay.held_back(cell)):
        return reason
    if replay.stop == "finished":
        return replay.set_aside.get(cell.seat, "the run has not reached it")
    return CUT_SHORT.get(replay.stop or "", "the run has not reached it")


def missing_cells(
    replay: Replay, *, to_mend: bool = False, among: Iterable[CellRow] | None = None, blind: bool = False
) -> list[Missing]:
    """Of the design in force, grouped by cause. `to_mend` leaves out settled stages, which need no more answers."""
    groups: defaultdict[tuple[CellState, str, str], list[str]] = defaultdict(list)
    cells, dropped = replay.experiment.cells, replay.experiment.dropped_passes
    if among is None:
        among = cells.rows() if dropped else cells.by("unanswered")  # a dropped pass takes valid answers with it
    for row in among:
        state = replay.state_of(row)
        if replay.is_saved(row) or (to_mend and row.cell.stage in replay.experiment.settled):
            continue
        if (reason := why_missing(replay, row.id, row.cell, state, blind=blind)) is not None:
            groups[state, row.cell.seat, reason].append(row.id)
    return [Missing(state, seat, reason, cells) for (state, seat, reason), cells in sorted(groups.items())]


def _paused_for_replies(replay: Replay, seat: str) -> bool:
    return (pause := replay.experiment.paused.get(seat)) is not None and pause.cause == "invalid_replies"


def next_steps(replay: Replay, missing: list[Missing], *, blind: bool = False) -> list[str]:
    experiment = replay.experiment
    name, states = experiment.id, {group.state for group in missing}
    steps = []
    if experiment.batches.open:
        steps.append(
            f"`earmark run {name}` collects the open batches and goes on; `earmark collect {name}` only collects"
        )
    if experiment.spend.by_basis["held"] and (not experiment.batches.open or next(held_attempts(experiment), None)):
        steps.append(f"`earmark reconcile {name}` matches held money to the provider's bill")
        steps += resolve_steps(experiment)
    if experiment.closed:
        return steps
    if experiment.settled:
        steps.append(f"`earmark run {name} --to-end` buys the rest, if you want every score")
    for _, finding in replay.open_findings():
        steps.append(f"`earmark dispose {name} {finding.id} accept|reject --reason TEXT` answers: {finding.text}")
    invalid: defaultdict[str, list[str]] = defaultdict(list)
    for group in (group for group in missing if group.state == "invalid"):
        invalid[group.seat] += group.cells
    for row in experiment.cells.by("unusable") if experiment.design.failures.ask_again else ():
        if row.ask_again and _paused_for_replies(replay, row.cell.seat):
            invalid[row.cell.seat].append(row.id)
    steps += filter(None, (remedy(replay, seat, cells, blind=blind) for seat, cells in invalid.items()))
    steps += pause_steps(replay)
    for state, flag, cells in (("failed", "", "failed cells"), ("in_doubt", " --in-doubt", "cells in doubt")):
        wanted = (cell for group in missing if group.state == state for cell in group.cells)
        if any(experiment.may_retry(cell, in_doubt=True) and not experiment.wants_attempt(cell) for cell in wanted):
            steps.append(f"`earmark retry {name}{flag}` sends {cells} again, each under a new reservation")
    if experiment.skip_rounds.keys() - {"source"}:
        steps.append("after `earmark amend DESIGN --reason TEXT`, a run renders the prompts that were not sent again")
    if "unread" in states:
        steps.append(
            "simplify the `pattern` and `earmark amend DESIGN --reason TEXT`: unread replies are read for free"
        )
    return steps + _steps_for_unsent(replay, [group for group in missing if group.state == "pending"])


def closing_steps(status: Status, steps: list[str], *, complete: bool) -> list[str]:
    """The steps, and what follows once no cell is missing. A pilot is run again where a study would be amended."""
    if status.pilot_of:
        steps = [_AMENDING.sub("`earmark run DESIGN --pilot N`", step) for step in steps] + [
            f"`earmark scores {status.id} --reply` prints every reply",
            "edit the design and pilot it again, or size its predictions with `earmark plan DESIGN`",
            "`earmark run DESIGN` freezes it and runs the study",
        ]
    elif complete:
        steps = [*steps, f"`earmark report {status.id} --out DIR` writes the report"]
    return steps


def pause_steps(replay: Replay) -> list[str]:
    experiment = replay.experiment
    name, steps = experiment.id, []
    for seat, pause in experiment.paused.items():
        if pause.cause == "invalid_replies":
            steps.append(f"if such replies are what you expect, `earmark resume {name} --seat {seat}` buys more")
        elif pause.cause == "wrong_model":
            steps.append(
                f"if that is the right judge, add its name to the `aliases` of seat {seat} and `earmark amend`"
            )
        elif pause.lifts_on_run:
            steps.append(f"put right what seat {seat} was refused for, then `earmark run {name}`")
        else:
            steps.append(f"`earmark resume {name}{f' --seat {seat}' if seat else ''}` lifts the pause")
    return steps


def _steps_for_unsent(replay: Replay, unsent: list[Missing]) -> list[str]:
    """A limit that stopped the run may have room by now, after a bill or an amendment."""
    name, cells = replay.experiment.id, replay.experiment.cells
    limits = [limit for group in unsent if (limit := _own_limit_in_the_way(replay, cells[group.cells[0]]))]
    capped = dict.fromkeys(one.name for one in limits if one.kind == "seat_cap" and one.name in replay.set_aside)
    amend = "in the design, `earmark amend DESIGN --reason TEXT`, and run again"
    steps = [f"to go on with seat {seat}, raise its `cap` {amend}" for seat in capped]
    if replay.stop in ("cap", "stop_line") and any(one.kind != "seat_cap" for one in limits):
        steps.append(f"to go on, raise the limit {amend}")
    elif unsent and replay.stop in ("day_cap", "budget"):
        steps.append(f"`earmark budget` shows the shared limits; `earmark run {name}` goes on once there is room")
    elif any(group.seat not in capped and not _paused_for_replies(replay, group.seat) for group in unsent):
        steps.append(f"`earmark run {name}` goes on from here")
    return steps


def worst_case_of(replay: Replay, cell: Cell, prompt_bytes: int | None = None) -> int:
    """Without `prompt_bytes`, a cell that shows generated text counts at its frozen bound."""
    experiment = replay.experiment
    tariff = experiment.tariffs[cell.seat].priced(replay.pricing_of(cell))
    return tariff.worst_case(prompt_bytes or cell.prompt_bytes, experiment.max_tokens(cell.id, cell.seat))


def limit_in_the_way(limits: Iterable[Limit], worst_case: int) -> Limit | None:
    """A seat's own cap comes first, since a run then goes on with the other seats."""
    full = [limit for limit in limits if not limit.admits(worst_case)]
    return min(full, key=lambda limit: limit.kind != "seat_cap", default=None)


def _own_limit_in_the_way(replay: Replay, cell: Cell) -> Limit | None:
    experiment = replay.experiment
    return limit_in_the_way(experiment.limits.on([cell.seat], experiment.spend), worst_case_of(replay, cell))
