"""The raw replies behind the scores, packed so that the page parses only those of the item that is opened."""

from array import array
from collections.abc import Iterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import msgspec

from analysis.figures.exact import grouped
from analysis.figures.scope import Scope
from analysis.marks import Mark, fields
from analysis.reading import answer_of
from ledger.attempt import Phase
from ledger.chain import Chain, Entry
from ledger.content import Content
from ledger.design import Annotation
from ledger.events import Ref

ITEMS_PER_PACK = 250
REPLY_CHARACTERS = 20_000_000
QUOTED_CHARACTERS = 10_000_000
MIN_REPLY_CHARACTERS = 100
_REPLY_BYTES_IN_MEMORY = 4 * 10**6

_asked_in = fields("stage", "condition", "seat", "pass_", "order")
_answer_in = fields("stage", "condition", "seat", "pass_", "order", "revision")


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
    by_item = grouped(scope.rows, fields("item"))
    items = [item for item in scope.items if item in by_item]
    yield _script_safe({"items": items, "per_pack": ITEMS_PER_PACK})
    with SpooledTemporaryFile(_REPLY_BYTES_IN_MEMORY) as spool:
        replies, quoter = _Replies(scope, spool), _Quoter(scope)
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


class _Replies:
    """By attempt number. They are read in the order of the calls, which is not that of the items."""

    def __init__(self, scope: Scope, spool: IO[bytes]) -> None:
        experiment = scope.replay.experiment
        limit = max(MIN_REPLY_CHARACTERS, REPLY_CHARACTERS // max(1, len(experiment.latest)))
        self._spool, self._ends = spool, array("Q", [0])
        for attempt in experiment.attempts.records():
            text = ""
            if attempt.phase is Phase.RESPONDED and experiment.latest.place(attempt.cell_number) == attempt.number:
                content = answer_of(experiment.chain, attempt)
                text = "[withheld]" if content is None else content.text
            if len(text) > limit:
                text = f"{text[:limit]}\n[cut here, of {len(text):,} characters]"
            self._ends.append(self._ends[-1] + spool.write(text.encode()))

    def __getitem__(self, attempt: int) -> str:
        self._spool.seek(start := self._ends[attempt - 1])
        return self._spool.read(self._ends[attempt] - start).decode()


def _answer(rows: list[Mark], replies: _Replies, quoter: "_Quoter") -> list[str]:
    first, attempt = rows[0].setting, rows[0].attempt
    asked = f"{first.seat} \u00b7 {first.stage} {first.condition} \u00b7 pass {first.pass_} {first.order}"
    if first.imported is not None:
        texts = [asked, f"Imported: {first.imported}", "", ""]
    else:
        served = " via ".join(filter(None, (first.model, first.provider)))
        texts = [asked, served, first.reason or "", replies[attempt] if attempt else ""]
    for row in rows:
        if row.value is not None or row.setting.imported is not None:
            unit = "" if row.setting.unit is None else f"unit {row.setting.unit}, "
            texts += (
                f"{unit}{row.setting.measure}: {'blank' if row.value is None else row.value}",
                quoter.quote(row) if row.setting.evidence else "",
            )
    return texts


class _Quoter:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._room = QUOTED_CHARACTERS
        self._read: tuple[str, str] | None = None
        self._spans: dict[str, str] = {}

    def quote(self, row: Mark) -> str:
        if self._room <= 0:
            return " ".join(row.setting.evidence)
        if self._read != (row.item, row.setting.instrument):
            self._read, self._spans = (row.item, row.setting.instrument), self._spans_of(row)
        quoted = "\n".join(f"{span}: {self._spans.get(span, '[withheld]')}" for span in row.setting.evidence)
        self._room -= len(quoted)
        return quoted

    def _spans_of(self, row: Mark) -> dict[str, str]:
        scope = self._scope
        spans: dict[str, str] = {}
        facts, instrument = scope.items[row.item], scope.design.instruments.get(row.setting.instrument)
        content = scope.replay.experiment.chain.content(facts.texts)
        if content is not None and isinstance(instrument, Annotation):
            with suppress(ValueError, LookupError, TypeError, RecursionError):  # a stranger's materials may be anything
                units: list[Any] = msgspec.json.decode(content.data)[instrument.units]
                for unit, given in zip(facts.units[instrument.units], units, strict=True):
                    text = given if isinstance(given, str) else given["text"]
                    spans |= {span: text[a:b] for span, (a, b) in instrument.spans(unit.id, len(text)).items()}
        return spans
