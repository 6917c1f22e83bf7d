"""Python's cycle collector, run less often during a command or while a dispatcher is open.

Replays and calls in flight hold many objects and leave next to no cycles. At the default threshold those objects are
scanned again and again, and set off scans of the whole program.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

OBJECTS_BETWEEN_COLLECTIONS = 50_000


@contextmanager
def rarer_collections() -> Iterator[None]:
    """A program that collects more rarely still, or never, or that sets a threshold meanwhile, keeps its own."""
    own = gc.get_threshold()[0]
    raises = 0 < own < OBJECTS_BETWEEN_COLLECTIONS
    if raises:
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        if raises and gc.get_threshold()[0] == OBJECTS_BETWEEN_COLLECTIONS:
            gc.set_threshold(own)
