"""A methods section for a paper, made from the log alone."""

from collections import Counter
from collections.abc import Iterator

from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.instruments.table import kind_of
from earmark.analysis.reporting.analysis_methods import analysis_methods
from earmark.analysis.reporting.blocks import Block, Heading, Text
from earmark.analysis.reporting.report_data import Report
from earmark.analysis.reporting.text_layout import joined
from earmark.analysis.state.scores import fields
from earmark.analysis.text import counted
from earmark.ledger.design import Design, Instrument, Seat, Stage
from earmark.ledger.money import money


def judged_items(score_set: ScoreSet) -> int:
    """Without the fixtures. A study that only generates texts has no scores to tell them apart."""
    return len(score_set.judging.firsts("item") or score_set.item_ids)


def _task(instrument: Instrument, arms: list[str], brief: bool) -> str:
    task, details = kind_of(instrument, shown=tuple(arms)).task(lambda words: joined(words, 4 if brief else 30))
    return task if brief else task + details + f", checked against the field {instrument.gold}" * bool(instrument.gold)


def asked_in(design: Design, stage: Stage, *, brief: bool = False) -> list[str]:
    """Each distinct task of a stage, as the words after "asked to"."""
    arms: dict[str, dict[str, None]] = {}
    for condition, name in design.instruments_of(stage).items():
        if name in design.instruments:
            arms.setdefault(name, {}).update(dict.fromkeys(design.arms_of(design.instruments[name], condition)))
    return list(dict.fromkeys(_task(design.instruments[name], list(own), brief) for name, own in arms.items()))


def methods_section(report: Report, score_set: ScoreSet) -> Iterator[Block]:
    yield Heading("Methods")
    yield Text("Written from the log, for use in a paper. Add where the items came from.", "note")
    parts = {
        "Registration": _registration(report),
        "Models": _models(report, score_set),
        "Procedure": _procedure(report, score_set),
        "Data": _data(report),
        "Analysis": analysis_methods(report, score_set.design, set(score_set.replay.unfinished_stopping_stages())),
    }
    for title, sentences in parts.items():
        if text := " ".join(sentences):
            yield Heading(title, 4)
            yield Text(text)


def _registration(report: Report) -> Iterator[str]:
    if report.simulated:
        yield "All replies were simulated: no model judged anything."
    yield (
        f"The design was frozen with earmark on {report.frozen_at[:10]}, before any call of this study, in a "
        f"hash-chained log (freeze digest {report.freeze_digest})."
    )
    if pilots := report.status.pilots:
        seen = len({item for one in pilots for item in one.items})
        yield (
            f"Before that, we ran {counted(len(pilots), 'pilot')} on {counted(seen, 'item')}, "
            "whose answers could be seen and are not in the results."
        )
    if not report.amendments:
        yield "It was not amended."
    for number, one in enumerate(report.amendments, 1):
        kinds = joined(sorted({change.kind for change in one.changes}))
        yield f"Amendment {number} ({one.at[:10]}; seen by then: {one.seen}) changed the {kinds}."
        yield f"Its reason: {one.reason.rstrip('.')}."
    if report.removed:
        removed = joined([f"{one.verdict.name} ({one.verdict.verdict})" for one in report.removed], 30)
        yield f"Amendments removed {removed}."
    if report.amendments:
        yield "Results are given both as frozen and as amended."


def _settings(seat: Seat) -> str:
    reasoning = seat.reasoning
    settings = {
        "temperature": "at the provider's default" if seat.temperature is None else f"{seat.temperature:g}",
        "top-p": seat.top_p,
        "seed": seat.seed,
        "reasoning effort": reasoning and reasoning.effort,
        "reasoning tokens": reasoning and reasoning.max_tokens,
        "pinned to": seat.pin,
    }
    given = [f"{name} {value}" for name, value in settings.items() if value is not None]
    return ", ".join([*given, f"at most {seat.max_tokens:,} output tokens", *["batch API"] * seat.batch])


def _models(report: Report, score_set: ScoreSet) -> Iterator[str]:
    design = score_set.design
    served = score_set.rows.distinct("seat", "model")
    for name, seat in design.seats.items():
        provider = design.providers[seat.provider].kind if seat.provider in design.providers else seat.provider
        others = sorted(model for own, model in served if own == name and model and model != seat.model)
        yield (
            f"As {seat.role} \u201c{name}\u201d we used {seat.model} (provider kind {provider}; {_settings(seat)})"
            + f", and replies named {joined(others)}" * bool(others)
            + "."
        )
    if days := sorted(report.spend.by_day):
        yield f"Calls were made {f'from {days[0]} to {days[-1]}' if len(days) > 1 else f'on {days[0]}'} (UTC)."


def _procedure(report: Report, score_set: ScoreSet) -> Iterator[str]:
    design = score_set.design
    items = score_set.rows.firsts("stage", "item").counts(fields("stage"), "stage")
    for stage in design.stages:
        who = "raters outside earmark" if stage.imported else joined(design.seats_of(stage), 30)
        count = f"for each of {counted(items[stage.name], 'item')}" if items[stage.name] else "for each item"
        kind = "" if stage.kind == "judging" else f"{stage.kind} "
        yield (
            f"In the {kind}stage {stage.name}, {count}, the design asked {who} "
            f"to {'; and to '.join(asked_in(design, stage))}."
        )
        if stage.conditions:
            yield f"Its conditions were {joined(stage.conditions, 30)}."
        if stage.sample:
            yield f"Its items were a random sample of {stage.sample:,}, drawn at the freeze."
        if stage.passes > 1:
            yield f"Each question was asked {stage.passes:,} times."
        if judged := [one for one in report.gates if one.stage == stage.name]:
            failed = [one.seat for one in judged if not one.passed]
            yield f"Of {counted(len(judged), 'model')} checked, {joined(failed, 30) or 'none'} failed."
    if design.blinding.author_field:
        yield "Judges skipped the items that named them, or their model, vendor or family, as an author."
    if design.blinding.bar_own_family:
        yield "No judge was shown a text that a writer of its own family generated."
    if further := design.failures.ask_again:
        asks, valid = (sum(getattr(one, name) for one in report.asked_again) for name in ("asks", "made_valid"))
        yield (
            f"After an invalid reply a judge was asked again, at most {counted(further, 'time')}, and the first valid "
            f"reply counted: {counted(asks, 'further ask')} gave {counted(valid, 'valid answer')}."
        )
    if findings := sum(len(one.findings) for one in report.critic):
        yield f"A model reviewed the design before the run, and made {counted(findings, 'finding')}."


def _data(report: Report) -> Iterator[str]:
    cells = report.status.cells
    if cells.total and not report.answers_withheld:
        yield f"Of {counted(cells.total, 'planned question')}, {cells.valid:,} got a valid answer."
        causes: Counter[str] = Counter()
        for group in report.missing:
            causes[group.reason] += len(group.cells)
        if saved := sum(stop.saving.calls_saved for stop in report.registered.stops):
            causes["not sent, after a registered early stop"] = saved
        if causes:
            yield f"The others had none: {joined([f'{why} ({n:,})' for why, n in causes.most_common()], 5)}."
    if cells.superseded:
        yield f"Amendments superseded {counted(cells.superseded, 'question')}, which the amended results omit."
    if report.imports:
        yield f"We imported {counted(sum(one.rows for one in report.imports), 'score')} after the freeze."
    if report.status.attempts:
        spend = report.status.spend
        yield (
            f"The study made {counted(report.status.attempts, 'call')}, and committed {money(spend.committed)}, "
            f"of which {money(spend.billed)} is confirmed by bills."
        )
