"""Why an experiment stands where it does, what to do next, and which of the page's buttons would have an effect."""

from typing import Literal

from msgspec import Struct

from earmark.analysis.state.damage import UNREADABLE, every_summary
from earmark.analysis.state.missing import CUT_SHORT, closing_steps, describe_failure, limit_in_the_way, pause_steps
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.shared_limits import SharedSpend
from earmark.analysis.state.status import Status, status_of
from earmark.analysis.state.summary import read_budgets, read_summary
from earmark.analysis.text import counted
from earmark.dispatcher.daemon.page import queries, refusals
from earmark.dispatcher.daemon.page.activity import Activity, Evidence
from earmark.dispatcher.daemon.page.outlook import MissingGroup, NextCall, Outlook, outlook_of
from earmark.dispatcher.engine.service import Dispatcher
from earmark.dispatcher.providers.kinds import adapter_types
from earmark.ledger.money import usd
from earmark.ledger.rules.spend import Limit
from earmark.ledger.store.reader import Log

_AT_LIMIT = {
    "cap": "at its cap",
    "stop_line": "at its stop line",
    "seat_cap": "at a seat's cap",
    "day_cap": "at the day cap",
    "budget": "at a shared budget",
}
_LABELS = {
    "in_doubt": "calls in doubt",
    "failed": "calls failed",
    "invalid": "invalid replies",
    "unread": "unread replies",
}
_SHARED_STEP = "`earmark budget` shows the shared limits"


class Finding(Struct, frozen=True):
    id: str
    text: str


class Situation(Struct):
    label: str
    tone: Literal["calm", "good", "warning"] = "warning"
    causes: list[str] = []
    steps: list[str] = []
    held: str = ""
    missing: list[MissingGroup] = []
    refused: list[refusals.Refusal] = []
    findings: list[Finding] = []
    evidence: list[Evidence] = []
    # What the page may offer: run, retry_failed, retry_in_doubt, reconcile, to_end.
    offers: list[str] = []
    seats_that_would_send: list[str] = []  # if resumed alone


