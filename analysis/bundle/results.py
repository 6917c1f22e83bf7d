"""The files that follow from a bundle's own log. An export writes them, and a check writes them again to compare."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import msgspec
from msgspec import structs

from earmark.analysis.bundle.files import DATABASE, OVERVIEW, RESULTS, SCORES, SPEND, VERDICTS, pretty
from earmark.analysis.bundle.overview import categories_of, overview_of
from earmark.analysis.bundle.values import Values
from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.figures.sql_tables import write_projections
from earmark.analysis.reporting.render import report_files
from earmark.analysis.reporting.replies import Replies
from earmark.analysis.reporting.report_data import Report, gather
from earmark.analysis.reporting.spending import SpendTally
from earmark.analysis.state.audit import Line, line_of
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.scores import SCORE_COLUMNS, flat, has_strengths
from earmark.analysis.text import write_csv
from earmark.ledger.format.events import Amended, Frozen
from earmark.ledger.rules.experiment import Experiment

COLUMNS: dict[str, Sequence[str]] = {
    SCORES: SCORE_COLUMNS,
    SPEND: Line.__struct_encode_fields__,
    VERDICTS: ("name", "kind", "verdict", "verdict_as_frozen", "labels"),
}


def columns_of(name: str, experiment: Experiment) -> Sequence[str]:
    return [*COLUMNS[name], *["strength"] * (name == SCORES and has_strengths(experiment))]


def write_derived(score_set: ScoreSet, folder: Path, *, database: bool) -> tuple[Report, list[str]]:
    """The report, and the names of the files written."""

    def write_table(name: str, rows: Iterable[Sequence[object]]) -> None:
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            write_csv(columns_of(name, score_set.replay.experiment), rows, file)

    replay = score_set.replay
    tally, replies = SpendTally(replay.experiment), Replies(replay)
    attempts = map(replies.add, map(tally.add, replay.experiment.attempts.records()))
    write_table(SPEND, map(structs.astuple, map(line_of, attempts)))
    graded = has_strengths(replay.experiment)
    write_table(SCORES, ((*flat(one), one.context.strength) if graded else flat(one) for one in score_set.rows))
    report = gather(score_set, tally.result())
    write_table(VERDICTS, _verdict_rows(report))
    pages: dict[str, Iterable[bytes]] = {name: [data] for name, data in _designs(replay)}
    pages[OVERVIEW] = [pretty(overview_of(replay, categories_of(score_set.rows)))]
    pages[RESULTS] = [msgspec.json.encode(msgspec.convert(report, Values, from_attributes=True)), b"\n"]
    pages |= {f"report/{name}": parts for name, parts in report_files(report, score_set, replies).items()}
    for name, parts in pages.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("wb") as page:
            page.writelines(parts)
    if database:
        with closing(sqlite3.connect(folder / DATABASE)) as connection:
            write_projections(score_set, connection)
    return report, [*COLUMNS, *pages, *[DATABASE] * database]


def _verdict_rows(report: Report) -> Iterator[Sequence[object]]:
    if report.answers_withheld:  # a rule would judge the gaps, and not the experiment
        return
    as_frozen = report.as_frozen or report.registered
    in_force, frozen = report.registered.outcomes(), as_frozen.outcomes()
    for name, kind in {one.name: one.kind for one in (*as_frozen.verdicts, *report.registered.verdicts)}.items():
        yield name, kind, in_force.get(name), frozen.get(name), "; ".join(report.labels)


def _designs(replay: Replay) -> Iterator[tuple[str, bytes]]:
    """The freeze and each amendment, laid out for reading, with whatever of their wording is published."""
    chain = replay.experiment.chain
    registering = [(entry, entry.event) for entry in replay.experiment.history]
    for number, (entry, event) in enumerate((e, kind) for e, kind in registering if isinstance(kind, Frozen | Amended)):
        body = msgspec.json.decode(entry.body, type=dict[str, msgspec.Raw])
        terms = msgspec.json.decode(body.pop("registration"), type=dict[str, msgspec.Raw])["design"]
        wording, protocol = chain.content(event.registration.wording), chain.content(event.registration.protocol)
        page = {
            "event": entry.number,
            "at": entry.at,
            "digest": entry.hash.hex(),
            **body,
            "design": terms,
            "wording": wording and msgspec.json.decode(wording.data, type=dict[str, str]),
            "protocol": protocol and protocol.text,
        }
        yield f"design/amendment-{number}.json" if number else "design/frozen.json", pretty(page)
