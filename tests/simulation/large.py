"""The simulated experiments are small, so some seeds lower the limits at which a large one's rows are moved about."""

import sqlite3
from collections import Counter
from contextlib import ExitStack, contextmanager
from random import Random
from unittest.mock import patch

from earmark.analysis.state import replay
from earmark.dispatcher.engine import recorder
from earmark.ledger.rules import rows
from earmark.ledger.store import projections
from earmark.ledger.store.projections import LedgerStore

FAILURE_RATE = 0.05  # of a step that writes rows ahead


@contextmanager
def as_if_large(seed):
    """Gives counts of the steps that wrote rows ahead. It has its own generator, so a seed's story is unchanged."""
    random, counts, save = Random(f"large {seed}"), Counter(), LedgerStore.save

    def save_unreliably(store, projection, limit=None):
        save(store, projection, limit)
        if limit and random.random() < FAILURE_RATE:
            counts["faults.failed_write_ahead"] += 1
            raise sqlite3.OperationalError("database or disk is full")
        counts["writes_ahead"] += bool(limit)

    unwritten = random.choice([0, 3, 8, replay.MAX_UNWRITTEN_ROWS])
    lowered = [
        (projections, "_ROWS_PER_COPY", 1),
        (replay, "MAX_UNWRITTEN_ROWS", unwritten),
        (recorder, "MAX_UNWRITTEN_ROWS", unwritten),
    ]
    if seed % 3 == 0 or random.random() < 0.25:
        lowered += [
            (rows, "ROWS_IN_MEMORY", random.choice([2, 2, 5])),
            (rows, "_IN_ORDER_BEFORE_A_PAGE", 2),
            (projections, "_PAGE_ROWS", random.choice([1, 3])),
            (LedgerStore, "save", save_unreliably),
        ]
    with ExitStack() as patches:
        for change in lowered:
            patches.enter_context(patch.object(*change))
        yield counts
