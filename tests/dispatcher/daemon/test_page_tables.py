"""The page shows the same whether the stored rows are current, rebuilt, or replayed into a temporary database."""

import resource
import sqlite3
from contextlib import closing

from earmark.analysis.state.replay import Replay
from earmark.dispatcher import commands
from earmark.dispatcher.simulator import Fault, Marketplace
from earmark.ledger.store.reader import Log
from tests.serving import serving
from tests.support import Study, rates_four

PATHS = ("", "/grid", "/cell?seat=P1&place=1", "/attempt?number=2")


def views(daemon, paths=PATHS):
    return [daemon.api.get(f"/api/page/experiments/study{path}").raise_for_status().json() for path in paths]


def delete_the_stamp(study):
    with closing(sqlite3.connect(study.ledger)) as connection, connection:
        connection.execute("DELETE FROM state")


def is_stored(study):
    with Log(study.ledger) as log:
        return Replay.stored(log.chain(study.id)) is not None


def unwritten_rows(study):
    with Log(study.ledger) as log:
        return Replay.stored(log.chain(study.id)).unwritten_rows


def test_stale_rows_are_rebuilt_for_the_page_and_a_late_bill_leaves_the_past_as_it_stood(tmp_path):
    with Marketplace(judge=rates_four, faults=lambda asked: Fault.BILLED_504 if asked.number == 2 else None) as market:
        study = Study(tmp_path, market, items=3, concurrency=1)
        study.run()
        with serving(study.ledger) as daemon:
            before = views(daemon)[0]["charts"][0]["points"]
            study.perform(commands.Reconcile(study.id))
            stored = views(daemon)
            delete_the_stamp(study)  # a writer that has the experiment open does not put it back
            assert views(daemon) == stored
            assert not is_stored(study)

    points = stored[0]["charts"][0]["points"]
    assert points[: len(before)] == before
    assert before[-1][3] > points[-1][3] == 0
    assert stored[1]["letters"] == {"P1": "vfv"}
    assert stored[3]["trail"][-1]["basis"] == "billed"
    with serving(study.ledger) as daemon:
        assert views(daemon) == stored
        assert is_stored(study)


def test_the_page_sees_the_rows_that_a_run_has_let_wait(tmp_path):
    with Marketplace(judge=rates_four, faults=lambda asked: Fault.STALL if asked.number == 3 else None) as market:
        study = Study(tmp_path, market, items=4, concurrency=1)
        with serving(study.ledger) as daemon:
            study.cli("run", study.path, "--detach")
            market.wait_for(3)
            assert unwritten_rows(study) > 0
            assert views(daemon)[1]["letters"] == {"P1": "vvsp"}
            assert unwritten_rows(study) == 0


def test_on_a_full_disk_the_page_shows_the_rows_that_wait_and_needs_no_room(tmp_path):
    """A replay of this many cells would need a temporary file."""
    faults = {2: Fault.BILLED_504, 4: Fault.STALL}
    paths = (*PATHS, "/situation", "/find?show=held", "/find?text=i1&seat=P1")
    with Marketplace(judge=rates_four, faults=lambda asked: faults.get(asked.number)) as market:
        study = Study(tmp_path, market, items=100_000, concurrency=1)
        with serving(study.ledger) as daemon:
            study.cli("run", study.path, "--detach")
            market.wait_for(4)
            resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
            while_full = views(daemon, paths)
            assert unwritten_rows(study) > 0
            resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
            assert views(daemon, paths) == while_full
            assert unwritten_rows(study) == 0
    assert while_full[1]["letters"]["P1"].startswith("vfvsp")
