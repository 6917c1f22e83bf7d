"""Batches stay under the limits that span experiments."""

import pytest

from earmark.dispatcher.engine.batches import collector
from tests.dispatcher.engine.test_batches import NEVER, batched, both_kinds, leave_running, serving, sizes
from tests.support import nanos, seat

each_limit = pytest.mark.parametrize(("limit", "joined"), [("day", []), ("thesis", ["thesis"])])


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(collector, "FIRST_WAIT_SECONDS", 0.01)


def sharing(folder, market, kind, limit, joined):
    shared = {"ledger": folder / "ledger.sqlite", "budget": {"join": joined, "framing": 32}}
    shared["seats"] = {"P1": seat(batch=True, max_tokens=20)}
    a, b = (batched(folder / name, market, kind, 50, id=name, **shared) for name in "ab")
    a.cli("budget", "set", limit, "0.0015")
    return a, b


@both_kinds
@each_limit
def test_batches_follow_each_other_up_to_a_shared_limit(tmp_path, kind, limit, joined):
    with serving() as market:
        study, _ = sharing(tmp_path, market, kind, limit, joined)
        result = study.run()
    assert not result.complete and limit in result.note and len(sizes(market)) > 2
    assert nanos("0.001") < market.bill == study.committed() <= nanos("0.0015")


@each_limit
def test_lines_that_are_out_count_against_another_experiment(tmp_path, limit, joined):
    with serving(NEVER) as market:
        first, second = sharing(tmp_path, market, "openai", limit, joined)
        leave_running(first)
        asked = len(market.charges)
        assert limit in second.run().note and (len(market.charges), len(sizes(market))) == (asked, 1)
        market.batches.end_all()
        first.cli("collect", "a")
        assert second.run().status.cells.valid > 1
    assert market.bill == first.committed() + second.committed() <= nanos("0.0015")
