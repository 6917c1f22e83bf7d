"""Real replies, through the adapters and the ledger's accounting.

Expected amounts are worked out from each provider's rules, in nano-dollars. The seat costs $2 and $10 a million tokens
with 25% headroom, so an estimate is 2,500 a prompt token and 12,500 an output token, and its limit is 1,000 tokens.
"""

import json
from decimal import Decimal
from fractions import Fraction

import pytest

from earmark.dispatcher.http.messages import Response
from earmark.dispatcher.providers import adapter_for
from earmark.ledger.design import Price, Provider
from earmark.ledger.format.cells import Cell
from earmark.ledger.format.events import Failed
from earmark.ledger.rules.attempt import Attempt, Phase, SeatAccounting
from earmark.ledger.rules.tariff import Tariff
from tests.support import shared_data

HOLD = 27_560_000  # 5,000 prompt bytes, 1,024 of framing and the whole limit
HOSTS = {
    "xai": "https://api.x.ai/v1",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
    "deepseek": "https://api.deepseek.com",
    "ollama": "http://localhost:11434/v1",
}
RECORDED = {
    1: ("stop", 427_000, "billed"),
    2: ("stop", 924_000, "billed"),
    3: ("tool_calls", 325_300, "billed"),  # 0, and the upstream cost of the buyer's own key
    4: ("length", 13_550_250, "billed"),
    5: ("stop", 2_198_550, "billed"),
    6: ("length", 497_014, "billed"),  # 497,013.33, rounded up
    7: ("stop", 16_061_400, "billed"),  # the upstream cost is not added
    8: ("stop", 2_167_750, "billed"),
    9: ("stop", 4_717_500, "estimated"),  # 687 and 240
    10: ("stop", 450_000, "billed"),
    11: ("stop", 240_000, "billed"),
    12: ("provider_error", 0, "billed"),  # a cost of 0, with is_byok false
    13: ("rejected", HOLD, "held"),  # a marketplace's 400 can follow generation
    14: ("bad_key", 0, "billed"),
    15: ("rate_limited", 0, "billed"),
    16: ("stop", 117_650, "billed"),  # 1,176,500 ticks, ten to the nano-dollar
    17: ("bad_key", 0, "billed"),
    18: ("stop", 590_000, "estimated"),  # 66, and 34 by the total
    19: ("stop", 3_202_500, "estimated"),  # 976 and 61
    20: ("length", 12_532_500, "estimated"),  # 13 and the whole 1,000
    21: ("rejected", 0, "billed"),
    22: ("stop", 1_105_000, "estimated"),  # 7 and 87
    23: ("stop", 10_100_000, "estimated"),  # 4,020 with the cache writes inside, and 4
    24: ("no_route", 0, "billed"),
    25: ("stop", 12_840_000, "estimated"),  # 136 and the whole 1,000, as its reasoning went uncounted
    26: ("stop", 4_242_500, "estimated"),  # 3 + 418 + 1,111, and 33
    27: ("stop", 582_500, "estimated"),  # 13 and 44
    28: ("rejected", 0, "billed"),
}
# At that study's own prices, with its $0.001 a call and its limit of 1,800 tokens.
FOLK02 = [
    ("1.25", "6.25", 200, ("stop", 14_948_438, "estimated")),  # 1.25 x (7,092 x 1,250 + 367 x 6,250) + 1,000,000
    ("1.25", "6.25", 200, ("stop", 4_932_813, "estimated")),  # 1,907 and 122
    ("0.52", "2.60", 200, ("stop", 2_697_800, "estimated")),  # 1,907 and 141; usage.cost is the seller's
    ("1.8", "10.8", 200, ("length", 37_092_250, "estimated")),  # 5,241 and the whole 1,800
    ("1.8", "10.8", 200, ("length", 35_854_750, "estimated")),  # 4,691 and the whole 1,800
    ("0.50", "2.50", 404, ("no_route", 0, "billed")),
]


def settle(event, prices=("2", "10"), allowance="0", max_tokens=1000):
    price = Price(input=Decimal(prices[0]), output=Decimal(prices[1]))
    tariff = Tariff(price, Fraction(1, 4), 1024, Fraction(allowance), 0, "bill")
    cell = Cell("rate", "", "item", "P1", 1, "", 1, "quality", "", prompt_bytes=5000)
    attempt = Attempt(1, cell, "2026-06-01", SeatAccounting(0, "P1", tariff), max_tokens, HOLD, phase=Phase.IN_FLIGHT)
    attempt.advance(event, 1)
    return (event.cause if isinstance(event, Failed) else event.finish, *attempt.due())


@pytest.mark.parametrize("number", RECORDED)
def test_a_recorded_reply_has_the_right_outcome_cost_and_basis(number):
    (path,) = shared_data("recorded").glob(f"{number:02}-*.json")
    record = json.loads(path.read_bytes())
    service, body = record["service"], record["body"]
    provider = Provider(kind="openai", base_url=HOSTS[service]) if service in HOSTS else Provider(kind=service)
    raw = record.get("raw_body") or json.dumps(body)
    if record["headers"].get("content-type") == "text/event-stream":
        raw = f"data: {raw}\n\n"
    outcome = adapter_for("p", provider).outcome(1, Response(record["status"], record["headers"], raw.encode()))
    event, contents = outcome.event, {content.ref: content.text for content in outcome.contents}

    assert settle(event) == RECORDED[number]
    assert contents[event.envelope].endswith(raw)
    assert event.request_id == body.get("id", body.get("request_id"))
    if not isinstance(event, Failed):
        answer = body["content"][-1]["text"] if service == "anthropic" else body["choices"][0]["message"]["content"]
        assert (contents[event.answer], event.model, event.provider) == (answer, body["model"], body.get("provider"))
        assert (event.reasoning is not None) == (number in (2, 8, 16, 19, 25, 27))


@pytest.mark.parametrize("line", range(len(FOLK02)))
def test_a_surplus_reply_from_folk02_has_the_right_outcome_cost_and_basis(line):
    body = json.loads((shared_data("folk02") / "response_samples.jsonl").read_bytes().splitlines()[line])["body"]
    *prices, status, expected = FOLK02[line]
    event = adapter_for("p", Provider(kind="surplus")).outcome(1, Response(status, {}, json.dumps(body).encode())).event
    assert settle(event, prices, "0.001", 1800) == expected
    assert event.request_id == body.get("request_id")  # the body's `id` is the seller's
