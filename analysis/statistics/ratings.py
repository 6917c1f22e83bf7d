"""A long table of (item, judge, score), reduced to its distinct patterns.

A pattern is who gave what on one item. Every statistic here depends only on how many items show each pattern, so
a resample is a column of weights, and 30,000 items on a short scale cost no more than a few hundred.

The last few patterns are extremes that no item shows. Intervals use them to allow for what the sample missed.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from itertools import compress, cycle, product
from sys import float_info
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from earmark.analysis.statistics.codes import Codes, combined, encoded, numbering, sequences, unpacked
from earmark.ledger.errors import Refused

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Score = int | float | Decimal | Fraction | str | None
Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Sparse: TypeAlias = "csr_array[np.float64, tuple[int, int]]"
Bounds = tuple[float, float]


class Sampling(NamedTuple):
    """What intervals need to know beside the scores."""

    bounds: Bounds | None = None  # of the scale; without them, intervals allow for scores beyond those given
    cluster_of: Callable[[str], Hashable] | None = None  # from an item's name; without it, items are independent
    one_scale: bool = True  # False for the two sides of a correlation, where `bounds` are the second's


UNDECLARED = Sampling()


class Ratings:
    """Scores with gaps. Build one with `from_rows` or `from_codes`."""

    def __init__(
        self,
        items: Sequence[str],
        judges: Sequence[str],
        numbers: Floats | None,
        values: int,
        entries: Indices,
        sampling: Sampling = UNDECLARED,
    ) -> None:
        """`entries` has a row of (item, judge, value) indices for each score, in ascending order."""
        self.items = tuple(items)
        self.judges = tuple(judges)
        self.values = values  # how many distinct scores were given
        self._sampling = sampling
        if numbers is not None:
            scales = [numbers] if sampling.one_scale else [numbers[entries[entries[:, 1] == at, 2]] for at in (0, 1)]
            self._ends = np.array(sampling.bounds or [end for one in scales for end in _ends_beyond(one)], np.float64)
            given, numbers = numbers, np.union1d(numbers, self._ends)
            entries = np.column_stack([entries[:, :2], np.searchsorted(numbers, given)[entries[:, 2]]])
        self.numbers = numbers  # the distinct scores and the scale's ends, ascending; None if any score is text
        self.columns = max(values, 2) if numbers is None else len(numbers)
        self._entries = entries

        # Sorted, so that patterns take one order whatever the order of the rows.
        own, keys = sequences(entries[:, 0], entries[:, 1:], len(items))
        patterns = {key: index for index, key in enumerate(sorted(filter(None, keys)))}
        self._pattern_of_item = np.array([patterns.get(key, -1) for key in keys], dtype=np.int64)[own]

        every = [*patterns, *self._extremes(max(patterns, key=len, default=b""))]
        self.extremes = np.arange(len(patterns), len(every))

        # For each pattern, the items that show it and the scores in it; then its scores, pattern after pattern.
        self.frequency = np.bincount(self._pattern_of_item + 1, minlength=len(every) + 1)[1:]
        self.size = np.array([len(key) // 8 for key in every], dtype=np.int64)
        self.pattern = np.repeat(np.arange(len(every)), self.size)
        self.judge, self.value = unpacked(every).reshape(-1, 2).T

    def _extremes(self, fullest: bytes) -> list[bytes]:
        """The judges of the fullest pattern agreeing, or split, on the scale's ends and on common and rare scores."""
        judges, (_, judge, value) = unpacked([fullest])[::2].tolist(), self._entries.T
        if len(judges) < 2:
            return []
        if self._sampling.one_scale or self.numbers is None:
            counts = np.bincount(value, minlength=self.columns)
            # A sample without the scale's far end understates agreement, so judges only agree on a guessed end.
            guessed = self.numbers is not None and not self._sampling.bounds and self.values > 1
            known = np.flatnonzero(counts) if guessed else np.arange(self.columns)
            commonest = known[np.argsort(-counts[known], kind="stable")].tolist()
            notable = sorted({known[0], known[-1], *commonest[:2], commonest[-1]})
            scores = [*product(notable, repeat=2), tuple(commonest[::-1][: len(judges)])]
            scores += [(0,), (self.columns - 1,)] * guessed
        else:
            declared = np.searchsorted(self.numbers, self._sampling.bounds or ())
            sides = value[judge == 0], np.append(value[judge == 1], declared)
            scores = list(product(*((side.min(), side.max()) for side in sides)))
            if not self._sampling.bounds:
                # Likewise, guessed ends are paired only in the direction of the trend.
                first = np.flatnonzero(np.diff(self._entries[:, 0]) == 0)
                x, y = (value[at] - value[at].mean() for at in (first, first + 1))
                xs, ys = np.searchsorted(self.numbers, self._ends).reshape(2, 2)
                scores += zip(xs, ys if x @ y >= 0 else ys[::-1], strict=True)
        return [np.array(list(zip(judges, cycle(own))), ">u4").tobytes() for own in scores]

    @classmethod
    def from_rows(cls, rows: Iterable[tuple[str, str, Score]], sampling: Sampling = UNDECLARED) -> Self:
        """None or NaN is a gap. If any score is text, all are categories with no order."""
        items, given = numbering(), []
        for item, judge, score in rows:
            place = items[item]
            if score is not None and score == score:
                given.append((place, judge, score))
        places = np.array([one[0] for one in given], np.int64)
        judges, scores = encoded(one[1] for one in given), encoded(one[2] for one in given)
        return cls.from_codes((places, list(items)), judges, scores, sampling)

    @classmethod
    def from_codes(
        cls,
        items: tuple[Codes, list[str]],
        judges: tuple[Codes, list[str]],
        scores: tuple[Codes, Sequence[Score]],
        sampling: Sampling,
    ) -> Self:
        """Each is a code for every score that was given, with what the codes stand for."""
        named = {judge: index for index, judge in enumerate(sorted(judges[1]))}
        numbers, values, codes = _encode(scores[1])
        judge, value = np.array([named[one] for one in judges[1]], np.int64), np.array(codes, np.int64)
        entries = np.column_stack([items[0], judge[judges[0]], value[scores[0]]])
        entries = entries[np.argsort(key := entries[:, 0] * len(named) + entries[:, 1], kind="stable")]
        if len(repeated := entries[1:][np.diff(np.sort(key)) == 0]):
            item, twice = items[1][repeated[0, 0]], list(named)[repeated[0, 1]]
            raise Refused(f"Judge {twice!r} scored item {item!r} twice. Agreement takes one score from each.")
        return cls(items[1], list(named), numbers, values, entries, sampling)

    def of_judges(self, *judges: str) -> Self:
        """The scores of these judges, on the items that any of them scored."""
        kept = [index for index, judge in enumerate(self.judges) if judge in judges]
        entries = self._entries[np.isin(self._entries[:, 1], kept)]
        (item, firsts), (values, value) = combined(entries[:, 0]), np.unique(entries[:, 2], return_inverse=True)
        return type(self)(
            list(map(self.items.__getitem__, entries[firsts, 0].tolist())),
            [self.judges[index] for index in kept],
            None if self.numbers is None else self.numbers[values],
            len(values),
            np.column_stack([item, np.searchsorted(kept, entries[:, 1]), value]),
            self._sampling,
        )

    @cached_property
    def clusters(self) -> tuple[Sparse, Floats]:
        """Patterns by distinct clusters, saying how many items of each they hold; and how often each cluster occurs."""
        if (cluster_of := self._sampling.cluster_of) is None:
            shown = np.flatnonzero(self.frequency)
            pattern, cluster, frequency = shown, np.arange(len(shown)), self.frequency[shown]
        else:
            scored = self._pattern_of_item >= 0
            owner, names = encoded(map(cluster_of, compress(self.items, scored.tolist())))
            order = np.lexsort((members := self._pattern_of_item[scored], owner))
            own, keys = sequences(owner[order], members[order], len(names))
            ranked = sorted(range(len(keys)), key=keys.__getitem__)
            pattern, frequency = unpacked(keys[at] for at in ranked), np.bincount(own)[ranked]
            cluster = np.repeat(np.arange(len(keys)), [len(keys[at]) // 4 for at in ranked])
        holds = _sparse((np.ones(len(pattern)), (pattern, cluster)), shape=(len(self.size), len(frequency)))
        return holds, frequency.astype(np.float64)

    @cached_property
    def tallies(self) -> Sparse:
        """Patterns by values: how many judges gave each."""
        return self._tally(self.pattern, self.value)

    def tallies_of(self, judge: int) -> Sparse:
        return self._tally(self.pattern[self.judge == judge], self.value[self.judge == judge])

    @cached_property
    def agreeing_share(self) -> Floats:
        """For each pattern, the share of its pairs of judges that gave the same score; 0 with no pair."""
        agreeing = self.tallies.multiply(self.tallies).sum(axis=1) - self.size
        return np.asarray(agreeing / np.maximum(self.size * (self.size - 1), 1))

    def items_outside(self, patterns: Mask) -> tuple[str, ...]:
        # An item with no score has pattern -1, which picks the appended entry.
        return tuple(compress(self.items, np.append(~patterns, True)[self._pattern_of_item].tolist()))

    def _tally(self, pattern: Indices, value: Indices) -> Sparse:
        return _sparse((np.ones(len(pattern)), (pattern, value)), shape=(len(self.size), self.columns))


def _ends_beyond(scores: Floats) -> tuple[float, ...]:
    """The ends of an undeclared scale: as far again as the scores span, and below zero only if a score is."""
    if not len(scores):
        return ()
    low, high = float(scores.min()), float(scores.max())
    span = high - low or 1
    return max(low - span, 0 if low >= 0 else -float_info.max), min(high + span, float_info.max)


def scale_rows(matrix: Sparse, factors: Floats | Mask) -> Sparse:
    return _sparse(matrix.multiply(factors[:, None]))


def value_totals(tallies: Sparse, weights: Floats) -> Floats:
    """Values by resamples: how often each value occurs under each column of pattern weights."""
    return np.asarray(tallies.T @ weights)


def _encode(scores: Sequence[Score]) -> tuple[Floats | None, int, list[int]]:
    """The distinct numbers if all scores are numbers, the count of distinct scores, and each score's index."""
    if any(isinstance(score, str) for score in scores):
        labels = {label: index for index, label in enumerate(sorted(set(scores), key=repr))}
        return None, len(labels), [labels[score] for score in scores]
    numbers, codes = np.unique(np.array(scores, dtype=np.float64), return_inverse=True)
    if not np.isfinite(numbers).all():
        raise Refused("A score is infinite. Agreement and correlation need finite scores.")
    return numbers, len(numbers), codes.tolist()


def _sparse(values: Any, shape: tuple[int, int] | None = None) -> Sparse:
    from scipy.sparse import csr_array  # slow to import, and checking a design computes nothing

    return csr_array(values, shape=shape)