class Situations:
    """Call it in a worker thread."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._outlooks: dict[str, tuple[bytes, Outlook]] = {}
        self._known: dict[str, tuple[object, Situation]] = {}  # each with all that it follows from

    def of(self, names: list[str] | None, activities: dict[str, Activity], today: str) -> dict[str, Situation]:
        with Log(self._dispatcher.scheduler.recorder.log.path) as log:
            budgets = read_budgets(log)
            shared = SharedSpend(budgets, every_summary(log) if budgets else ())
            names = log.experiments() if names is None else [log.chain(name).id for name in names]
            return {name: self._of(log, name, activities.get(name, Activity()), shared, today) for name in names}

    def _of(self, log: Log, name: str, activity: Activity, shared: SharedSpend, today: str) -> Situation:
        try:
            summary = read_summary(log, name)
            is_over = status_of(summary, live=True).state in ("complete", "closed")
            limits = [] if is_over else shared.limits(summary.joins, today)
            grounds = summary.head, activity, limits
            if (known := self._known.get(name)) is None or known[0] != grounds:
                known = self._known[name] = grounds, self._read(name, activity, limits)
            return known[1]
        except UNREADABLE as error:
            causes = [str(error), "nothing is sent for it, and all that it can have spent counts against shared limits"]
            steps = [f"`earmark audit {name}` names the damage", "put a backup in the ledger's place, if you have one"]
            return Situation("damaged", causes=causes, steps=steps)

    def _read(self, name: str, activity: Activity, shared: list[Limit]) -> Situation:
        with queries.opened(self._dispatcher, name) as (log, replay):
            status, experiment = status_of(read_summary(log, name), live=True), replay.experiment
            outlook = Outlook() if experiment.running or experiment.in_flight else self._outlook(replay)
            return _Diagnosis(log, replay, status, activity, outlook, shared).situation()

    def _outlook(self, replay: Replay) -> Outlook:
        name, head = replay.experiment.id, replay.experiment.head
        if (kept := self._outlooks.get(name)) is None or kept[0] != head:
            kept = self._outlooks[name] = head, outlook_of(replay)
        return kept[1]


class _Diagnosis:
    def __init__(
        self, log: Log, replay: Replay, status: Status, activity: Activity, outlook: Outlook, shared: list[Limit]
    ) -> None:
        self.log, self.replay, self.experiment, self.status = log, replay, replay.experiment, status
        self.activity, self.outlook, self.shared = activity, outlook, shared

    def situation(self) -> Situation:
        experiment, outlook = self.experiment, self.outlook
        # The findings are shown apart, each with its buttons and commands.
        steps = [step for step in outlook.steps or pause_steps(self.replay) if not step.startswith("`earmark dispose")]
        found = Situation(self.status.state, steps=steps, missing=outlook.missing, evidence=self.activity.evidence)
        found.refused = refusals.refusals_of(experiment)
        if experiment.closed:
            found.tone, found.causes = "calm", ["it is closed, and sends nothing more"]
        elif self.status.copy:
            found.label, found.causes = "paused: a copy", [f"nothing is sent: {self.status.copy}"]
            found.steps = [f"if that is what you want, `earmark resume {experiment.id}` lifts the pause"]
        else:
            self._add_pauses(found)
            if not experiment.design.stages:
                self._as_gateway(found)
            elif experiment.running or experiment.in_flight or experiment.batches.open:
                self._as_running(found)
            else:
                self._as_stopped(found)
            if not experiment.running:
                self._add_offers(found)
        self._add_held(found)
        return found

    def _add_pauses(self, found: Situation) -> None:
        for seat, pause in self.experiment.paused.items():
            found.causes.append(f"{f'seat {seat}' if seat else 'it'} is paused: {pause.reason or 'by the user'}")
        found.causes += [f"seat {seat} was halted by a gate" for seat in sorted(self.experiment.halted)]
        found.findings = [Finding(one.id, one.text) for _, one in self.replay.open_findings()]

    def _as_gateway(self, found: Situation) -> None:
        experiment = self.experiment
        codes = refusals.refused_since_last_call(self.log, experiment)
        last = experiment.attempts.get(self.status.attempts)
        found.causes += self.activity.waits_for
        for code in (code for code in codes if code != "paused"):
            cause, step = refusals.explain(code)
            found.causes.append(f"its latest calls were refused: {cause}")
            found.steps += [step] * bool(step and step not in found.steps)
        if experiment.paused or set(codes) - {"paused"} or self.activity.troubled:
            found.label = "paused" if None in experiment.paused else "refusing calls"
        elif last is not None and last.failure:
            found.label, found.causes = "calls failed", [f"its last call failed: {describe_failure(last.failure)}"]
            found.steps.append(f"`earmark log {experiment.id} --attempt {last.number}` has the details")
        else:
            found.label, found.tone, found.causes = "gateway", "calm", ["it is open for calls"]

    def _as_running(self, found: Situation) -> None:
        experiment, activity = self.experiment, self.activity
        found.causes += [*activity.waits_for, *activity.capped, *self._without_answer()]
        found.tone = "warning" if len(found.causes) > len(activity.waits_for) or activity.troubled else "calm"
        if experiment.in_flight and not experiment.running:
            found.label = "stopping"
            found.causes.append(
                f"it sends no more, and waits for {counted(len(experiment.in_flight), 'call')} in flight"
            )
        elif None not in experiment.paused and (activity.waits_for or not experiment.running):
            found.label = "waiting"
            found.causes = found.causes or ["its batches are with the provider"]
        if experiment.running and activity.waits_for:
            found.steps.append("it goes on by itself once that wait is over")

    def _as_stopped(self, found: Situation) -> None:
        experiment, outlook, stop = self.experiment, self.outlook, self.replay.stop
        met = self._course(outlook.of_run)[1] if stop else []
        causes = [limit.explain(worst_case) for limit, worst_case in met]
        if any(limit in self.shared for limit, _ in met) and not any(_SHARED_STEP in step for step in found.steps):
            found.steps.insert(0, _SHARED_STEP)
        if not met and outlook.of_run and stop in CUT_SHORT:
            causes.append(f"it stopped because {CUT_SHORT[stop]}" + "; the next one fits now" * (stop in _AT_LIMIT))
        if stop == "blocked" and outlook.missing:
            causes.append(self.activity.last_words or "it was blocked; running it again says by what")
        if found.findings:
            causes.append(f"judging waits for your answer to {counted(len(found.findings), 'blocking finding')}")
            found.steps.insert(0, "read each finding of the critic, and accept or reject it")
        found.causes += filter(None, [*causes, outlook.settled, *self._without_answer()])
        if not found.causes and outlook.missing:
            unsent = counted(sum(group.count for group in outlook.missing), "cell")
            found.causes.append(f"{unsent} to go" if stop else "it is frozen, and nothing has been sent")
        found.label = self._label_at_rest(found, [limit for limit, _ in met])
        found.tone = (
            "good" if found.label in ("complete", "settled") else "calm" if found.label == "frozen" else "warning"
        )
        if stop is not None:
            found.steps = closing_steps(self.status, found.steps, complete=self.status.state == "complete")
        if experiment.dropped_passes and not outlook.settled:
            found.causes += [f"stage {name} is dropped from pass {n}" for name, n in experiment.dropped_passes.items()]

    def _label_at_rest(self, found: Situation, met: list[Limit]) -> str:
        experiment, status = self.experiment, self.status
        if status.state in ("paused", "complete"):
            return "settled" if status.state == "complete" and experiment.settled else status.state
        labels = [_AT_LIMIT[limit.kind] for limit in reversed(met)]
        labels += ["needs your answer"] * bool(found.findings) + ["blocked"] * (self.replay.stop == "blocked")
        labels += [label for state, label in _LABELS.items() if getattr(status.cells, state)]
        labels += ["seat paused"] * bool(experiment.paused) + ["halted by a gate"] * bool(experiment.halted)
        return [*labels, status.state][0]

    def _without_answer(self) -> list[str]:
        cells = self.status.cells
        counts = [f"{count:,} {state.replace('_', ' ')}" for state in _LABELS if (count := getattr(cells, state))]
        return [f"cells without a valid answer: {', '.join(counts)}"] if counts else []

    def _course(self, calls: list[NextCall]) -> tuple[bool, list[tuple[Limit, int]]]:
        """Whether any of these calls would leave, and the limits met before that. Only a seat's cap is passed over."""
        met: list[tuple[Limit, int]] = []
        for call in calls:
            limits = [*self.experiment.limits.on([call.seat], self.experiment.spend), *self.shared]
            if (limit := limit_in_the_way(limits, call.worst_case)) is None:
                return True, met
            met.append((limit, call.worst_case))
            if limit.kind != "seat_cap":
                break
        return False, met

    def _add_offers(self, found: Situation) -> None:
        experiment, outlook = self.experiment, self.outlook
        paused = {seat: pause for seat, pause in experiment.paused.items() if not pause.lifts_on_run}
        found.seats_that_would_send = [call.seat for call in outlook.of_run if self._course([call])[0]]
        found.offers += ["run"] * self._course([call for call in outlook.of_run if call.seat not in paused])[0]
        if None not in paused:
            for state, calls in outlook.of_retry.items():
                free = [call for call in calls if call.seat not in paused or paused[call.seat].cause == "failures"]
                found.offers += [f"retry_{state}"] * self._course(free)[0]
            found.offers += ["to_end"] * bool(experiment.settled)

    def _add_held(self, found: Situation) -> None:
        experiment = self.experiment
        count, amount = queries.held_after_ending(self.replay)
        if not count:
            return
        found.held = (
            f"{usd(amount)} is held for {counted(count, 'call')} that ended with no known cost. Such a call may have "
            "been billed, so its whole worst case counts against the caps until a bill, or your decision, settles it."
        )
        providers = (one for registration in experiment.registrations for one in registration.design.providers.values())
        if not experiment.simulated and any(adapter_types()[one.kind].has_bills for one in providers):
            found.offers.append("reconcile")
