"""One object for equal values. Amounts, times and token counts repeat, and a replay keeps them all."""

from collections.abc import Hashable
from functools import lru_cache
from typing import Protocol, TypeVar, cast

Shareable = TypeVar("Shareable", bound=Hashable)


class _Sharer(Protocol):
    def __call__(self, value: Shareable, /) -> Shareable: ...


shared = cast(_Sharer, lru_cache(maxsize=16_384, typed=True)(lambda value: value))
"""An equal value seen lately, if there is one."""
