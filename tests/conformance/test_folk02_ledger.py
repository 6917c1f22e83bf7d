"""The 82 attempts of the Folk02 run (wolframs/jspace-probes), put through the real recorder in their real order."""

import csv
from datetime import datetime

import anyio
import pytest

from earmark.dispatcher import commands
from earmark.dispatcher.engine.recorder import Recorder
from earmark.dispatcher.engine.scheduler import Scheduler
from earmark.dispatcher.engine.service import Dispatcher
from earmark.ledger import BrokenLog, read_design
from earmark.ledger.format import events
from earmark.ledger.format.content import Content
from earmark.ledger.store.writer import LogWriter
from tests.support import SetClock, Study, nanos, seat, shared_data

DATA = shared_data("folk02")
PRICES = {"opus": ("1.25", "6.25"), "gemini": ("1.8", "10.8"), "sonnet": ("0.50", "2.50")}
MICRO_DOLLAR = 1000


def test_the_published_total_is_committed_and_the_next_call_is_refused(tmp_path):
    with (DATA / "ledger.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    sizes = {row["task"]: int(row["implied_prompt_bytes"]) for row in rows}
    study = Study(
        tmp_path,
        kind="openai",
        items=[{"id": task, "text": "x" * size} for task, size in sizes.items()],
        budget={"cap": "1.50", "allowance": "0.001"},
        instruments={"quality": {"prompt": "{{ text }}"}},
        seats={"P1": None}
        | {name: seat(name, max_tokens=1800, price={"input": a, "output": b}) for name, (a, b) in PRICES.items()},
    )
    amendments = {
        "52": {"gemini": {"accounting": "allowance"}},
        "57": {"sonnet": {"price": {"input": "0.52", "output": "2.60"}}},
    }
    clock = SetClock(rows[0]["utc"])
    with LogWriter(study.ledger) as log:
        perform = Dispatcher(Scheduler(recorder := Recorder(log, clock), {})).perform
        anyio.run(perform, commands.Freeze(read_design(study.path)))
        replay = recorder.replay("study")
        experiment = replay.experiment

        def reservation(judge, task):
            cell = experiment.cells[f"rate/{task}/{judge}/p1/r1"]
            worst_case = experiment.tariffs[judge].worst_case(cell.prompt_bytes, 1800)
            return events.Reserved(experiment.attempt_count + 1, worst_case, cell.id)

        for row in rows:
            clock.moment = datetime.fromisoformat(row["utc"])
            if row["seq"] in amendments:
                study.edit(seats=amendments[row["seq"]])
                anyio.run(perform, commands.Amend(read_design(study.path), "as published"))
            reserved = reservation(row["judge"], row["task"])
            assert abs(reserved.amount - nanos(row["reserved_usd"])) <= MICRO_DOLLAR / 2
            if row["attempt"] != "1":
                recorder.record(replay, events.RetryAllowed((reserved.cell,), "an explicit identical retry"))
            recorder.record(replay, reserved)
            recorder.record(replay, events.Dispatched(reserved.attempt))
            recorder.record(replay, *outcome(reserved.attempt, row))

        following = reservation("sonnet", "c27")
        assert abs(following.amount - nanos("0.02184")) <= MICRO_DOLLAR
        with pytest.raises(BrokenLog, match=r"cap of \$1.50"):
            recorder.record(replay, following)
        recorder.commit()

    assert study.audit().attempts == 82
    assert abs(study.committed() - nanos("1.487792")) <= MICRO_DOLLAR
    for line, row in zip(study.audit().lines, rows, strict=True):
        assert abs(nanos(line.committed) - nanos(row["committed_usd"])) <= MICRO_DOLLAR / 2


def outcome(number, row):
    if row["outcome"] == "transport_error":
        return events.Failed(number, "server_error"), []
    if row["outcome"] == "rejected_before_routing":
        return events.Failed(number, "no_route", free=True), []
    if row["outcome"] == "no_result_recorded":
        return events.Doubted(number), []
    answer, envelope = Content.of("not kept"), Content.of("not kept")
    usage = events.Usage(int(row["input_tokens"]), int(row["output_tokens"]))
    return events.Responded(number, answer.ref, envelope.ref, "stop", usage=usage), [answer, envelope]
