"""Every number of a report, as one value. This is `report.json`, and the two pages are laid out from it."""

from msgspec import Struct, structs

from earmark.analysis.figures.columns import Scores
from earmark.analysis.figures.exact import grouped
from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.instruments.critique import Finding
from earmark.analysis.reporting.exploration import Exploration, explore
from earmark.analysis.reporting.removed_rules import RemovedRule, removed_rules
from earmark.analysis.reporting.spending import Spending
from earmark.analysis.state.amended_reading import DECIDE_NO_RESULT
from earmark.analysis.state.further_asks import AskedAgain, asked_again
from earmark.analysis.state.gates import WordedVerdict, worded
from earmark.analysis.state.missing import Missing, missing_cells
from earmark.analysis.state.runner_changes import RunnerChange, runner_changes
from earmark.analysis.state.scores import fields
from earmark.analysis.state.status import Status, status_of
from earmark.analysis.state.summary import summarise
from earmark.analysis.verdicts.results import Results, results_of
from earmark.ledger.format import events


class Amendment(Struct, frozen=True):
    event: int
    at: str
    reason: str
    seen: str
    judge_visible: bool
    changes: tuple[events.Change, ...]
    new_cells: int
    superseded_cells: int
    adaptive_seats: tuple[str, ...]
    reread: tuple[events.Reread, ...]


class Import(Struct, frozen=True):
    event: int
    at: str
    source: str
    rows: int


class Coverage(Struct, frozen=True):
    """An imported seat has no cells to be missing, so it is measured against what any imported seat scored."""

    stage: str
    seat: str
    scores: int
    blank: int
    absent: int


class Critic(Struct, frozen=True):
    verdict: str
    findings: list[tuple[Finding, events.Disposed | None]]


class Rerouted(Struct, frozen=True):
    item: str
    seat: str
    earlier: str
    now: str


class Report(Struct, frozen=True):
    id: str
    title: str
    authors: tuple[str, ...]
    simulated: bool
    labels: tuple[str, ...]
    limits: tuple[str, ...]
    forecasts: tuple[str, ...]
    frozen_at: str
    freeze_digest: str
    answers_withheld: bool
    status: Status
    registered: Results
    as_frozen: Results | None  # only after an amendment
    removed: list[RemovedRule]
    exploratory: list[Exploration]
    rerouted: list[Rerouted]
    gates: list[WordedVerdict]
    critic: list[Critic]
    amendments: list[Amendment]
    runner_changes: list[RunnerChange]
    imports: list[Import]
    coverage: list[Coverage]
    missing: list[Missing]
    asked_again: list[AskedAgain]
    spend: Spending


def gather(score_set: ScoreSet, spending: Spending) -> Report:
    replay, design = score_set.replay, score_set.design
    experiment = replay.experiment
    history = experiment.history
    amendments = [
        Amendment(
            *(entry.number, entry.at, one.reason, one.seen.describe(), one.judge_visible, one.changes),
            *(one.new_cells, one.superseded_cells, one.adaptive_seats, one.reread),
        )
        for entry in history
        if isinstance(one := entry.event, events.Amended)
    ]
    as_frozen, registered = _as_frozen_and_in_force(score_set) if amendments else (None, results_of(score_set))
    return Report(
        id=design.id,
        title=design.title or design.id,
        authors=design.authors,
        simulated=experiment.simulated,
        labels=design.labels,
        limits=design.limits,
        forecasts=design.forecasts,
        frozen_at=history[0].at,
        freeze_digest=history[0].hash.hex(),
        answers_withheld=replay.answers_withheld,
        status=_status(score_set),
        as_frozen=as_frozen,
        removed=[] if as_frozen is None else removed_rules(score_set, as_frozen),
        registered=registered,
        exploratory=explore(score_set),
        rerouted=_rerouted(score_set),
        gates=[worded(experiment.design, one) for one in experiment.gates.values()],
        critic=[
            Critic(critique.verdict, [(one, replay.dispositions.get((cell, one.id))) for one in critique.findings])
            for cell, critique in replay.critiques.items()
        ],
        amendments=amendments,
        runner_changes=runner_changes(experiment),
        imports=[
            Import(entry.number, entry.at, entry.event.source, entry.event.rows)
            for entry in history
            if isinstance(entry.event, events.Imported)
        ],
        coverage=_coverage(score_set),
        missing=missing_cells(replay),
        asked_again=asked_again(experiment, replay.reader),
        spend=spending,
    )


def _status(score_set: ScoreSet) -> Status:
    status = status_of(summarise(score_set.replay), live=False)
    if score_set.statistics >= 2:
        return status
    cells = status.cells  # version 1 counted the superseded cells in the total
    return structs.replace(status, cells=structs.replace(cells, total=cells.total + cells.superseded))


def _as_frozen_and_in_force(score_set: ScoreSet) -> tuple[Results, Results]:
    frozen = score_set.replay.experiment.registrations[0].design
    if not (frozen.figures or frozen.predictions or frozen.criteria):  # then nothing would read a second replay
        return Results([], {}), results_of(score_set)
    then = ScoreSet(score_set.replay, as_frozen=True, statistics=score_set.statistics)
    now = structs.replace(score_set.design, **{key: getattr(frozen, key) for key in DECIDE_NO_RESULT})
    # As text, since equal designs may list their figures in another order, or write a bar as 3.0 and not 3.
    if score_set.statistics >= 2 and then.replay is score_set.replay and repr(now) == repr(frozen):
        return (results := results_of(score_set)), results
    as_frozen = results_of(then)
    del then  # or both sets of scores would be in memory at once
    return as_frozen, results_of(score_set)


def _rerouted(score_set: ScoreSet) -> list[Rerouted]:
    """Where a seat was served by other providers, or under other model names, than in the earlier experiment."""

    def routes(rows: Scores) -> dict[tuple[str, str], str]:
        served = grouped(
            (row for row in rows.firsts("item", "seat", "model", "provider") if row.context.route),
            fields("item", "seat"),
        )
        return {key: "; ".join(sorted({row.context.route for row in own})) for key, own in served.items()}

    before = routes(score_set.earlier)
    now = routes(score_set.judging) if before else {}
    return [Rerouted(*key, before[key], route) for key, route in sorted(now.items()) if before.get(key, route) != route]


def _coverage(score_set: ScoreSet) -> list[Coverage]:
    imported, found = score_set.rows.only(lambda row: row.context.imported is not None, "imported"), []
    for stage, rows in imported.by("stage").items():
        places = len(rows.firsts("condition", "item", "unit", "pass_", "order", "measure"))
        given, blank = (own.counts(fields("seat"), "seat") for own in (rows, rows.where(~rows.is_valid())))
        found += [Coverage(stage, seat, n - blank[seat], blank[seat], places - n) for seat, n in sorted(given.items())]
    return found
