"""What the page shows of an experiment as a whole, and of the limits that experiments share."""

from contextlib import suppress

from msgspec import Struct

from earmark.analysis.state.damage import UNREADABLE, every_summary
from earmark.analysis.state.shared_limits import DAY
from earmark.analysis.state.status import Status, status_of
from earmark.analysis.state.summary import Summary, read_summary
from earmark.dispatcher.daemon.page.followed import Followed
from earmark.dispatcher.daemon.page.history import AmendmentView, Note, view_amendment
from earmark.dispatcher.daemon.page.journal import AttemptRow
from earmark.dispatcher.daemon.page.series import Chart, Series, Step, milliseconds, summed
from earmark.ledger.errors import Refused
from earmark.ledger.format.events import LEDGER_STREAM, BudgetSet

ATTEMPTS_A_PAGE = 10


class ExperimentView(Struct, frozen=True):
    status: Status
    gateway: bool
    models: dict[str, str]
    charts: list[Chart]
    attempts: list[AttemptRow]
    amendments: list[AmendmentView]
    notes: list[Note]


class GridView(Struct, frozen=True):
    """Apart from the rest, which can be shown while the replay that this needs is still being made."""

    hidden: bool
    letters: dict[str, str]


class SharedView(Struct, frozen=True):
    day: str
    days: list[str]
    charts: list[Chart]


def view_experiment(followed: Followed, name: str, before: int | None) -> ExperimentView:
    """Lists the latest attempts, or those just before the one numbered `before`."""
    journal = followed.journal(name)
    design, count = journal.design, journal.attempt_count
    newest = count if before is None else min(before - 1, count)
    # A day's chart reads every experiment of that day, so it is drawn here only where a day cap makes it matter.
    day = max(journal.by_day, default=None) if DAY in _caps(followed) else None
    shared = _shared_charts(followed, day, design.budget.join)
    return ExperimentView(
        status=status_of(read_summary(followed.log, name), live=True),
        gateway=not design.stages,
        models={seat: one.model for seat, one in design.seats.items()},
        charts=journal.charts() + shared,
        attempts=[journal.row(number) for number in range(newest, max(0, newest - ATTEMPTS_A_PAGE), -1)],
        amendments=[view_amendment(at, event) for at, event in journal.amendments],
        notes=list(reversed(journal.notes)),
    )


def view_grid(followed: Followed, name: str) -> GridView:
    letters = followed.grid(name).letters() if followed.journal(name).design.stages else {}
    return GridView(followed.hides_scores(name), letters)


def view_shared(followed: Followed, today: str, day: str | None) -> SharedView:
    log = followed.log
    days = {today, *(one for summary in every_summary(log) for one in summary.by_day)}
    if (day := day or today) not in days:
        raise Refused(f"nothing was spent on {day!r}")
    budgets = tuple(name for name, caps in _caps(followed).items() if name != DAY and caps[-1][1] is not None)
    return SharedView(day, sorted(days, reverse=True), _shared_charts(followed, day, budgets))


def _caps(followed: Followed, until_day: str | None = None) -> dict[str, list[Step]]:
    caps: dict[str, list[Step]] = {}
    for entry in followed.log.entries(LEDGER_STREAM):
        if isinstance(entry.event, BudgetSet) and (until_day is None or entry.at[:10] <= until_day):
            caps.setdefault(entry.event.name, []).append((milliseconds(entry.at), entry.event.amount))
    return caps


def _shared_charts(followed: Followed, day: str | None, budgets: tuple[str, ...]) -> list[Chart]:
    summaries = every_summary(followed.log)
    caps, charts = _caps(followed) if budgets else {}, []
    if day is not None:
        points = summed(_series(followed, one, day) for one in summaries if day in one.by_day)
        charts.append(Chart(DAY, f"Day {day} UTC", points, _caps(followed, day).get(DAY, [])))
    for budget in budgets:
        points = summed(_series(followed, one) for one in summaries if budget in one.joins)
        charts.append(Chart(f"budget {budget}", f"Budget {budget}", points, caps.get(budget, [])))
    return charts


def _series(followed: Followed, summary: Summary, day: str | None = None) -> Series:
    """A damaged experiment is drawn as one hold, of the amount that the shared limits count."""
    if not summary.damage:
        with suppress(*UNREADABLE):
            journal = followed.journal(summary.id)
            return journal.whole if day is None else journal.by_day[day]
    at = f"{day or min(summary.by_day, default=summary.last_at[:10])}T00:00:00.000Z"
    series = Series()
    series.note(milliseconds(at), (0, 0, summary.committed if day is None else summary.by_day[day]))
    return series


def view_report(followed: Followed, name: str) -> dict[str, str]:
    if followed.hides_scores(name):
        raise Refused(f"{name} is unfinished and its report would show its scores; reveal them first")
    from earmark.analysis.reporting.render import render_report

    return {"html": render_report(followed.grid(name).replay)["report.html"].decode()}
