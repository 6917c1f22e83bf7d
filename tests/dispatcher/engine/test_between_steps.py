"""Decisions that meet calls in flight, taken one step at a time so that the order is certain."""

from collections import Counter
from random import Random

import anyio
import pytest

from earmark.dispatcher import commands
from earmark.dispatcher.engine.recorder import Recorder
from earmark.dispatcher.engine.scheduler import Scheduler
from earmark.dispatcher.engine.service import Dispatcher
from earmark.dispatcher.providers import BillRow
from earmark.dispatcher.simulator import Fault, on_calls
from earmark.ledger.design.load import read_design
from earmark.ledger.errors import Refused
from tests.simulation.terms import KEY
from tests.simulation.world import DAY, Disk, Network, UnreliableLog, VirtualClock
from tests.support import Study, merged, rates_four, seat


class Stepped:
    """A running study whose calls are answered only when told to."""

    def __init__(self, folder, faults=None, **changes):
        random = Random(0)
        self.clock = VirtualClock(random)
        self.network, self.disk = Network(random, Counter(), self.clock), Disk(random, Counter())
        self.network.heal()
        self.disk.heal()
        self.market = self.network.market
        self.market.judge, self.market.faults = rates_four, on_calls(faults or {})
        self.study = Study(folder, self.market, **merged({"items": 12, "concurrency": 8}, changes))
        self.log = UnreliableLog(self.study.ledger, self.disk)
        self.scheduler = Scheduler(Recorder(self.log, self.clock), {"MARKET_KEY": KEY}, in_daemon=True)
        self.dispatcher = Dispatcher(self.scheduler)
        self.dispatcher.transport = self.network
        self.perform(commands.Freeze(read_design(self.study.path), start=True))
        self.experiment = self.scheduler.recorder.replay("study").experiment

    def perform(self, command):
        return anyio.run(self.dispatcher.perform, command)

    def amend(self, **changes):
        return self.perform(commands.Amend(read_design(self.study.edit(**changes).path), "a test"))

    def answer(self, jobs):
        for job in jobs:
            job.on_response(self.network.exchange(job.request).response)

    def finish(self):
        while self.scheduler.runs:
            self.answer(self.scheduler.step())
            self.clock.elapsed += 1
        return self

    def resolve(self, attempt, cost, **more):
        return self.perform(commands.Resolve("study", attempt, cost, "seen on the dashboard", **more))

    def reconcile(self, attempt, cost):
        return self.perform(commands.Reconcile("study", [BillRow(self.experiment.attempts[attempt].request_id, cost)]))


@pytest.fixture
def start(tmp_path):
    opened = []

    def stepped(*arguments, **changes):
        opened.append(Stepped(tmp_path, *arguments, **changes))
        return opened[-1]

    yield stepped
    for one in opened:
        one.log.close()


def test_a_bill_cannot_be_resolved_away_in_two_steps(start):
    run = start({1: Fault.GARBAGE}, items=1)
    run.finish().reconcile(1, 2_000_000)
    run.resolve(1, "0.003")
    with pytest.raises(Refused, match=r"the provider billed \$0.002"):
        run.resolve(1, "0")
    run.resolve(1, "0.002")
    assert run.experiment.spend.committed == 2_000_000


def test_a_bill_that_agrees_with_a_decision_then_stands(start):
    run = start(items=1, kind="openai").finish()
    run.resolve(1, "0.002")
    assert [run.reconcile(1, 2_000_000).recorded for _ in range(2)] == [1, 0]
    with pytest.raises(Refused, match="its bill stands"):
        run.resolve(1, "0")


def test_the_cost_in_a_reply_stands_under_stricter_accounting_too(start):
    run = start(items=1, seats={"P1": seat(accounting="allowance")}).finish()
    with pytest.raises(Refused, match="its bill stands"):
        run.resolve(1, "0")


def test_a_decision_cannot_cut_an_attempt_off_from_its_bill(start):
    run = start({3: Fault.STALL}, items=3, kind="openai").finish()
    with pytest.raises(Refused, match="belongs to attempt 1"):
        run.resolve(3, "0", request_id=run.experiment.attempts[1].request_id)
    with pytest.raises(Refused, match="gave attempt 2 the request id"):
        run.resolve(2, "0", request_id="another")
    run.resolve(3, "0", request_id="mistyped")
    run.resolve(3, "0", request_id="corrected")


