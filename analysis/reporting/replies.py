"""The raw replies behind the scores, packed so that the page parses only those of the item that is opened."""

from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from typing import Any

import msgspec

from analysis.figures.exact import grouped
from analysis.figures.scope import Scope
from analysis.reading import answer_of
from analysis.score_table import ScoreRow
from ledger.attempt import Phase
from ledger.chain import Chain, Entry
from ledger.content import Content
from ledger.design import Annotation
from ledger.events import Ref
from ledger.sharing import shared

ITEMS_PER_PACK = 250
REPLY_CHARACTERS = 20_000_000
QUOTED_CHARACTERS = 10_000_000
MIN_REPLY_CHARACTERS = 100

_asked_in = attrgetter("stage", "condition", "seat", "pass_", "order")
_answer_in = attrgetter("stage", "condition", "seat", "pass_", "order", "cell")


class RememberingChain:
    """Keeps the replies that a replay reads, up to a limit, so that the report need not fetch each again."""

    def __init__(self, chain: Chain) -> None:
        self.id = chain.id
        self._chain = chain
        self._kept: dict[Ref, Content] = {}
        self._room = REPLY_CHARACTERS

    def entries(self) -> Iterator[Entry]:
        return self._chain.entries()

    def content(self, ref: Ref, seq: int | None = None) -> Content | None:
        found = self._kept.get(ref)
        if found is None and (found := self._chain.content(ref, seq)) and seq is not None and self._room > 0:
            self._kept[ref] = found
            self._room -= len(found.data)
        return found


def packed_replies(scope: Scope) -> Iterator[str]:
    """JSON for script elements: the names of the items, then a pack for every ITEMS_PER_PACK of them.

    A pack is its distinct strings, and for each item its answers as lists of indices: what was asked, who served it,
    why it is missing, the reply, then each score and its evidence.
    """
    by_item = grouped(scope.rows, attrgetter("item"))
    items = [item for item in scope.items if item in by_item]
    yield _script_safe({"items": items, "per_pack": ITEMS_PER_PACK})
    replies, quoter = _replies(scope), _Quoter(scope)
    for start in range(0, len(items), ITEMS_PER_PACK):
        strings: dict[str, int] = {}
        pack = [
            [
                [strings.setdefault(text, len(strings)) for text in _answer(rows, replies, quoter)]
                for rows in grouped(sorted(by_item[item], key=_asked_in), _answer_in).values()
            ]
            for item in items[start : start + ITEMS_PER_PACK]
        ]
        yield _script_safe([list(strings), pack])


def _script_safe(value: object) -> str:
    return msgspec.json.encode(value).decode().replace("<", "\\u003c")


def _replies(scope: Scope) -> list[str]:
    """By attempt number, read in the order of the calls."""
    experiment = scope.replay.experiment
    attempts = [one for one in experiment.latest.values() if one.phase is Phase.RESPONDED]
    limit = max(MIN_REPLY_CHARACTERS, REPLY_CHARACTERS // max(1, len(attempts)))
    replies = [""] * (experiment.attempt_count + 1)
    for attempt in attempts:
        content = answer_of(experiment.chain, attempt)
        text = "[withheld]" if content is None else content.text
        if len(text) > limit:
            text = f"{text[:limit]}\n[cut here, of {len(text):,} characters]"
        replies[attempt.number] = shared(text) if len(text) <= MIN_REPLY_CHARACTERS else text
    return replies


def _answer(rows: list[ScoreRow], replies: list[str], quoter: "_Quoter") -> list[str]:
    first = rows[0]
    asked = f"{first.seat} \u00b7 {first.stage} {first.condition} \u00b7 pass {first.pass_} {first.order}"
    if first.imported is not None:
        texts = [asked, f"Imported: {first.imported}", "", ""]
    else:
        served = " via ".join(filter(None, (first.model, first.provider)))
        texts = [asked, served, first.reason or "", replies[first.attempt or 0]]
    for row in rows:
        if row.value is not None or row.imported is not None:
            unit = "" if row.unit is None else f"unit {row.unit}, "
            texts += (
                f"{unit}{row.measure}: {'blank' if row.value is None else row.value}",
                quoter.quote(row) if row.evidence else "",
            )
    return texts


class _Quoter:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._room = QUOTED_CHARACTERS
        self._read: tuple[str, str] | None = None
        self._spans: dict[str, str] = {}

    def quote(self, row: ScoreRow) -> str:
        if self._room <= 0:
            return " ".join(row.evidence)
        if self._read != (row.item, row.instrument):
            self._read, self._spans = (row.item, row.instrument), self._spans_of(row)
        quoted = "\n".join(f"{span}: {self._spans.get(span, '[withheld]')}" for span in row.evidence)
        self._room -= len(quoted)
        return quoted

    def _spans_of(self, row: ScoreRow) -> dict[str, str]:
        scope = self._scope
        spans: dict[str, str] = {}
        facts, instrument = scope.items[row.item], scope.design.instruments.get(row.instrument)
        content = scope.replay.experiment.chain.content(facts.texts)
        if content is not None and isinstance(instrument, Annotation):
            with suppress(ValueError, LookupError, TypeError, RecursionError):  # a stranger's materials may be anything
                units: list[Any] = msgspec.json.decode(content.data)[instrument.units]
                for unit, given in zip(facts.units[instrument.units], units, strict=True):
                    text = given if isinstance(given, str) else given["text"]
                    spans |= {span: text[a:b] for span, (a, b) in instrument.spans(unit.id, len(text)).items()}
        return spans
