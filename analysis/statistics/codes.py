"""Grouping by integer codes, which NumPy does far faster than Python groups objects.

Codes count from 0 in order of first appearance, as the keys of a dict would.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import count, pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.signedinteger[Any]]
Label = TypeVar("Label", bound=Hashable)


def numbering() -> defaultdict[Any, int]:
    """Gives each new key the next code."""
    return defaultdict(count().__next__)


def encoded(labels: Iterable[Label]) -> tuple[Codes, list[Label]]:
    """The code of each, and the distinct labels."""
    codes = numbering()
    return np.fromiter(map(codes.__getitem__, labels), np.int64), list(codes)


def combined(*columns: Codes) -> tuple[Codes, Codes]:
    """A code for each distinct combination of these columns, and the position at which each first appears."""
    n = len(columns[0])
    key, size = np.zeros(n, np.int64), 1
    for column in columns:
        if (width := int(column.max(initial=0)) + 1) > 1:
            key, size = key * width + column, size * width
        if size > 16 * n + 1000:  # too many to have a place each
            present, key = np.unique(key, return_inverse=True)
            size = len(present)
    places = np.full(size, n, np.int32)
    np.minimum.at(places, key, np.arange(n, dtype=np.int32))
    firsts = np.sort(places[places < n])
    places[key[firsts]] = np.arange(len(firsts))
    return places[key], firsts


def positions(codes: Codes, groups: int) -> list[Codes]:
    """Of each group's members, in order."""
    order = np.argsort(codes.astype(np.min_scalar_type(groups)), kind="stable")  # short integers sort in one pass
    return [order[start:end] for start, end in pairwise([0, *np.bincount(codes, minlength=groups).cumsum().tolist()])]


def positions_in(listed: Iterable[Label], labels: Iterable[Label]) -> Codes:
    """Of each label, or -1 where it is not listed."""
    position = dict(zip(listed, count(), strict=False))
    return np.fromiter((position.get(label, -1) for label in labels), np.int64)


def sequences(owners: Codes, members: Codes, groups: int) -> tuple[Codes, list[bytes]]:
    """A code for each group's sequence of members, and the distinct sequences. `owners` is in ascending order.

    A member is a code or a row of them. Big-endian bytes sort alike on every machine; `unpacked` reads them.
    """
    packed = members.astype(">u4").tobytes()
    bounds = len(packed) // max(1, len(owners)) * np.searchsorted(owners, np.arange(groups + 1))
    return encoded(packed[start:end] for start, end in pairwise(bounds.data))


def unpacked(packed: Iterable[bytes]) -> Codes:
    """Their codes, end to end."""
    return np.frombuffer(b"".join(packed), ">u4").astype(np.int64)
