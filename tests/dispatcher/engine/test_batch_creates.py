"""A create that got no answer may have made a batch, so only the user can have its lines bought again."""

from dataclasses import replace

import pytest

from earmark.dispatcher.engine.batches import builder, collector
from earmark.dispatcher.simulator import BatchFate, Delivery
from tests.dispatcher.engine.test_batches import NEVER, batched, both_kinds, serving, sizes
from tests.support import seat

UNLISTED = BatchFate(create=Delivery.CUT_BEFORE_HEADERS, unlisted_seconds=10**9)


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr(collector, "FIRST_WAIT_SECONDS", 0.01)
    monkeypatch.setattr(collector, "UNLISTED_SECONDS", 0)


def appear(market):
    market.batches.created[0].fate = replace(UNLISTED, unlisted_seconds=0)


@both_kinds
def test_a_batch_that_is_listed_late_is_adopted_and_paid_for_once(tmp_path, kind):
    with serving(UNLISTED) as market:
        study = batched(tmp_path, market, kind, seats={"P1": seat(batch=True), "P2": seat()})
        result = study.run()
        assert (result.stop, result.status.cells.valid, result.status.cells.in_flight) == ("blocked", 10, 8)
        assert "collect study --abandon" in result.note
        assert "retry study --in-doubt" in study.cli("collect", "study", exit_code=2).stderr
        market.batches.end_all()
        assert study.committed() >= market.bill
        appear(market)
        assert study.run().complete
    assert sizes(market) == [8] and study.committed() == market.bill


@both_kinds
def test_the_user_may_buy_the_lines_again_and_both_purchases_count(tmp_path, kind):
    with serving(UNLISTED) as market:
        study = batched(tmp_path, market, kind)
        study.run()
        assert study.json("collect", "study", "--abandon")["cells"]["in_doubt"] == 8
        assert not study.run().complete and sizes(market) == [8]
        study.cli("retry", "study", "--in-doubt")
        assert study.run().complete
        market.batches.end_all()
    assert sizes(market) == [8, 8] and study.committed() >= market.bill


def test_giving_up_on_it_leaves_the_other_batches_to_be_collected(tmp_path, monkeypatch):
    monkeypatch.setattr(builder, "MOST_LINES", 4)
    with serving(UNLISTED, NEVER) as market:
        study = batched(tmp_path, market)
        study.cli("run", study.path, "--no-wait", exit_code=3)
        study.cli("collect", "study", "--abandon")
        market.batches.end_all()
        cells = study.json("collect", "study")["cells"]
    assert (cells["valid"], cells["in_doubt"]) == (5, 4)
