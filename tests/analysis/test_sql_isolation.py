"""A SQL rule affects nothing else in its process."""

import sqlite3
from contextlib import closing

from tests.analysis.imported import Imported, outcomes


def test_a_nested_rule_is_answered_and_leaves_other_connections_their_memory(tmp_path):
    levels = ", ".join(f"t{n + 1}(x) AS (SELECT round(x + 1) FROM t{n})" for n in range(8))
    query = f"WITH t0(x) AS (SELECT value FROM scores), {levels} SELECT sum(x) FROM t8"
    study = Imported(tmp_path, items=2, predictions={"P": {"sql": query, "equals": 21}}).rate(a=[2, 3])

    assert outcomes(study) == {"P": "held"}
    with closing(sqlite3.connect(":memory:")) as other:
        assert other.execute("PRAGMA hard_heap_limit").fetchone() == (0,)
        assert other.execute("PRAGMA soft_heap_limit").fetchone() == (0,)
