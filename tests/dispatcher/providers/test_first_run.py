"""A first run against the simulator as it behaves by default: names, tiers, settings and what a cap buys."""

import json
import socket
from datetime import date
from decimal import Decimal
from random import Random

import httpx
import pytest
from msgspec import structs

from earmark.dispatcher.http.connections import open_socket, proxy_for
from earmark.dispatcher.http.messages import Response
from earmark.dispatcher.http.transport import Transport
from earmark.dispatcher.providers.outcome import ProviderReply
from earmark.dispatcher.providers.pricing.catalogue import library_bound
from earmark.dispatcher.providers.rejections import note_rejected_setting
from earmark.dispatcher.providers.tiers import served
from earmark.dispatcher.simulator import Fault, Marketplace, Model, Tier, every
from earmark.ledger.design import Price
from earmark.ledger.design.seats import Rates
from earmark.ledger.format.events import Usage
from earmark.ledger.rules.names import same_provider, snapshot_of
from earmark.ledger.rules.tariff import Tariff
from tests.serving import gateway_study, serving
from tests.support import KEY, Study, nanos, rates_four, seat

HOSTS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com/v1"}


def selling(model, **options):
    return Marketplace({}, any_model=model, **{"judge": rates_four} | options)


def pauses(study):
    return [(event["body"]["cause"], event["body"]["reason"]) for event in study.events("paused")]


@pytest.fixture
def at_catalogue_prices(tmp_path, monkeypatch):
    """A study with no providers table and no price. Every request goes to the simulator."""

    def make(market, kind, model, max_tokens, **changes):
        send = Transport.send

        async def to_simulator(transport, request, *callbacks):
            url = market.url(kind) + request.url.removeprefix(HOSTS[kind])
            return await send(transport, structs.replace(request, url=url), *callbacks)

        monkeypatch.setattr(Transport, "send", to_simulator)
        monkeypatch.setenv(f"{kind.upper()}_API_KEY", KEY)
        own = {"provider": kind, "model": model, "max_tokens": max_tokens, "price": None}
        return Study(tmp_path, providers=None, seats={"P1": own}, concurrency=8, **changes)

    return make


@pytest.mark.parametrize(
    ("kind", "name", "model"),
    [
        ("anthropic", "claude-sonnet-4-5", Model("3", "15", reasoning_tokens=3000, default_tier="priority")),
        ("openai", "gpt-4.1", Model("2", "8", reasoning_tokens=6000, cache_read="0.5", default_tier="priority")),
    ],
)
def test_a_cap_at_catalogue_prices_buys_answers_and_holds(at_catalogue_prices, kind, name, model):
    items = [{"id": n, "text": f"{n % 50} " + "word " * 1000} for n in range(500)]
    with selling(model) as market:
        study = at_catalogue_prices(market, kind, name, 8000, items=items, budget={"cap": "20"})
        assert study.run().stop == "cap"
    assert nanos("19") <= market.bill == study.committed() <= nanos("20")


def test_a_cap_at_catalogue_prices_buys_answers_through_the_gateway(tmp_path):
    model = Model("3", "15", reasoning_tokens=12_000, cache_write="3.75", tiers=[Tier(200_000, "6", "22.5")])
    judge = {"model": "anthropic/claude-sonnet-4.5", "max_tokens": 16_000, "price": None}
    chat = {"model": "P1", "messages": [{"role": "user", "content": "word " * 1000}]}
    with selling(model, faults=every(1, Fault.MISSING_CHARGE)) as market, serving(tmp_path / "ledger.sqlite") as daemon:
        study = gateway_study(tmp_path, market, ledger=daemon.ledger, budget={"cap": "20"}).edit(seats={"P1": judge})
        client = daemon.client(study.json("gateway", study.path)["api_key"])
        while (status := client.post("/v1/chat/completions", json=chat).status_code) == 200:
            assert market.bill <= nanos("20")
    assert status == 402
    assert nanos("19") <= market.bill == nanos(study.audit().spend.estimated)


def test_a_snapshot_that_changes_pauses_the_seat_until_it_is_an_alias(tmp_path):
    model = Model()

    def judge(question):
        model.snapshot = "2026-03-17" if question.number < 3 else "2026-09-01"
        return rates_four(question)

    with selling(model, judge=judge) as market:
        study = Study(tmp_path, market, kind="openai", seats={"P1": seat("gpt-4o")})
        study.run()
        assert (market.arrived, [cause for cause, _ in pauses(study)]) == (3, ["wrong_model"])
        study.amend(seats={"P1": {"aliases": ["gpt-4o-2026-09-01"]}})
        study.run()
    assert [row["value"] for row in study.scores()] == [4] * 6


@pytest.mark.parametrize(
    ("asked", "answered"),
    [
        ("gpt-4o", "gpt-4o-mini-2024-07-18"),
        ("gpt-4o-2024-05-13", "gpt-4o-2024-08-06"),
        ("gpt-5", "gpt-5.1-2025-11-13"),
        ("claude-sonnet-4", "claude-sonnet-4-5-20250929"),
        ("claude-sonnet-4-5", "claude-sonnet-5-4"),
        ("deepseek/deepseek-r1", "deepseek/deepseek-r1-0528"),
        ("anthropic/claude-3.7-sonnet:thinking", "anthropic/claude-3.7-sonnet"),
        ("acme/judge", "other/judge"),
    ],
)
def test_a_similar_name_is_another_model(asked, answered):
    assert snapshot_of(asked, answered) is None


