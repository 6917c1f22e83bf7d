"""A SQL rule affects nothing else in its process."""

import sqlite3
from contextlib import closing

import apsw
import pytest

from earmark.analysis.figures import sql_limits
from tests.analysis.imported import Imported, outcomes


def test_a_nested_rule_is_answered_and_leaves_other_connections_their_memory(tmp_path):
    levels = ", ".join(f"t{n + 1}(x) AS (SELECT round(x + 1) FROM t{n})" for n in range(8))
    query = f"WITH t0(x) AS (SELECT value FROM scores), {levels} SELECT sum(x) FROM t8"
    study = Imported(tmp_path, items=2, predictions={"P": {"sql": query, "equals": 21}}).rate(a=[2, 3])

    assert outcomes(study) == {"P": "held"}
    with closing(sqlite3.connect(":memory:")) as other:
        assert other.execute("PRAGMA hard_heap_limit").fetchone() == (0,)
        assert other.execute("PRAGMA soft_heap_limit").fetchone() == (0,)


def test_the_bound_on_a_running_query_misses_the_ledgers_sqlite_and_is_lifted_afterwards():
    def limits():
        with closing(sqlite3.connect(":memory:")) as other:
            seen.append((apsw.hard_heap_limit(-1) > 0, *other.execute("PRAGMA hard_heap_limit").fetchone()))

    seen = []
    with closing(sql_limits.connect()) as connection:
        connection.create_scalar_function("sign", limits, 0)
        assert sql_limits.run(connection, "SELECT sign(); -- done", [], 1, 1000)[0] == [(None,)]
        with pytest.raises(sql_limits.Unanswered, match="1 column"):
            sql_limits.run(connection, "SELECT 1, 2 WHERE 0", [], 1, 1000)

    assert seen == [(True, 0)]
    assert apsw.hard_heap_limit(-1) == apsw.soft_heap_limit(-1) == 0
