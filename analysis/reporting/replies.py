"""The raw replies behind the scores, packed so that the page parses only those of the item that is opened."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import islice, pairwise
from typing import Any

import msgspec
import numpy as np

from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.reporting.blocks import RowLink
from earmark.analysis.reporting.row_replies import RowScores
from earmark.analysis.reporting.text_layout import isolated
from earmark.analysis.state.generation import writers_rows
from earmark.analysis.state.missing import why_missing
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.scores import CompactScore, fields, shown_value
from earmark.analysis.statistics.codes import Codes, numbering, positions_in
from earmark.analysis.verdicts.results import Results
from earmark.ledger.design import CRITIC_STAGE, TIE
from earmark.ledger.format.cells import Cell, read_cells
from earmark.ledger.format.events import Amended
from earmark.ledger.rules.attempt import Attempt, Phase

ITEMS_PER_PACK = 250
REPLY_CHARACTERS = 20_000_000
QUOTED_CHARACTERS = 10_000_000
MIN_REPLY_CHARACTERS = 100

_WITHHELD = "[withheld]"
_ASKED = ("stage", "condition", "seat", "pass_", "order")


def packed_replies(
    score_set: ScoreSet, replies: "Replies", results: Results, links: Sequence[RowLink]
) -> Iterator[str]:
    """JSON for script elements: the items and what lies behind each link, then a pack for each ITEMS_PER_PACK.

    A pack is its distinct strings, and for each item its answers as lists of indices: what was asked, who served it,
    why it is missing, the reply, then each score and its evidence.
    """
    scores, texts, replaced = score_set.rows, _generated(score_set.replay, replies), _replaced(replies)
    items = list(filter({*scores.item_names, *texts, *replaced}.__contains__, score_set.item_ids))
    items += sorted(replaced.keys() - items)
    places = positions_in(items, scores.item_names)  # by the code of the item
    yield _script_safe({"items": items, "per_pack": ITEMS_PER_PACK, **_rows(score_set, results, links, places)})
    judged = _judged(score_set, replies, places, len(items))
    for start in range(0, len(items), ITEMS_PER_PACK):
        strings, pack = numbering(), []
        for item in items[start : start + ITEMS_PER_PACK]:
            answers = (*texts.get(item, ()), *next(judged), *replaced.get(item, ()))
            pack.append([list(map(strings.__getitem__, answer)) for answer in answers])
        yield _script_safe([list(strings), pack])


def _judged(score_set: ScoreSet, replies: "Replies", places: Codes, items: int) -> Iterator[list[tuple[str, ...]]]:
    """The answers of each item of the page. Those with the same scores are worded once."""
    scores = score_set.rows.where(places[score_set.rows.column("item")] >= 0)
    rank = {asked: at for at, asked in enumerate(sorted(scores.distinct(*_ASKED)))}
    asked_in = fields(*_ASKED)
    order = np.lexsort((scores.each(lambda score: rank[asked_in(score)], *_ASKED), places[scores.column("item")]))
    own, firsts = (scores := scores.take(order)).combined("item", *_ASKED, "revision")
    quotes = any(scores.distinct("evidence"))
    pattern, examples = scores.patterns(own, "value", "context", *["item"] * quotes)
    quoter = _Quoter(score_set)
    worded = [_answer(score_set, rows, quoter) for rows in examples]
    answers = (
        (*about, replies.text(attempt), *given)
        for (about, given), attempt in zip(
            map(worded.__getitem__, pattern.data), firsts.column("attempt").data, strict=True
        )
    )
    return (list(islice(answers, n)) for n in np.bincount(places[firsts.column("item")], minlength=items).tolist())


def _rows(score_set: ScoreSet, results: Results, links: Sequence[RowLink], places: Codes) -> dict[str, object]:
    """For each link: its title, its items as runs of positions, and the names of its answers and of its scores."""
    behind, names, rows = RowScores(score_set, results), numbering(), {}
    for link in links:
        scores = score_set.rows.take(places[:0]).with_others(behind.of(link.figure, link.without, link.key))
        at = places[scores.column("item")]
        edges = np.flatnonzero(np.diff(np.bincount(at[at >= 0]) > 0, prepend=False, append=False))
        contexts = scores.distinct("context")
        asked = sorted({_heading(of.stage, of.condition, of.seat, of.pass_, of.order) for of in contexts})
        scored = sorted({_score_name(of.unit, of.measure) for of in contexts})
        rows[link.address] = [
            isolated(link.figure + f": {', '.join(link.key)}" * bool(link.key)),
            [[start, end - start] for start, end in edges.reshape(-1, 2).tolist()],
            *([names[name] for name in own] for own in (asked, scored)),
        ]
    return {"rows": rows, "names": list(names)}


@lru_cache(maxsize=4096)
def _heading(stage: str, condition: str, seat: str, pass_: int, order: str) -> str:
    return isolated(f"{seat} \u00b7 {stage} {condition} \u00b7 pass {pass_} {order}")


def _heading_of(cell: Cell) -> str:
    return _heading(cell.stage, cell.condition, cell.seat, cell.pass_, cell.order)


@lru_cache(maxsize=4096)
def _score_name(unit: str | None, measure: str) -> str:
    return isolated(measure if unit is None else f"unit {unit}, {measure}")


def _generated(replay: Replay, replies: "Replies") -> dict[str, list[list[str]]]:
    found: dict[str, list[list[str]]] = {}
    for row in writers_rows(replay):
        why = why_missing(replay, row.id, row.cell, replay.state_of(row))
        answer = [_heading_of(row.cell), "A writer's text", f"No text: {why}" if why else "", replies.text(row.latest)]
        found.setdefault(row.cell.item, []).append(answer)
    return found


def _replaced(replies: "Replies") -> dict[str, list[list[str]]]:
    found: dict[str, list[list[str]]] = {}
    for one in replies.replaced:
        why = f"Superseded by amendment {one.amendment}, and left out of the amended results."
        answer = [f"Superseded: {_heading_of(one.cell)}", "", why, replies.text(one.attempt)]
        found.setdefault(one.cell.item, []).append(answer)
    return found


def shortened(text: str, limit: int) -> str:
    """Most of what is kept is the end, where a verdict stands."""
    if len(text) <= limit:
        return text
    head = limit // 3
    return f"{text[:head]}\n[{len(text) - limit:,} of {len(text):,} characters cut here]\n{text[head - limit :]}"


def _script_safe(value: object) -> str:
    return msgspec.json.encode(value).decode().replace("<", "\\u003c")


class ReplacedReply(msgspec.Struct, frozen=True):
    amendment: int  # counted from 1
    cell: Cell
    attempt: int


class Replies:
    """Give it every attempt, in order: replies are far quicker to fetch so. Each is cut to its share of the page."""

    def __init__(self, replay: Replay) -> None:
        self._answers, self._experiment = replay.answers, replay.experiment
        self._limit = max(MIN_REPLY_CHARACTERS, REPLY_CHARACTERS // max(1, replay.experiment.cells.called))
        self._texts = [""]  # by attempt number

    def add(self, attempt: Attempt) -> Attempt:
        text = ""
        if attempt.phase is Phase.RESPONDED and attempt.cell_number:
            answer = self._answers.of(attempt)
            text = _WITHHELD if answer is None else shortened(answer.decode(errors="replace"), self._limit)
        self._texts.append(sys.intern(text))
        return attempt

    def text(self, attempt: int | None) -> str:
        return self._texts[attempt or 0]

    @cached_property
    def replaced(self) -> list[ReplacedReply]:
        """Those of the cells that are no longer in force, each with the last amendment that superseded it."""
        experiment, cells = self._experiment, self._experiment.cells
        gone = {row.id: row for row in cells.by("place", cells.in_force) if self.text(row.latest)}
        superseded_by: dict[str, int] = {}
        amendments = (entry.event for entry in experiment.history if gone and isinstance(entry.event, Amended))
        for number, (event, (before, _)) in enumerate(
            zip(amendments, pairwise(experiment.registrations), strict=False), 1
        ):
            if event.superseded_cells:
                superseded_by |= {cell.id: number for cell in read_cells(experiment.chain, before) if cell.id in gone}
        return [
            ReplacedReply(number, row.cell, row.latest)
            for cell, number in superseded_by.items()
            if (row := gone[cell]).cell.stage != CRITIC_STAGE
        ]


def _answer(score_set: ScoreSet, rows: list[CompactScore], quoter: "_Quoter") -> tuple[list[str], list[str]]:
    """What stands before its reply, and after."""
    first = rows[0].context
    asked = _heading(first.stage, first.condition, first.seat, first.pass_, first.order)
    served = first.route if first.imported is None else f"Imported: {first.imported}"
    slots = score_set.arms(rows[0])[:: -1 if first.order == "BA" else 1] if first.order else ()
    if len(slots) == 2:
        served = isolated(f"Slot A: {slots[0]}. Slot B: {slots[1]}. {served}".strip())
    missing = f"No valid answer: {first.reason}" if first.reason and first.imported is None else ""
    texts: list[str] = []
    for row in rows:
        of = row.context
        if row.value is not None or of.imported is not None or (of.reason and not missing):
            value = str(shown_value(row)) if row.value is not None else of.reason or "blank"
            if slots and row.value != TIE and row.value in slots:
                value += f", in slot {'AB'[slots.index(row.value)]}"
            if of.strength:
                value += f", with strength {of.strength}"
            texts += f"{_score_name(of.unit, of.measure)}: {value}", quoter.quote(row) if of.evidence else ""
    return [asked, served, missing], texts


class _Quoter:
    def __init__(self, score_set: ScoreSet) -> None:
        self._score_set = score_set
        self._room = QUOTED_CHARACTERS
        self._read: tuple[str, str] | None = None
        self._spans: dict[str, str] = {}

    def quote(self, row: CompactScore) -> str:
        if self._room <= 0:
            return " ".join(row.context.evidence)
        if self._read != (row.item, row.context.instrument):
            self._read, self._spans = (row.item, row.context.instrument), self._spans_of(row)
        quoted = "\n".join(f"{span}: {self._spans.get(span, _WITHHELD)}" for span in row.context.evidence)
        self._room -= len(quoted)
        return quoted

    def _spans_of(self, row: CompactScore) -> dict[str, str]:
        score_set = self._score_set
        spans: dict[str, str] = {}
        facts, instrument = score_set.items[row.item], score_set.design.instruments.get(row.context.instrument)
        content = score_set.replay.experiment.chain.content(facts.texts)
        if content is not None and instrument is not None and instrument.units is not None:
            with suppress(ValueError, LookupError, TypeError, RecursionError):  # a stranger's materials may be anything
                units: list[Any] = msgspec.json.decode(content.data)[instrument.units]
                for unit, given in zip(facts.units[instrument.units], units, strict=True):
                    text = given if isinstance(given, str) else given["text"]
                    spans |= {span: text[a:b] for span, (a, b) in instrument.spans(unit.id, len(text)).items()}
        return spans