def test_a_row_with_no_id_releases_no_call_that_has_none(start):
    run = start({1: Fault.STALL}, items=1).finish()
    run.perform(commands.Reconcile("study", [BillRow("", 0)]))
    assert run.experiment.attempts[1].basis == "held"


def test_a_retry_does_not_lift_the_pause_for_an_overrun(start):
    run = start({1: Fault.GARBAGE}, failures={"on_failure": "stop_seat"}).finish()
    run.reconcile(1, 10 * run.experiment.attempts[1].worst_case)
    run.perform(commands.Retry("study"))
    assert run.scheduler.step() == []
    assert run.experiment.paused["P1"].cause == "overrun"


def test_more_framing_raises_the_holds_already_made(start):
    run = start({1: Fault.STALL}, items=1, budget={"framing": 0}).finish()
    before = run.experiment.spend.committed
    run.amend(budget={"framing": 1000})
    assert run.experiment.spend.committed == before + 2_500_000  # 1.25 x 1,000 tokens x $2 a million


@pytest.mark.parametrize("change", [{"model": "acme/other"}, {"price": {"input": "3", "output": "15"}}])
def test_an_amended_seat_is_not_judged_by_a_call_from_before(start, change):
    run = start()
    earlier = run.scheduler.step()
    run.amend(seats={"P1": change})
    run.answer(earlier)
    assert len(run.scheduler.step()) == 1  # neither paused for the old name, nor trusted with eight calls


def test_an_offer_at_one_marketplace_clears_no_call_to_another(start):
    run = start(kind="surplus")
    check = run.scheduler.step()
    run.amend(providers={"market": {"base_url": "http://localhost/surplus/v1"}})
    run.answer(check)
    assert [job.request.method for job in run.scheduler.step()] == ["GET"]


def test_replacing_a_seat_with_one_that_has_no_key_stops_the_run(start):
    run = start()
    other = {"kind": "openai", "base_url": run.market.url("openai"), "api_key_env": "UNSET_KEY"}
    run.amend(providers={"other": other}, seats={"P1": None, "P2": seat(provider="other")})
    assert run.finish().scheduler.results["study"].stop == "blocked"


@pytest.mark.parametrize("kind", ["openrouter", "surplus"])
def test_a_daemon_that_outlasts_a_full_disk_loses_no_cell(start, kind):
    run = start(kind=kind)
    run.answer(run.scheduler.step())
    run.disk.failures_left = 3
    assert [run.scheduler.step() for _ in range(3)] == [[], [], []]
    assert run.finish().scheduler.results["study"].complete
    assert len(run.market.charges) == 12


def test_no_call_is_dated_before_the_freeze(start):
    """It would count against another day's cap, and the export could never be verified."""
    run = start()
    run.clock.offset -= DAY
    assert run.scheduler.step() == []
    assert "before the freeze" in run.scheduler.runs["study"].note
    assert run.scheduler.seconds_to_wait() is not None
    run.clock.offset += DAY
    assert run.finish().scheduler.results["study"].complete


def waits_for_an_offer(run):
    """Carries on until nothing can leave, and then lets the wait pass."""
    while jobs := run.scheduler.step():
        run.answer(jobs)
    run.clock.elapsed += (seconds := run.scheduler.seconds_to_wait())
    return seconds


def test_the_wait_for_an_offer_starts_afresh_once_that_seat_has_found_one(start):
    run = start(kind="surplus", concurrency=1, seats={"P2": seat(pin="Absent")})
    offers = run.market.any_model.offers
    run.market.any_model.offers = []
    assert [waits_for_an_offer(run) for _ in range(4)] == [1, 2, 4, 8]
    run.market.any_model.offers = offers
    while not run.market.arrived:
        run.answer(run.scheduler.step())
    run.market.any_model.offers = []
    assert waits_for_an_offer(run) == 1
    run.market.any_model.offers = offers
    assert (waits_for_an_offer(run), run.market.arrived) == (32, 12)  # P2 has never had one


def test_a_run_under_way_stops_when_a_material_check_fails(start):
    run = start()
    checked = read_design(run.study.edit(checks=[{"name": "ready", "command": "true"}]).path)
    run.perform(commands.Amend(checked, "a test", (commands.CheckResult("ready", 0, ""),)))
    first = run.scheduler.step()
    with pytest.raises(Refused, match="ready failed"):
        run.perform(commands.Freeze(checked, (commands.CheckResult("ready", 1, ""),), start=True))
    run.answer(first)
    assert (run.finish().scheduler.results["study"].stop, run.market.arrived) == ("blocked", 1)
