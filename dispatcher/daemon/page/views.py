"""What the page shows of an experiment as a whole, and of the limits that experiments share."""

from contextlib import suppress
from functools import cache, partial

from msgspec import Struct

from earmark.analysis.state.damage import UNREADABLE, every_summary
from earmark.analysis.state.pilot_findings import PilotReply, pilot_findings
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.shared_limits import DAY
from earmark.analysis.state.status import Status, status_of
from earmark.analysis.state.summary import Summary, read_summary
from earmark.dispatcher.daemon.auth import scores_are_hidden
from earmark.dispatcher.daemon.page import queries
from earmark.dispatcher.daemon.page.history import AmendmentView, Note, note_of, view_amendment
from earmark.dispatcher.daemon.page.search import ModelSpend, spend_by_model
from earmark.dispatcher.daemon.page.series import Change, Changes, Chart, Step, milliseconds, points_of
from earmark.dispatcher.engine.service import Dispatcher
from earmark.ledger.errors import Refused
from earmark.ledger.format.events import LEDGER_STREAM, Amended, BudgetSet, Frozen
from earmark.ledger.rules.spend import OwnLimits
from earmark.ledger.store.reader import Log

MOST_NOTES = 100


class PilotView(Struct, frozen=True):
    lines: list[str]
    replies: list[PilotReply]
    answered: int


class ExperimentView(Struct, frozen=True):
    status: Status
    gateway: bool
    models: dict[str, str]
    charts: list[Chart]
    amendments: list[AmendmentView]
    notes: list[Note]
    pilot: PilotView | None


class GridView(Struct, frozen=True):
    """Asked for after the rest, since only this takes longer with more cells."""

    hidden: bool
    letters: dict[str, str]
    by_model: list[ModelSpend]


class SharedView(Struct, frozen=True):
    day: str
    days: list[str]
    charts: list[Chart]


def view_experiment(dispatcher: Dispatcher, log: Log, replay: Replay) -> ExperimentView:
    experiment = replay.experiment
    design, history, pilot = experiment.design, experiment.history, pilot_findings(replay)
    # A day's chart reads every experiment of that day, so it is drawn here only where a day cap makes it matter.
    day = max(experiment.spend.by_day, default=None) if DAY in _caps(log) else None
    # That a seat missed a gate shows in its dropped cells. A control's verdict shows nowhere else.
    controls = {
        stage.name for one in experiment.registrations for stage in one.design.stages if stage.kind == "control"
    }
    untold = controls if controls and scores_are_hidden(replay) else set()
    return ExperimentView(
        status=status_of(read_summary(log, experiment.id), live=True),
        gateway=not design.stages,
        models={seat: one.model for seat, one in design.seats.items()},
        charts=_own_charts(replay) + _shared_charts(dispatcher, log, day, design.budget.join),
        amendments=[view_amendment(entry.at, entry.event) for entry in history if isinstance(entry.event, Amended)],
        notes=list(filter(None, (note_of(entry, untold) for entry in reversed(history))))[:MOST_NOTES],
        pilot=PilotView(list(pilot.lines()), pilot.replies, pilot.answered) if pilot else None,
    )


def view_grid(replay: Replay) -> GridView:
    return GridView(scores_are_hidden(replay), queries.letters(replay), spend_by_model(replay))


def view_shared(dispatcher: Dispatcher, today: str, day: str | None) -> SharedView:
    with Log(dispatcher.scheduler.recorder.log.path) as log:
        days = {today, *(one for summary in every_summary(log) for one in summary.by_day)}
        if (day := day or today) not in days:
            raise Refused(f"nothing was spent on {day!r}")
        budgets = tuple(name for name, caps in _caps(log).items() if name != DAY and caps[-1][1] is not None)
        return SharedView(day, sorted(days, reverse=True), _shared_charts(dispatcher, log, day, budgets))


def view_report(replay: Replay) -> dict[str, str]:
    if scores_are_hidden(replay):
        raise Refused(f"{replay.experiment.id} is unfinished and its report would show its scores; reveal them first")
    from earmark.analysis.reporting.render import render_report

    return {"html": render_report(replay)["report.html"].decode()}


def _own_charts(replay: Replay) -> list[Chart]:
    experiment, changes = replay.experiment, Changes(queries.intervals(replay))
    limits = [
        (milliseconds(entry.at), OwnLimits(entry.event.registration.design))
        for entry in experiment.history
        if isinstance(entry.event, Frozen | Amended)
    ]
    caps: list[Step] = [(time, one.cap) for time, one in limits]
    spend, stop_at = experiment.spend, experiment.limits.stop_at
    charts = [Chart("experiment", "Experiment", points_of(changes.all), caps, stop_at, spend.pilots)]
    for seat in experiment.design.seats:
        caps = [(time, one.seat_caps.get(seat)) for time, one in limits]
        pilots = spend.pilots_by_seat.get(seat, 0)
        charts.append(Chart(f"seat {seat}", f"Seat {seat}", points_of(changes.by_seat[seat]), caps, pilots=pilots))
    return charts


def _caps(log: Log, until_day: str | None = None) -> dict[str, list[Step]]:
    caps: dict[str, list[Step]] = {}
    for entry in log.entries(LEDGER_STREAM):
        if isinstance(entry.event, BudgetSet) and (until_day is None or entry.at[:10] <= until_day):
            caps.setdefault(entry.event.name, []).append((milliseconds(entry.at), entry.event.amount))
    return caps


def _shared_charts(dispatcher: Dispatcher, log: Log, day: str | None, budgets: tuple[str, ...]) -> list[Chart]:
    summaries, read = every_summary(log), cache(partial(_read_changes, dispatcher))

    def changes(summary: Summary, day: str | None = None) -> list[Change]:
        """A damaged experiment is drawn as one hold, of the amount that the shared limits count."""
        if not summary.damage:
            with suppress(*UNREADABLE):
                return read(summary.id).all if day is None else read(summary.id).by_day[day]
        at = f"{day or min(summary.by_day, default=summary.last_at[:10])}T00:00:00.000Z"
        return [(milliseconds(at), [0, 0, summary.committed if day is None else summary.by_day[day]])]

    caps, charts = _caps(log) if budgets else {}, []
    if day is not None:
        points = points_of(change for one in summaries if day in one.by_day for change in changes(one, day))
        charts.append(Chart(DAY, f"Day {day} UTC", points, _caps(log, day).get(DAY, [])))
    for budget in budgets:
        points = points_of(change for one in summaries if budget in one.joins for change in changes(one))
        charts.append(Chart(f"budget {budget}", f"Budget {budget}", points, caps.get(budget, [])))
    return charts


def _read_changes(dispatcher: Dispatcher, name: str) -> Changes:
    with queries.opened(dispatcher, name) as (_, replay):
        return Changes(queries.intervals(replay))
