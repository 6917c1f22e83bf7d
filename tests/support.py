"""A study in a temporary folder, driven as a user would: by its files, the CLI and the Python API."""

import atexit
import copy
import json
import os
import socket
import subprocess
import sys
from datetime import datetime
from decimal import Decimal
from itertools import count
from pathlib import Path

import pytest
import tomli_w
from click.testing import CliRunner
from msgspec import structs

from earmark import analysis, dispatcher
from earmark.dispatcher.cli import earmark
from earmark.dispatcher.clock import Clock
from earmark.dispatcher.http.transport import Transport
from earmark.dispatcher.simulator import Marketplace, Model

EARMARK = str(Path(sys.executable).with_name("earmark"))
ROOT = Path(__file__).parent.parent
KEY = "sk-test-4f9d1c7be2a8"


def closed_port():
    """A socket that refuses connections until it is given to a Marketplace. Nobody else can take its port."""
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    return held


_NO_PROVIDER = closed_port()
atexit.register(_NO_PROVIDER.close)


def time_out(monkeypatch, is_stalled):
    """Shortens the timeout of the calls whose number, from 1, is picked. No other call has to be quick."""
    send, numbers = Transport.send, count(1)

    async def send_with_timeout(transport, request, *callbacks):
        stalled = request.method == "POST" and is_stalled(next(numbers))
        return await send(transport, structs.replace(request, timeout=0.4) if stalled else request, *callbacks)

    monkeypatch.setattr(Transport, "send", send_with_timeout)


def nanos(dollars):
    return int(Decimal(dollars) * 10**9)


def rates_four(question):
    return '{"clarity": 4}'


def merged(base, changes):
    """Tables are merged key by key, and None removes a key."""
    result = dict(base)
    for key, value in changes.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict) and isinstance(result.get(key), dict):
            result[key] = merged(result[key], value)
        else:
            result[key] = copy.deepcopy(value)
    return result


def seat(model="acme/judge", **more):
    return {"provider": "market", "model": model, "max_tokens": 50, "price": {"input": "2", "output": "12"}} | more


class Study:
    """One seat P1 rates `items` passages for clarity. Keywords change the design, as `edit` does later."""

    def __init__(self, folder, market=None, *, items=6, kind="openrouter", ledger=None, **changes):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.path = self.folder / "design.toml"
        self.ledger = Path(ledger or self.folder / "ledger.sqlite")
        url = market.url(kind) if market else f"http://127.0.0.1:{_NO_PROVIDER.getsockname()[1]}/v1"
        self.design = {
            "id": "study",
            "items": "items.jsonl",
            "budget": {"cap": "1.00"},
            "providers": {"market": {"kind": kind, "base_url": url, "api_key_env": "MARKET_KEY"}},
            "seats": {"P1": seat()},
            "instruments": {"quality": {"kind": "rating", "prompt": "Rate: {{ text }}", "scales": {"clarity": [1, 7]}}},
            "stages": [{"name": "rate", "instrument": "quality"}],
        }
        if isinstance(items, int):
            items = [{"id": f"i{n}", "text": f"Passage number {n}."} for n in range(items)]
        self.write_items(items)
        self.edit(**changes)

    @property
    def id(self):
        return self.design["id"]

    def write_items(self, items, name="items.jsonl"):
        (self.folder / name).write_text("".join(json.dumps(item) + "\n" for item in items))

    def edit(self, **changes):
        self.design = merged(self.design, changes)
        self.path.write_text(tomli_w.dumps(self.design))
        return self

    def run(self):
        return dispatcher.run(self.path, ledger=self.ledger)

    def amend(self, reason="a test", **changes):
        return dispatcher.amend(self.edit(**changes).path, reason=reason, ledger=self.ledger)

    def perform(self, command):
        return dispatcher.perform(command, ledger=self.ledger)

    def status(self):
        return analysis.status(self.id, ledger=self.ledger)

    def audit(self):
        return analysis.audit(self.id, ledger=self.ledger)

    def scores(self, **options):
        return analysis.scores(self.id, ledger=self.ledger, **options)

    def committed(self):
        return nanos(self.audit().spend.committed)

    def cli(self, *arguments, exit_code=0):
        """In this process, which is quick. `spawn` is for what needs a real one."""
        result = CliRunner().invoke(
            earmark, [*map(str, arguments), "--ledger", str(self.ledger)], catch_exceptions=False
        )
        assert result.exit_code == exit_code, result.output
        return result

    def json(self, *arguments, exit_code=0):
        return json.loads(self.cli(*arguments, "--json", exit_code=exit_code).stdout)

    def events(self, *kinds):
        return [event for event in self.json("log", self.id) if not kinds or event["kind"] in kinds]

    def spawn(self, *arguments, **options):
        command = [EARMARK, *map(str, arguments), "--ledger", str(self.ledger)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": os.environ}
        return subprocess.Popen(command, **pipes | options)


def shared_data(name):
    """Outside data is kept beside the checkout, never in it."""
    folder = ROOT.parent / "shared" / "data" / name
    if not folder.exists():
        pytest.skip(f"../shared/data/{name} is absent", allow_module_level=True)
    return folder


class SetClock(Clock):
    def __init__(self, moment):
        self.moment = datetime.fromisoformat(moment)

    def now(self):
        return self.moment


def per_call(dollars, **more):
    """A seat whose worst case is exactly 1.25 times this."""
    return seat(price={"input": "0", "output": "0", "request": dollars}, **more)


def flat(dollars, judge=rates_four, **options):
    """A marketplace that charges the same for every call."""
    return Marketplace(any_model=Model(flat=dollars), models={}, judge=judge, **options)
