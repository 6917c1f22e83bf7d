"""The order and wording of a report: verdicts first, then figures, then everything that qualifies them."""

from collections.abc import Iterator

from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.reporting import plots
from earmark.analysis.reporting.amendments import amendments_section
from earmark.analysis.reporting.blocks import (
    Block,
    Facts,
    Folded,
    Heading,
    Plot,
    Plots,
    Text,
    Verbatim,
    grid,
    when,
)
from earmark.analysis.reporting.exploration import has_too_many_pairs
from earmark.analysis.reporting.figures import exploration, registered_figure
from earmark.analysis.reporting.methods import methods_section
from earmark.analysis.reporting.opening import overview
from earmark.analysis.reporting.pilots import pilots_section
from earmark.analysis.reporting.replies import Replies
from earmark.analysis.reporting.report_data import Report
from earmark.analysis.reporting.rulings import verdicts_section
from earmark.analysis.reporting.stops import early_stops
from earmark.analysis.state.missing import IN_BATCH, Missing
from earmark.analysis.state.status import CellsWithoutAnswers
from earmark.analysis.text import counted
from earmark.ledger.money import money, places_needed

SIMULATED = "Simulated. The replies are from a simulated marketplace: no model judged anything, and no money was spent."

_MAX_CELLS_LISTED = 2000


def _state_of(missing: Missing) -> str:
    """Only a line of a batch can outlive the process that sent it."""
    lost = missing.state == "in_flight" and not missing.reason.startswith(IN_BATCH)
    return "in doubt" if lost else missing.state.replace("_", " ")


def opening(report: Report, score_set: ScoreSet) -> Iterator[Block]:
    """What a reader must know before any number."""
    yield from [Text(SIMULATED, "warning")] * report.simulated
    yield Facts(overview(report, score_set))
    yield from (Text(line, "warning") for line in _warnings(report))


def _warnings(report: Report) -> list[str]:
    cells, found = report.status.cells, []
    if report.answers_withheld:
        found.append("Answers are withheld from this copy, so scores and verdicts cannot be computed from it.")
    elif lacking := sum(len(group.cells) for group in report.missing):
        found.append(
            f"{lacking:,} of {counted(lacking + cells.valid, 'cell')} got no valid answer. "
            "The results rest on the others."
        )
    return found + [change.describe() for change in report.runner_changes]


def summary(report: Report) -> list[tuple[str, str]]:
    status, spend = report.status, report.status.spend
    facts = [("Frozen", when(report.frozen_at)), ("As of", f"{when(status.last_at)}, {status.state}")]
    if isinstance(status.cells, CellsWithoutAnswers):
        facts.append(("Cells", f"{status.cells.withheld:,} of {status.cells.total:,} answered, and withheld"))
    elif status.cells.total:
        facts.append(("Cells", f"{status.cells.valid:,} valid of {status.cells.total:,}"))
    if status.cells.superseded:
        facts.append(("Superseded", counted(status.cells.superseded, "cell")))
    if report.imports:
        facts.append(("Imported", counted(sum(one.rows for one in report.imports), "score")))
    facts.append(("Committed", f"{money(spend.committed)} of {money(spend.cap)}"))
    if status.pilots:
        facts.append(("Pilots", f"{len(status.pilots):,}, for another {money(spend.pilots)}"))
    return [*facts, ("Amendments", f"{len(report.amendments):,}" if report.amendments else "none")]


def lay_out(report: Report, score_set: ScoreSet, replies: Replies) -> Iterator[Block]:
    design = score_set.design
    yield from verdicts_section(report, design, score_set.replay.experiment.registrations[0].design)
    yield from early_stops(report.id, report.registered.stops)
    if report.registered.figures:
        yield Heading("Registered figures")
        ranged = any(row.interval for result in report.registered.figures.values() for row in result.rows)
        sampled = f"clusters of items, by {design.analysis.cluster}" if design.analysis.cluster else "items"
        ranges = f"Ranges are {design.analysis.confidence * 100:g}% intervals over {sampled}; Methods names each kind. "
        yield Text(f"{ranges * ranged}On the web page, a value or an item's name opens the replies behind it.", "note")
        results = report.registered.figures
        common = set.intersection(*(set(result.notes) for result in results.values()))
        yield from (Text(note, "warning") for note in sorted(common))
        for name, result in results.items():
            yield from registered_figure(design, name, result, common, report.registered.verdicts)
    if score_set.earlier and design.reuse is not None:
        yield Heading(f"Providers, against {design.reuse.experiment}", 3)
        if report.rerouted:
            rows = ((one.item, one.seat, one.earlier, one.now) for one in report.rerouted)
            yield grid(("Item", "Seat", "Earlier", "Now"), rows)
        else:
            yield Text("No shared item and seat was served under another provider or model name.")
        yield Text("The same names do not show that the same weights were served.", "note")
    if report.exploratory:
        yield Heading("Exploratory")
        yield Text(
            "These tables were not registered. They leave out invalid replies, but nothing that a criterion excludes.",
            "note",
        )
        for found in report.exploratory:
            yield from exploration(found)
    if has_too_many_pairs(design):
        yield Text("There are too many pairs of arms to give each an exploratory section.", "note")
    yield from _safeguards(report)
    yield from pilots_section(report.status)
    yield from amendments_section(report, score_set, replies)
    yield from _missing(report)
    yield from _spend(report)
    yield from methods_section(report, score_set)
    yield from _record(report, score_set)


