"""One decision settles a whole class of held attempts."""

import re
import shlex

import pytest

from earmark.dispatcher import commands
from earmark.dispatcher.simulator import Fault, every, on_calls
from earmark.ledger.errors import Refused
from tests.support import Study, flat, nanos, per_call

FAULTS = {2: Fault.BILLED_504, 4: Fault.GARBAGE, 5: Fault.BILLED_504, 7: Fault.MISSING_USAGE}


@pytest.fixture
def study(tmp_path):
    with flat("0.008", faults=on_calls(FAULTS)) as market:
        seats = {"P1": per_call("0.008"), "P2": per_call("0.008")}
        study = Study(tmp_path, market, kind="openai", items=4, concurrency=1, seats=seats)
        study.run()
    return study


def resolve(study, *options, exit_code=0):
    return study.cli("resolve", "study", "--cost", "0", "--reason", "not billed", *options, exit_code=exit_code)


def test_a_class_is_the_held_attempts_that_it_names(study):
    def chosen(*options):
        return study.json("resolve", "study", "--cost", "0", "--reason", "r", "--dry-run", *options)["attempts"]

    head = study.status().head
    assert chosen("--status", 504) == chosen("--cause", "timeout") == [2, 5]
    assert chosen("--cause", "timeout", "--cause", "unreadable") == [2, 4, 5]
    assert chosen("--all-held") == [2, 4, 5, 7]
    assert chosen("--seat", "P1") == [
        one.attempt for one in study.audit().lines if one.seat == "P1" and one.basis == "held"
    ]
    assert chosen(4, 2, 4) == [4, 2]
    assert study.status().head == head


def test_it_says_what_it_frees_and_frees_that(study):
    before = study.committed()
    assert "frees $0.02" in resolve(study, "--status", 504, "--evidence", "the invoice").stdout
    assert before - study.committed() == nanos("0.02")
    assert [one.attempt for one in study.audit().lines if one.basis == "held"] == [4, 7]


def test_a_mistake_in_the_choice_resolves_nothing(study):
    head = study.status().head
    mistakes = [(), (2, 99), (2, "--all-held"), ("--seat", "P9"), ("--in-doubt",), (2, 5, "--request-id", "one")]
    for options in [*mistakes, ("--cause", "unreadable", "--status", 504)]:
        resolve(study, *options, exit_code=2)
    with pytest.raises(Refused, match="attempts to resolve"):
        study.perform(commands.Resolve("study", ("2",), "0", "r"))
    assert study.status().head == head


def test_calls_in_doubt_are_a_class(tmp_path):
    with flat("0.008", faults=on_calls({2: Fault.BILLED_504, 3: Fault.STALL})) as market:
        study = Study(tmp_path, market, items=3, concurrency=1, seats={"P1": per_call("0.008")})
        with study.spawn("run", study.path) as process:
            market.wait_for(3)
            process.kill()
    assert study.perform(commands.Resolve("study", cost="0.008", reason="as the others", in_doubt=True)).attempts == [3]
    assert study.status().spend.held == "0.01"


def test_a_run_that_holds_stopped_names_the_command_that_lets_it_finish(tmp_path):
    with flat("0.001", faults=every(3, Fault.BILLED_504)) as market:
        study = Study(
            tmp_path, market, items=15, concurrency=1, budget={"cap": "0.05"}, seats={"P1": per_call("0.008")}
        )
        stopped = study.run()
        assert stopped.stop == "cap"
        (command,) = re.findall(r"`earmark (resolve .*?)`", "\n".join(stopped.next_steps))
        study.cli(*shlex.split(command.replace("AMOUNT", "0.001")))
        assert study.committed() == market.bill
        assert study.run().status.cells.pending == 0
