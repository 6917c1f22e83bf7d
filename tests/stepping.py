"""A study's writer on a clock that skips every wait, against a provider that is a plain function."""

import json
import os

from earmark import dispatcher
from earmark.dispatcher import commands
from earmark.dispatcher.clock import Clock
from earmark.dispatcher.engine.decisions import control
from earmark.dispatcher.engine.recorder import Recorder
from earmark.dispatcher.engine.scheduler import Scheduler
from earmark.dispatcher.http.messages import Response
from earmark.ledger.store.writer import LogWriter

LATENCY = 0.1


def reply(text='{"clarity": 4}', finish="stop", model="acme/judge", reasoning=0):
    usage = {"prompt_tokens": 10, "completion_tokens": reasoning or 5}
    usage["completion_tokens_details"] = {"reasoning_tokens": reasoning}
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": text}}
    body = {"model": model, "choices": [choice], "usage": usage}
    return Response(200, {"content-type": "application/json"}, json.dumps(body).encode())


class SkippingClock(Clock):
    elapsed = 0.0

    def monotonic(self):
        return self.elapsed


class Stepper:
    """`provider` is given the time and the request's body."""

    def __init__(self, study, provider, *, daemon=False):
        if not study.ledger.exists():
            dispatcher.freeze(study.path, ledger=study.ledger)
        self.provider, self.clock, self.calls, self.notes = provider, SkippingClock(), [], set()
        self.log = LogWriter(study.ledger)
        self.scheduler = Scheduler(Recorder(self.log, self.clock), os.environ, in_daemon=daemon)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.scheduler.leave("interrupted")
        self.log.close()

    def step(self):
        jobs = self.scheduler.step()
        self.notes |= {run.note for run in self.scheduler.runs.values()}
        now = self.clock.elapsed
        self.clock.elapsed += LATENCY if jobs else self.scheduler.seconds_to_wait() or 0
        for job in jobs:
            self.calls.append((now, job.request.body, response := self.provider(now, job.request.body)))
            job.on_response(response)

    def run(self, until=10**6):
        """The result, if the run has ended by that time."""
        control.start(self.scheduler, commands.Start("study"))
        for _ in range(10_000):
            if not self.scheduler.runs or self.clock.elapsed >= until:
                return self.scheduler.results.get("study")
            self.step()
        raise AssertionError("the run neither ends nor waits")