def _safeguards(report: Report) -> Iterator[Block]:
    if report.gates:
        yield Heading("Gates and controls")
        rows = (
            (one.stage, one.seat, "passed" if one.passed else "failed", "; ".join(one.missed)) for one in report.gates
        )
        yield grid(("Stage", "Seat", "Verdict", "Checks missed"), rows)
    if report.critic:
        yield Heading("The critic")
    for critic in report.critic:
        yield Text(f"Its verdict: {critic.verdict}")
        findings = (
            (
                one.id + ", blocking" * one.blocking,
                one.text,
                f"{answer.decision}ed: {answer.reason}" if answer else "none",
            )
            for one, answer in critic.findings
        )
        if critic.findings:
            yield grid(("Finding", "Text", "Disposition"), findings)


def _missing(report: Report) -> Iterator[Block]:
    yield Heading("Missing data")
    if report.missing:
        rows = ((one.seat, _state_of(one), one.reason, len(one.cells)) for one in report.missing)
        yield grid(("Seat", "State", "Reason", "Cells"), rows, "<<<>")
        lines = [f"{cell}  {group.reason}" for group in report.missing for cell in group.cells]
        more = [f"and {len(lines) - _MAX_CELLS_LISTED:,} more, in report.json"] * (len(lines) > _MAX_CELLS_LISTED)
        yield Folded(f"Each cell ({len(lines):,})", [Verbatim("\n".join(lines[:_MAX_CELLS_LISTED] + more))])
    elif report.status.cells.total or not report.imports:
        yield Text("Every cell in force has a valid answer." if report.status.cells.total else "There are no cells.")
    if report.asked_again:
        yield Heading("Further asks", 3)
        yield Text("These cells were asked again after an invalid reply. The first valid reply counts.", "note")
        asked = ((one.seat, one.cells, one.asks, one.made_valid) for one in report.asked_again)
        yield grid(("Seat", "Cells", "Further asks", "Made valid"), asked, "<>>>")
        firsts = [f"{cell}  attempt {n}: {why}" for one in report.asked_again for cell, n, why in one.first_replies]
        more = [f"and {len(firsts) - _MAX_CELLS_LISTED:,} more, in report.json"] * (len(firsts) > _MAX_CELLS_LISTED)
        yield Folded(f"Each first reply ({len(firsts):,})", [Verbatim("\n".join(firsts[:_MAX_CELLS_LISTED] + more))])
    if report.imports:
        yield Heading("Imported ratings", 3)
        yield Text(
            "Made elsewhere, and perhaps known before the freeze. The log shows only when they were added.",
            "note",
        )
        yield grid(
            ("Source", "Added", "Scores"), ((one.source, when(one.at), one.rows) for one in report.imports), "<<>"
        )
        covered = ((one.stage, one.seat, one.scores, one.blank, one.absent) for one in report.coverage)
        yield grid(("Stage", "Seat", "Scores", "Blank", "Absent"), covered, "<<>>>")
        yield Text("Absent: scored by another imported seat, and not by this one.", "note")


def _spend(report: Report) -> Iterator[Block]:
    spend, total = report.spend, report.status.spend
    yield Heading("Spend", tags=["simulated"] * report.simulated)
    if not spend.committed_over_time:
        yield Text("No call was made.")
        return
    yield Text(
        f"{money(total.committed)} is committed under a cap of {money(total.cap)}, "
        f"over {counted(report.status.attempts, 'attempt')}: "
        f"{money(total.billed)} billed, {money(total.estimated)} estimated from token counts, "
        f"and {money(total.held)} held "
        f"because its cost is unknown. The peak, with calls in flight, was {money(total.peak)}."
    )
    caption = "Each attempt counts when it was reserved, at what it is now known to cost. Times are UTC."
    yield Plots(
        [Plot("Committed, against the cap", plots.spend(spend.committed_over_time, spend.cap_over_time))], caption
    )
    groups = {"Seat": spend.by_seat, "Stage": spend.by_stage, "Day": spend.by_day}
    amounts = {
        f"{title} {name}": (one.attempts, (one.committed, one.billed, one.estimated, one.held))
        for title, totals in groups.items()
        for name, one in totals.items()
    }
    places = places_needed(amount for _, own in amounts.values() for amount in own)
    rows = (
        (name, attempts, *(money(one, places if one != "0" else 2) for one in own))
        for name, (attempts, own) in amounts.items()
    )
    yield grid(("", "Attempts", "Committed", "Billed", "Estimated", "Held"), rows, "<>>>>>")
    for title, lines in (("Billed above their worst case", spend.overruns), ("Held", spend.held)):
        if lines:
            yield Heading(title, 3)
            attempts = (
                (one.attempt, one.cell, one.outcome, money(one.reserved), money(one.committed)) for one in lines
            )
            yield grid(("Attempt", "Cell", "Outcome", "Reserved", "Committed"), attempts, "><<>>")


def _record(report: Report, score_set: ScoreSet) -> Iterator[Block]:
    design, chain = score_set.design, score_set.replay.experiment.chain
    yield Heading("The record")
    if design.seats:
        adaptive = {seat for one in report.amendments for seat in one.adaptive_seats}
        rows = (
            (
                name,
                seat.model,
                design.providers[seat.provider].kind if seat.provider in design.providers else "",
                seat.role + ", adaptive" * (name in adaptive),
            )
            for name, seat in design.seats.items()
        )
        yield grid(("Seat", "Model", "Provider", "Role"), rows)
    if (protocol := chain.content(score_set.registration.protocol)) is None:
        yield Text("The protocol is withheld.", "note")
    elif protocol.data:
        yield Folded("The protocol", [Verbatim(protocol.text)])
    closed = "" if report.status.state == "closed" else " The experiment is not closed, so more may follow."
    yield Text(f"Every number here is replayed from a log of {counted(report.status.events, 'event')}.{closed}")
    yield Verbatim(f"freeze  {report.freeze_digest}\nhead    {report.status.head}")
