"""A real `earmark serve` process, and the designs that its tests share."""

import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import anyio
import httpx

from earmark.dispatcher.engine.gateway.call import Call
from earmark.dispatcher.engine.gateway.queue import Gateway
from earmark.dispatcher.engine.gateway.request import read_chat
from tests.support import EARMARK, Study

HELLO = {"model": "acme/judge", "messages": [{"role": "user", "content": "Hello"}]}


def gateway_study(folder, market, **changes):
    study = Study(folder, market, **changes)
    return study.edit(items=None, instruments=None, stages=None)


def gateway_in(dispatcher, name="study"):
    """For a dispatcher in this process, which has no HTTP side."""
    scheduler = dispatcher.scheduler
    scheduler.add_gateway(gateway := Gateway(scheduler, scheduler.recorder.replay(name)))
    return gateway


async def ask(dispatcher, gateway):
    """The reply, or the denial."""
    body, ended = json.dumps(HELLO).encode(), anyio.Event()
    gateway.submit(call := Call(read_chat(body), len(body), ended.set, revoked=lambda: False))
    dispatcher.wake()
    await ended.wait()
    return call.end


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


class Daemon:
    def __init__(self, ledger, *options, without=()):
        self.ledger = Path(ledger)
        self.ledger.parent.mkdir(parents=True, exist_ok=True)
        self.file = Path(f"{ledger}.daemon")
        self._log = self.ledger.with_name("daemon.log")
        environ = {
            name: value for name, value in os.environ.items() if name not in without and not name.endswith("_API_KEY")
        }
        command = [EARMARK, "serve", "--port", "0", "--ledger", str(ledger), *options]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, env=environ)
        self.url = self.process.stdout.readline().strip()
        assert self.url, self._log.read_text()
        self.token = json.loads(self.file.read_text())["token"]
        self.api = self.client(self.token)

    def client(self, key=None):
        headers = {"authorization": f"Bearer {key}"} if key else {}
        return httpx.Client(base_url=self.url, headers=headers, trust_env=False, verify=False, timeout=30)

    def logs(self, event=None):
        lines = map(json.loads, self._log.read_text().splitlines())
        return [line for line in lines if event in (None, line["event"])]

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.process.wait(30)
        self.api.close()
        self.process.stdout.close()
        return self.process.returncode

    def kill(self):
        self.stop(signal.SIGKILL)


@contextmanager
def serving(ledger, *options, without=()):
    daemon = Daemon(ledger, *options, without=without)
    try:
        yield daemon
        assert not [line for line in daemon.logs() if "exception" in line]
    finally:
        daemon.kill()
