"""One damaged experiment stops no other, and what it may have spent still counts against the shared limits."""

import sqlite3
from contextlib import closing

import pytest

from tests.serving import serving
from tests.support import Study, flat, nanos, per_call

ALTER = "UPDATE events SET body = '{' WHERE experiment = 'old' AND kind = 'reserved'"
FORGET = "DELETE FROM summaries"


def damaged_ledger(folder, market, limit, *statements):
    """`old` has spent $0.06 of its $0.08 cap, and of a shared limit of $0.125."""
    join = [] if limit == "day" else [limit]
    terms = {"seats": {"P1": per_call("0.01")}, "concurrency": 1, "ledger": folder / "ledger.sqlite"}
    old = Study(folder / "old", market, id="old", budget={"cap": "0.08", "join": join}, **terms)
    old.cli("budget", "set", limit, "0.125")
    assert old.run().complete
    with closing(sqlite3.connect(old.ledger, isolation_level=None)) as connection:
        for statement in ("DROP TRIGGER events_no_update", "DROP TRIGGER events_no_delete", *statements):
            connection.execute(statement)
    return Study(folder / "new", market, items=20, budget={"join": join}, **terms)


@pytest.mark.parametrize("limit", ["day", "thesis"])
@pytest.mark.parametrize(
    ("statements", "answers"),
    [
        ([ALTER, "UPDATE summaries SET head = x'00'"], 6),  # its stored figures stand
        ([ALTER, FORGET], 4),  # its whole cap counts
        (["DELETE FROM events WHERE kind IN ('reserved', 'released')", FORGET], 4),
        (["UPDATE events SET body = replace(body, '0.08', '0.01') WHERE kind = 'frozen'", FORGET], 0),  # no known cap
    ],
)
def test_the_others_go_on_within_the_shared_limit(tmp_path, limit, statements, answers):
    with flat("0.01") as market:
        study = damaged_ledger(tmp_path, market, limit, *statements)
        study.cli("plan", study.path)
        study.cli("budget")
        assert study.run().status.cells.valid == answers
        assert "does not match its hash" in study.cli("run", "old", exit_code=1).output
        assert market.bill <= nanos("0.125")
    assert [one["state"] for one in study.json("status", exit_code=1)] == ["damaged", "stopped"]


@pytest.mark.parametrize("statements", [[ALTER, "DELETE FROM state"], [ALTER, FORGET]])
def test_the_daemon_and_its_page_go_on(tmp_path, statements):
    with flat("0.01") as market:
        study = damaged_ledger(tmp_path, market, "day", *statements)
        study.write_items([{"id": "one", "text": "A passage."}])
        with serving(study.ledger) as daemon:
            assert study.run().complete
            for path in ("/api/experiments", "/api/page/shared", "/api/page/experiments/study", "/metrics"):
                assert daemon.api.get(path).status_code == 200, path
            assert "does not match its hash" in daemon.api.get("/api/page/experiments/old").text
