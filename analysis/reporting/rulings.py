"""The verdicts of a report, each with its evidence and with what amendments did to it."""

from collections import Counter
from collections.abc import Callable, Iterator

from earmark.analysis.figures.table import Key
from earmark.analysis.reporting.blocks import Block, Bullets, Heading, Text, VerdictBlock
from earmark.analysis.reporting.removed_rules import RemovedRule
from earmark.analysis.reporting.report_data import Report
from earmark.analysis.reporting.text_layout import joined, rows_named
from earmark.analysis.verdicts.claims import TestedRows
from earmark.analysis.verdicts.evaluate import Verdict, listed
from earmark.analysis.verdicts.figure_set import figures_read
from earmark.ledger.design import Design

KINDS = {"prediction": "Predictions", "criterion": "Failure criteria"}
_MAX_EVIDENCE = 20
_MEANINGS = {
    "indeterminate": "Indeterminate: the data do not decide it.",
    "void": "Void: a condition for testing it was not met.",
    "fired": "Fired: the problem that it watches for was found.",
    "clear": "Clear: the problem that it watches for was not found.",
}


def tally(report: Report, kind: str) -> str:
    """Empty if there is no rule of this kind."""
    frozen = (report.as_frozen or report.registered).outcomes()
    outcomes = [
        one.verdict
        + (
            " (added by amendment)"
            if one.name not in frozen
            else f" ({frozen[one.name]} as frozen)" * (frozen[one.name] != one.verdict)
        )
        for one in report.registered.verdicts
        if one.kind == kind
    ]
    outcomes += [f"{one.verdict.verdict} (removed by amendment)" for one in report.removed if one.verdict.kind == kind]
    return ", ".join(f"{count} {outcome}" for outcome, count in Counter(outcomes).items())


def verdicts_section(report: Report, design: Design, frozen: Design) -> Iterator[Block]:
    yield Heading("Verdicts")
    if not (report.registered.verdicts or report.removed):
        yield Text("The design registers no prediction and no failure criterion.")
    for kind, title in KINDS.items():
        own = [_ruling(report, design, frozen, one) for one in report.registered.verdicts if one.kind == kind]
        own += [_removed(design, one) for one in report.removed if one.verdict.kind == kind]
        if own:
            yield Heading(title, 3, [tally(report, kind)])
            if meanings := [text for word, text in _MEANINGS.items() if any(one.verdict == word for one in own)]:
                yield Text(" ".join(meanings), "note")
            yield from own
    for title, lines in (("Forecasts, in words", report.forecasts), ("Limits", report.limits)):
        if lines:
            yield Heading(title, 3)
            yield Bullets(lines)


def _places(verdict: Verdict, keys_of: Callable[[TestedRows], tuple[Key, ...]]) -> dict[str, str]:
    """By figure: its name, with the rows in question."""
    return {
        one.figure: one.figure + f" ({rows_named(keys)})" * any(keys) for one in verdict.rows if (keys := keys_of(one))
    }


def _notes(design: Design, verdict: Verdict) -> list[str]:
    notes = list(verdict.notes)
    if verdict.spans_bar:
        places = _places(verdict, lambda one: one.spanning)
        notes.append(
            f"The {design.analysis.confidence * 100:g}% interval of "
            f"{listed([places.get(name, name) for name in verdict.spans_bar])} spans the bar, "
            "so other items could give another verdict."
        )
    if verdict.tripped_by:
        notes.append(f"Tripped by {listed(verdict.tripped_by)}.")
    if verdict.before_exclusions is not None:
        notes.append(f"Before exclusions: {verdict.before_exclusions}.")
    if verdict.missing:
        lacking = joined(list(_places(verdict, lambda one: one.lacking).values()))
        notes.append(
            f"Its figures lack {verdict.missing:,} of the values asked for{f', in {lacking}' * bool(lacking)}."
        )
    return notes


def _ruling(report: Report, design: Design, frozen: Design, verdict: Verdict) -> VerdictBlock:
    name, notes = verdict.name, _notes(design, verdict)
    rule = design.predictions.get(name) or design.criteria[name]
    if report.as_frozen is not None:
        was = next((one for one in report.as_frozen.verdicts if one.name == name), None)
        changed = rule != (frozen.predictions.get(name) or frozen.criteria.get(name))
        if was is None:
            notes.append("Added by an amendment.")
        elif changed or (was.verdict, was.evidence) != (verdict.verdict, verdict.evidence):
            wording = f" Its frozen wording: {was.text}" * (was.text not in ("", verdict.text))
            notes.append(f"{'An amendment changed this rule. ' * changed}As frozen: {was.verdict}.{wording}")
            notes += [f"As frozen: {line}" for line in was.evidence[:_MAX_EVIDENCE] if line not in verdict.evidence]
    figures = sorted({*figures_read(rule), *rule.beside})
    return VerdictBlock(name, verdict.verdict, verdict.text, verdict.evidence[:_MAX_EVIDENCE], notes, figures)


def _removed(design: Design, removed: RemovedRule) -> VerdictBlock:
    one = removed.verdict
    basis = "under the frozen design" if removed.was_frozen else "when it was removed; an earlier amendment added it"
    notes = [f"Removed by amendment {removed.amendment}. This is its verdict {basis}.", *_notes(design, one)]
    return VerdictBlock(one.name, one.verdict, one.text, one.evidence[:_MAX_EVIDENCE], notes, ())
