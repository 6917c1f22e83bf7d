"""Scores as NumPy columns of codes, so that a question is asked once for each distinct answer and not of each score.

Several methods take a function of a score with the names of the fields that it reads. It is called on the first score
of each distinct combination of those fields, and the rest get the same result. So name every field that it reads:
"item", "value", a field of the context, or "context" for all of those.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from earmark.analysis.figures.exact import Numbers
from earmark.analysis.state.scores import AnswerScores, CompactScore, ScoreContext, fields
from earmark.analysis.statistics import codes
from earmark.analysis.statistics.codes import Codes
from earmark.analysis.statistics.ratings import Mask
from earmark.ledger.design import exact

Label = TypeVar("Label", bound=Hashable)

_COLUMNS = {name: place for place, name in enumerate(("item", "value", "attempt", "context", "row"))}


@dataclass(eq=False)
class _Distinct:
    """What the codes stand for. All that are picked from the same scores share it."""

    items: list[str]
    values: list[Any]
    contexts: list[ScoreContext]
    _parts: dict[tuple[str, ...], Codes] = field(default_factory=dict)

    def part_of_context(self, names: tuple[str, ...]) -> Codes:
        if names not in self._parts:
            self._parts[names] = codes.encoded(map(attrgetter(*names), self.contexts))[0]
        return self._parts[names]

    @cached_property
    def is_valid(self) -> Mask:
        return np.array([value is not None for value in self.values], bool)

    @cached_property
    def is_text(self) -> Mask:
        return np.array([type(value) is str for value in self.values], bool)

    @cached_property
    def exactly(self) -> "_Distinct":
        return replace(self, values=[exact(value) if type(value) is float else value for value in self.values])


class Scores(Sequence[CompactScore]):
    """Never changed once made. Each score also has a row: that of the figure being computed, and otherwise 0."""

    __slots__ = ("_codes", "_distinct")

    def __init__(self, columns: Codes, distinct: _Distinct) -> None:
        self._codes, self._distinct = columns, distinct

    @classmethod
    def of(cls, scores: Iterable[CompactScore]) -> "Scores":
        return cls.of_answers((one.item, one.attempt, ((one.value, one.context),)) for one in scores)

    @classmethod
    def of_answers(cls, answers: Iterable[AnswerScores]) -> "Scores":
        items, distinct = codes.numbering(), codes.numbering()
        listed = chain.from_iterable((items[item], attempt or 0, distinct[given]) for item, attempt, given in answers)
        item, attempt, given = np.fromiter(listed, np.int32).reshape(-1, 3).T
        value, values = _typed(value for own in distinct for value, _ in own)
        context, contexts = codes.encoded(context for own in distinct for _, context in own)
        lengths = np.array(list(map(len, distinct)), np.int64)
        sizes = lengths[given]
        at = np.repeat(lengths.cumsum()[given] - sizes.cumsum(), sizes) + np.arange(sizes.sum())
        columns = np.repeat(item, sizes), value[at], np.repeat(attempt, sizes), context[at], np.zeros_like(at)
        return cls(np.array(columns, np.int32), _Distinct(list(items), values, contexts))

    def __len__(self) -> int:
        return int(self._codes.shape[1])

    def __getitem__(self, at: int) -> CompactScore:  # type: ignore[override]
        return next(iter(self.take(np.array([at]))))

    def __iter__(self) -> Iterator[CompactScore]:
        items, values, contexts = self._distinct.items, self._distinct.values, self._distinct.contexts
        for item, value, attempt, context in zip(*(column.data for column in self._codes[:4]), strict=True):
            yield CompactScore(items[item], values[value], attempt or None, contexts[context])

    def column(self, name: str) -> Codes:
        """The codes of "item" or "value", or the number of each score's "attempt" or "row"."""
        return self._codes[_COLUMNS[name]]  # type: ignore[no-any-return]

    @property
    def item_names(self) -> list[str]:
        """By code."""
        return self._distinct.items

    def items(self) -> list[str]:
        return list(map(self._distinct.items.__getitem__, self.column("item").data))

    def values(self) -> list[Any]:
        return list(map(self._distinct.values.__getitem__, self.column("value").data))

    def exactly(self) -> "Scores":
        """With each float as the decimal that it stands for."""
        return Scores(self._codes, self._distinct.exactly)

    def numbers(self) -> Numbers:
        """With 0 for a value that is missing or is no number."""
        own, firsts = self.exactly().combined("value")
        return Numbers.of(0 if isinstance(value, str | None) else value for value in firsts.values()).take(own)

    def is_valid(self) -> Mask:
        return self._distinct.is_valid[self.column("value")]

    def is_text(self) -> Mask:
        return self._distinct.is_text[self.column("value")]

    def valid(self) -> "Scores":
        return self.where(self.is_valid())

    def take(self, at: Codes) -> "Scores":
        return Scores(self._codes.take(at, axis=1), self._distinct)

    def where(self, kept: Mask) -> "Scores":
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def with_others(self, others: Iterable["Scores"]) -> "Scores":
        """They were all picked from the same scores."""
        return Scores(np.hstack([one._codes for one in (self, *others)]), self._distinct)

    def in_rows(self, rows: Codes) -> "Scores":
        return self._with("row", rows, self._distinct)

    def with_values(self, own: Codes, values: Iterable[Any]) -> "Scores":
        """`own` has a position in `values` for each score."""
        value, distinct = _typed(values)
        return self._with("value", value[own], replace(self._distinct, values=distinct))

    def _with(self, name: str, column: Codes, distinct: _Distinct) -> "Scores":
        columns = self._codes.copy()
        columns[_COLUMNS[name]] = column
        return Scores(columns, distinct)

    def combined(self, *names: str) -> tuple[Codes, "Scores"]:
        """A code for each distinct combination of these fields, and the first score of each."""
        columns = [self.column(name) for name in names if name in _COLUMNS]
        if parts := tuple(name for name in names if name not in _COLUMNS):
            columns.append(self._distinct.part_of_context(parts)[self.column("context")])
        own, firsts = codes.combined(*columns or [np.zeros(len(self), np.int64)])
        return own, self.take(firsts)

    def firsts(self, *names: str) -> "Scores":
        return self.combined(*names)[1]

    def distinct(self, *names: str) -> list[Any]:
        """The values of one field, or tuples of those of several."""
        return list(map(fields(*names), self.firsts(*names)))

    def encoded(self, label: Callable[[CompactScore], Label], *names: str) -> tuple[Codes, list[Label]]:
        """The code of each score's label, and the distinct labels."""
        own, firsts = self.combined(*names)
        of_firsts, labels = codes.encoded(map(label, firsts))
        return of_firsts[own], labels

    def each(self, number: Callable[[CompactScore], int], *names: str) -> Codes:
        own, firsts = self.combined(*names)
        return np.fromiter(map(number, firsts), np.int64)[own]

    def only(self, wanted: Callable[[CompactScore], bool], *names: str) -> "Scores":
        return self.where(self.each(wanted, *names) > 0)

    def counts(self, label: Callable[[CompactScore], Label], *names: str) -> Counter[Label]:
        own, labels = self.encoded(label, *names)
        return Counter(dict(zip(labels, np.bincount(own).tolist(), strict=True)))

    def split(self, own: Codes, groups: int) -> Iterator["Scores"]:
        return iter([self]) if groups == 1 else map(self.take, codes.positions(own, groups))

    def by(self, *names: str) -> dict[Any, "Scores"]:
        own, labels = self.encoded(fields(*names), *names)
        return dict(zip(labels, self.split(own, len(labels)), strict=True))

    def revalued(self, value: Callable[[CompactScore], object], *names: str) -> "Scores":
        own, firsts = self.combined(*names)
        return self.with_values(own, map(value, firsts))

    def changed(self, change: Callable[[CompactScore], CompactScore]) -> "Scores":
        """`change` may read and replace a score's value and context."""
        own, firsts = self.combined("value", "context")
        changed = Scores.of(map(change, firsts))
        distinct = replace(changed._distinct, items=self._distinct.items)
        revalued = self._with("value", changed.column("value")[own], distinct)
        return revalued._with("context", changed.column("context")[own], distinct)

    def patterns(self, own: Codes, *names: str) -> tuple[Codes, Iterator[list[CompactScore]]]:
        """For groups with the codes `own`: a code for each distinct run of these fields, and scores that show each."""
        member, firsts = self.combined(*names)
        order = np.argsort(own, kind="stable")
        pattern, packed = codes.sequences(own[order], member[order], int(own.max(initial=-1)) + 1)
        members = map(list(firsts).__getitem__, codes.unpacked(packed).data)
        return pattern, (list(islice(members, len(one) // 4)) for one in packed)


def _typed(values: Iterable[Any]) -> tuple[Codes, list[Any]]:
    """A float and a Fraction that are equal may not be shown alike."""
    typed: Iterable[tuple[object, Any]] = ((type(value), value) for value in values)
    own, distinct = codes.encoded(typed)
    return own, [value for _, value in distinct]
