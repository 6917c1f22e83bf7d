"""One object for equal values. A replay keeps something for every cell, and most of it repeats."""

from collections.abc import Hashable
from functools import lru_cache
from typing import Protocol, TypeVar, cast

Shareable = TypeVar("Shareable", bound=Hashable)


class _Sharer(Protocol):
    def __call__(self, value: Shareable, /) -> Shareable: ...


shared = cast(_Sharer, lru_cache(maxsize=16_384, typed=True)(lambda value: value))
"""An equal value seen lately, if there is one."""
