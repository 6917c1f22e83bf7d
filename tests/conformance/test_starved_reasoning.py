"""A reasoning model that spends its whole limit before it answers, in the form that OpenAI gives."""

import json

import pytest

from earmark.dispatcher.http.messages import Response
from tests.stepping import Stepper
from tests.support import ROOT, Study, seat

CASE = ROOT.parent / "shared" / "cases" / "providers" / "openai-reasoning-starved.json"


@pytest.mark.skipif(not CASE.exists(), reason="the case is absent")
def test_it_costs_five_calls_and_the_advice_is_to_raise_the_limit(tmp_path):
    case = json.loads(CASE.read_text())
    starved = Response(200, {}, json.dumps(case["replies"][0]["body"]).encode())
    seats = {"P1": seat(case["model"], max_tokens=200)}
    study = Study(tmp_path, kind=case["kind"], items=1000, concurrency=64, seats=seats)
    with Stepper(study, lambda now, body: starved) as stepper:
        result = stepper.run()

    assert len(stepper.calls) == 5
    assert "Raise the seat's `max_tokens`" in result.next_steps[0]
