"""A real daemon on the simulated marketplace, and the steps that tests of its page share."""

import json
import os
import re
import subprocess
from contextlib import contextmanager
from itertools import count

import httpx
from playwright.sync_api import expect

from earmark.dispatcher.simulator import Fault
from earmark.ledger.store.reader import beside
from tests.serving import until
from tests.support import EARMARK, KEY, Study

MARKUP = "<img src=x onerror=\"document.title='ran'\"><b id=injected>bold</b>"
FAULTS = {"timeout": Fault.BILLED_504, "uncharged": Fault.MISSING_CHARGE, "stall": Fault.STALL}
FAULTS |= {"garbled": Fault.ERROR_IN_200, "unmetered": Fault.MISSING_USAGE}
NUMBERS = count()


def judge(question):
    if question.model == "acme/critic":
        return json.dumps({"verdict": "amend", "findings": [{"blocking": True, "text": f"A flaw. {MARKUP}"}]})
    if "prose" in question.text:
        return "I would call it a 5 (zebra), on balance, or so."
    return MARKUP if "markup" in question.text else '{"clarity": 6}'


def fault_named_in(question):
    return next((fault for word, fault in FAULTS.items() if word in question.text), None)


class Served:
    def __init__(self, ledger, market):
        self.ledger, self.market = ledger, market
        address = json.loads(until(lambda: beside(ledger, "daemon").exists() and beside(ledger, "daemon").read_text()))
        self.url, self.token = address["url"].rstrip("/"), address["token"]
        self.http = httpx.Client(base_url=self.url, headers={"authorization": f"Bearer {self.token}"}, timeout=60)

    def study(self, *texts, **changes):
        name = f"study-{next(NUMBERS)}"
        items = [{"id": f"part/{n}", "text": text} for n, text in enumerate(texts)]
        stages = [{"name": "rate", "instrument": "quality", "order_by": []}]
        folder = self.ledger.parent / name
        return Study(folder, self.market, ledger=self.ledger, id=name, items=items, **{"stages": stages} | changes)

    def unfinished(self):
        """Its last call is too dear for the cap."""
        study = self.study("plain", f"markup {MARKUP}", "timeout", "uncharged", "long " * 9000, budget={"cap": "0.05"})
        assert study.run().stop == "cap"
        return study

    def get(self, study, path="", **query):
        return self.http.get(f"/api/page/experiments/{study.id}{path}", params=query)

    def view(self, study, path="", **query):
        return self.get(study, path, **query).raise_for_status().json()


@contextmanager
def serving(ledger, market, port=0):
    beside(ledger, "daemon").unlink(missing_ok=True)
    command = [EARMARK, "serve", "--port", str(port), "--ledger", ledger]
    process = subprocess.Popen(command, env=os.environ | {"MARKET_KEY": KEY}, stdout=subprocess.DEVNULL)
    try:
        served = Served(ledger, market)
        with served.http:
            yield served
    finally:
        process.kill()
        process.wait()


def visit(page, served, study):
    page.goto(f"{served.url}/#token={served.token}")
    page.get_by_role("link", name=re.compile(rf"^{study.id}\s")).click()
    expect(page.get_by_role("heading", name="Money", exact=True)).to_be_visible()


def confirm(page, reason):
    page.get_by_label("Reason").fill(reason)
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_hidden()