def test_a_similar_name_is_another_provider():
    assert not same_provider("google-ai-studio", "Google")
    assert not same_provider("google-vertex", "Google AI Studio")


def test_a_file_of_another_name_needs_an_alias_and_its_path_stays_unpublished(tmp_path):
    path = "/srv/private-folder/other.gguf"
    with selling(Model(reports_as=path)) as market:
        study = Study(tmp_path, market, kind="openai")
        study.run()
        assert market.arrived == 1
        study.amend(seats={"P1": {"aliases": [path]}})
        study.run()
    assert [row["value"] for row in study.scores()] == [4] * 6
    study.cli("export", study.id, "--out", tmp_path / "bundle")
    files = [file for file in (tmp_path / "bundle").rglob("*") if file.is_file()]
    assert files
    assert [file.name for file in files if b"private-folder" in file.read_bytes()] == []
    study.cli("audit", study.id)


def test_a_rejected_setting_costs_one_free_call_and_an_amendment_carries_on(tmp_path):
    with selling(Model()) as market:
        study = Study(tmp_path, market, kind="anthropic", seats={"P1": seat("claude-sonnet-5", temperature=0)})
        study.edit(concurrency=8).run()
        assert (market.arrived, study.committed()) == (1, 0)
        assert "`temperature`" in pauses(study)[0][1]
        study.amend(seats={"P1": {"temperature": None}})
        assert study.run().stop == "finished"
    assert len(market.charges) == 6


@pytest.mark.parametrize(
    "words",
    [
        "Could not finish the message because max_tokens or model output limit was reached. It should be higher.",
        "Output blocked by content filtering policy",
        "Generated JSON is not allowed by response_format",
        "max_tokens is too large for the context that is left",
    ],
)
def test_an_error_that_may_follow_generation_or_depend_on_the_prompt_names_no_setting(words):
    note_rejected_setting(400, reading := ProviderReply(error=words))
    assert (reading.setting, reading.before_inference) == (None, False)


def test_a_dearer_tier_speed_or_region_is_read():
    assert served("standard", "standard", "not_available") is served("flex") is None
    assert [served(*said).percent for said in (["priority"], [None, "fast", "us"], [None, None, "us"])] == [
        250,
        660,
        110,
    ]


def test_no_usage_within_a_calls_limits_costs_more_than_its_reservation():
    random = Random(1)
    for _ in range(500):
        tiers = [
            Rates(above=above, input=3 * k, output=15 * k, cache_read=k, cache_write=4 * k, cache_write_1h=6 * k)
            for k, above in ((Decimal(1), 0), (Decimal(2), 2000))
        ]
        price = Price(
            input=Decimal(3), output=Decimal(15), rates=tuple(tiers), caches_unasked=random.random() < 0.5, exact=True
        )
        pricing = random.choice(["standard", "batch", "cache_5m", "cache_1h", "input_only"])
        tariff, size = Tariff(price, 0, 100, 0, 0, "bill").priced(pricing), random.randint(1, 4000)
        prompt = random.choice([size + 100, random.randint(1, size)])
        written = random.choice([0, prompt]) if price.caches_unasked or "cache" in pricing else 0
        usage = Usage(prompt, 50, cached=random.choice([0, prompt - written]), cache_written=written)
        assert tariff.estimate(usage, "stop", 50) <= tariff.worst_case(size, 50)
    plain = Tariff(structs.replace(price, caches_unasked=False), 0, 100, 0, 0, "bill")
    assert [plain.worst_case(size, 0) for size in (1900, 1901)] == [2000 * 3000, 2001 * 6000]


def test_a_reply_that_does_not_count_cache_writes_is_estimated_as_if_it_wrote(make_adapter):
    price = library_bound(HOSTS["openai"], "api.openai.com", "gpt-5.6-sol", date(2027, 1, 1)).price

    def estimate(**details):
        usage = {"prompt_tokens": 2000, "completion_tokens": 0, "prompt_tokens_details": details}
        reading = make_adapter("openai").read(Response(200, {}, json.dumps({"usage": usage}).encode()))
        return Tariff(price, 0, 0, 0, 0, "bill").estimate(reading.usage, "stop", 1)

    assert (estimate(), estimate(cache_write_tokens=0)) == (2000 * 6250, 2000 * 5000)


def test_azure_gets_its_api_version_key_header_and_limit_field(make_adapter, make_seat, key):
    root = "https://lab.cognitiveservices.azure.com/openai/deployments/judge"
    adapter, judge = make_adapter("openai", f"{root}/?api-version=2025-04-01-preview"), make_seat(model="gpt-4o")
    request = adapter.chat(judge, adapter.parameters(judge, 9, None), b"[]")
    assert (request.url, request.headers["api-key"]) == (f"{root}/chat/completions?api-version=2025-04-01-preview", key)
    assert json.loads(request.body) == {"model": "gpt-4o", "max_completion_tokens": 9, "messages": []}


def test_all_proxy_is_used_and_never_bypassed(monkeypatch):
    for name in ("https_proxy", "no_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv("ALL_PROXY", "127.0.0.1:3128")
    assert proxy_for(httpx.URL("https://provider.test")) == "http://127.0.0.1:3128"
    monkeypatch.setenv("ALL_PROXY", "ftp://127.0.0.1:1080")
    with pytest.raises(ValueError, match="only HTTP and SOCKS proxies"):
        proxy_for(httpx.URL("https://provider.test"))


def test_connections_are_kept_alive():
    with open_socket((socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", 0))) as opened:
        assert opened.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
