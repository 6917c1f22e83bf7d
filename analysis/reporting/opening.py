"""A report's first screen, for a reader who has never seen earmark: what was asked, of whom, and what held."""

from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.reporting.methods import asked_in, judged_items
from earmark.analysis.reporting.report_data import Report
from earmark.analysis.reporting.rulings import KINDS, tally
from earmark.analysis.reporting.text_layout import joined
from earmark.analysis.text import counted

_MAX_TASKS = 3


def overview(report: Report, score_set: ScoreSet) -> list[tuple[str, str]]:
    design = score_set.design
    stages = [stage for stage in design.stages if stage.kind == "judging"]
    tasks = list(dict.fromkeys(task for stage in stages for task in asked_in(design, stage, brief=True)))
    found = []
    if tasks:
        more = f"; and {len(tasks) - _MAX_TASKS:,} more, under Methods" * (len(tasks) > _MAX_TASKS)
        found.append(
            ("Asked", f"For {counted(judged_items(score_set), 'item')}: {'; '.join(tasks[:_MAX_TASKS])}{more}.")
        )
    for stop in report.registered.stops:
        told = f"Stage {stop.stage} ended after {stop.items_counted:,} of {stop.items:,} items, by a registered rule."
        found.append(("Early stop", told))
    whom = []
    for role in ("judge", "writer"):
        if seats := [f"{name} ({seat.model})" for name, seat in design.seats.items() if seat.role == role]:
            whom.append(f"{counted(len(seats), role)}: {joined(seats, 3)}.")
    if design.seats:
        whom.append("Each is a seat: one model with fixed settings. A cell is one question, put once to one seat.")
    if imported := sorted({one.seat for one in report.coverage}):
        whom.append(f"Ratings were imported from {joined(imported, 5)}. The tables call each rater a seat.")
    found += [("Of whom", " ".join(whom))] * bool(whom)
    outcomes = [f"{title}: {counts}." for kind, title in KINDS.items() if (counts := tally(report, kind))]
    if outcomes:
        outcomes.append("Each has a registered bar: the value that decides it.")
    found.append(("What held", " ".join(outcomes) or "No prediction was registered."))
    if any(result.floor for result in report.registered.figures.values()):
        found.append(("Floor", "A registered noise level. A difference no larger than it counts as no difference."))
    return found
