"""A study that may stop early, run on the real scheduler against a provider whose replies come out of order."""

import heapq
import json
import random
import re
from itertools import count
from unittest.mock import patch

from earmark import analysis, dispatcher
from earmark.dispatcher import commands
from earmark.dispatcher.engine.decisions import control
from earmark.dispatcher.http.messages import Response
from tests.stepping import Stepper, reply
from tests.support import Study

STAGE = {"name": "rate", "instrument": "quality", "stop_when_settled": ["good"]}


def stopping_study(folder, items=200, *, bar=0.5, market=None, **changes):
    """Each item is rated 0 or 1."""
    study = Study(
        folder,
        market,
        items=items,
        concurrency=32,
        budget={"cap": "100"},
        instruments={"quality": {"scales": {"clarity": [0, 1]}}},
        stages=[STAGE],
        figures={"quality": {}},
        predictions={"good": {"figure": "quality", "above": bar}},
    )
    return study.edit(**changes)


def freeze(study, seed=0):
    with patch("earmark.dispatcher.registration.stopping.new_salt", lambda: f"seed {seed}"):
        dispatcher.freeze(study.path, ledger=study.ledger)
    return study


def number_in(body):
    return int(re.findall(rb"number (\d+)", body)[-1])


def rated(value):
    return reply(json.dumps({"clarity": value}))


def run_out_of_order(study, answer, *, seed=0, slowness=lambda item: 1, crash_rate=0.0):
    """`answer` gives an item's response. A crash loses the calls in flight, and the run is started again."""
    chance, arrivals = random.Random(seed), count()
    while True:
        with Stepper(study, None) as writer:
            scheduler, flying, clock = writer.scheduler, [], writer.clock
            control.start(scheduler, commands.Start(study.id))
            while scheduler.runs and chance.random() >= crash_rate:
                for job in scheduler.step():
                    delay = chance.lognormvariate(0, 0.5) * slowness(number_in(job.request.body))
                    heapq.heappush(flying, (clock.elapsed + delay, next(arrivals), job))
                if flying:
                    clock.elapsed, _, job = heapq.heappop(flying)
                    job.on_response(answer(number_in(job.request.body)))
                else:
                    clock.elapsed += scheduler.seconds_to_wait() or 0
            if not scheduler.runs:
                return scheduler.results[study.id]
            scheduler.leave("died")


def server_error():
    return Response(500, {}, b"{}")


def results(study, **options):
    return analysis.analyse(study.id, ledger=study.ledger, **options)


def share_of_bill(folder, gap, seed, is_paired=False, items=800):
    """For a share that lies `gap` above one half, or for two judges `gap` apart. Gives the verdict too.

    Beyond the gap, each of the two judges alone is right on one item in twenty.
    """
    study, right = stopping_study(folder, items), range(round(items * (0.5 + gap)))
    if is_paired:
        contrast = {"statistic": "contrast", "between": {"condition": ["first", "second"]}}
        study.edit(
            instruments={"quality": {"prompt": "{{ text }} Or number {{ text[15:-1] | int + shift | int }}."}},
            conditions={"first": {"values": {"shift": "0"}}, "second": {"values": {"shift": str(items)}}},
            stages=[STAGE | {"conditions": ["first", "second"]}],
            figures={"quality": contrast},
            predictions={"good": {"above": 0}},
        )
        only = items // 20
        right = {*range(only, len(right) + only), *range(items, items + items // 2)}
    result = run_out_of_order(freeze(study, seed), lambda item: rated(int(item in right)), seed=seed)
    return result.status.attempts / result.status.cells.total, results(study).outcomes()["good"]


def verdict_at_the_mean(folder, seed, items=60):
    """The bar is the true mean, so "held" is wrong. Low scores are slow, and some go missing."""
    study = freeze(stopping_study(folder, items), seed)

    def answer(item):
        if item % 20 == 0:
            return server_error() if item % 40 else reply("No rating.")
        return rated(item % 2)

    run_out_of_order(study, answer, seed=seed, slowness=lambda item: 1 if item % 2 else 20, crash_rate=0.01)
    study.audit()
    return results(study).outcomes()["good"]
