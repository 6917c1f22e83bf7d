"""The raw replies behind the scores, packed so that the page parses only those of the item that is opened."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from earmark.analysis.figures.exact import grouped
from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.scores import CompactScore, fields
from earmark.ledger.rules.attempt import Attempt, Phase

ITEMS_PER_PACK = 250
REPLY_CHARACTERS = 20_000_000
QUOTED_CHARACTERS = 10_000_000
MIN_REPLY_CHARACTERS = 100

_WITHHELD = "[withheld]"
_asked_in = fields("stage", "condition", "seat", "pass_", "order")
_answer_in = fields("stage", "condition", "seat", "pass_", "order", "revision")


def packed_replies(score_set: ScoreSet, replies: "Replies") -> Iterator[str]:
    """JSON for script elements: the names of the items, then a pack for every ITEMS_PER_PACK of them.

    A pack is its distinct strings, and for each item its answers as lists of indices: what was asked, who served it,
    why it is missing, the reply, then each score and its evidence.
    """
    by_item = grouped(score_set.rows, fields("item"))
    items = [item for item in score_set.item_ids if item in by_item]
    yield _script_safe({"items": items, "per_pack": ITEMS_PER_PACK})
    quoter = _Quoter(score_set)
    for start in range(0, len(items), ITEMS_PER_PACK):
        strings: dict[str, int] = {}
        pack = [
            [
                [strings.setdefault(text, len(strings)) for text in _answer(rows, replies, quoter)]
                for rows in grouped(sorted(by_item.pop(item), key=_asked_in), _answer_in).values()
            ]
            for item in items[start : start + ITEMS_PER_PACK]
        ]
        yield _script_safe([list(strings), pack])


def _script_safe(value: object) -> str:
    return msgspec.json.encode(value).decode().replace("<", "\\u003c")


class Replies:
    """Give it every attempt, in order: replies are far quicker to fetch so. Each is cut to its share of the page."""

    def __init__(self, replay: Replay) -> None:
        self._answers = replay.answers
        self._limit = max(MIN_REPLY_CHARACTERS, REPLY_CHARACTERS // max(1, replay.experiment.cells.called))
        self._texts = [""]  # by attempt number

    def add(self, attempt: Attempt) -> Attempt:
        text = ""
        if attempt.phase is Phase.RESPONDED and attempt.cell_number:
            answer = self._answers.of(attempt)
            text = _WITHHELD if answer is None else answer.decode(errors="replace")
            if len(text) > self._limit:
                text = f"{text[: self._limit]}\n[cut here, of {len(text):,} characters]"
        self._texts.append(sys.intern(text))
        return attempt

    def text(self, score: CompactScore) -> str:
        return self._texts[score.attempt or 0]


def _answer(rows: list[CompactScore], replies: Replies, quoter: "_Quoter") -> list[str]:
    first = rows[0].context
    asked = f"{first.seat} \u00b7 {first.stage} {first.condition} \u00b7 pass {first.pass_} {first.order}"
    if first.imported is not None:
        texts = [asked, f"Imported: {first.imported}", "", ""]
    else:
        texts = [asked, first.route, first.reason or "", replies.text(rows[0])]
    for row in rows:
        if row.value is not None or row.context.imported is not None:
            unit = "" if row.context.unit is None else f"unit {row.context.unit}, "
            texts += (
                f"{unit}{row.context.measure}: {'blank' if row.value is None else row.value}",
                quoter.quote(row) if row.context.evidence else "",
            )
    return texts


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
