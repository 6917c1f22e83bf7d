import json
import subprocess
import sys
from decimal import Decimal

import pytest

from earmark.dispatcher.providers import adapter_for
from earmark.ledger.design import Price, Provider, Reasoning
from earmark.ledger.errors import Refused

KINDS = ("openai", "openrouter", "surplus", "anthropic")
SCHEMA = {"type": "object", "properties": {"minimum": {"type": "integer", "minimum": 1, "maximum": 7}}}


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("kind", "hearsay"),
        ("base_url", "https://me:SECRET@example.test/v1"),
        ("base_url", "https://example.test/v1?key=SECRET"),
        ("base_url", "https://example.test/v1#SECRET"),
        ("base_url", "ftp://example.test/SECRET"),
        ("base_url", "https://api.openai.com\\.example.test/"),
        ("base_url", "https://example.test:99999/v1"),
        ("base_url", ""),
        ("base_url", "http://example.test/v1"),
        ("base_url", "http://127.0.0.1.example.test/v1"),
        ("api_key_env", "sk-or-v1-SECRET"),
        ("api_key_env", "inf_SECRET"),
        ("api_key_env", "gsk_SECRET4kq9Zm2Lx8Pw7Rt"),
    ],
)
def test_a_bad_provider_is_refused_by_field_without_repeating_a_secret(field, value):
    with pytest.raises(Refused, match=f"providers.market.{field}") as refusal:
        adapter_for("market", Provider(**{"kind": "openai", field: value}))
    assert "SECRET" not in str(refusal.value)


@pytest.mark.parametrize("kind", KINDS)
def test_a_default_key_goes_only_to_its_own_host(kind):
    variable = f"{kind.upper()}_API_KEY"
    own = adapter_for("market", Provider(kind=kind))
    assert own.key_variable == variable
    assert adapter_for("market", Provider(kind="openai", base_url=own.base_url, api_key_env=variable)).host == own.host
    for url in ("http://127.0.0.1:1/v1", f"https://{own.host}.example.test/v1", f"https://not{own.host}/v1"):
        assert adapter_for("market", Provider(kind=kind, base_url=url)).key_variable is None
        for other in KINDS:
            with pytest.raises(Refused, match=f"api_key_env: {variable} goes only to {own.host}"):
                adapter_for("market", Provider(kind=other, base_url=url, api_key_env=variable))


def test_a_server_without_a_key_is_sent_none(make_seat):
    adapter = adapter_for("lab", Provider(kind="openai", base_url="http://lab.test/v1/", allow_http=True, timeout=7))
    adapter.unlock({"OPENAI_API_KEY": "sk-not-for-the-lab"})
    request = adapter.chat(make_seat(), b'{"model":"m"}', b"[]")
    assert (request.url, request.timeout) == ("http://lab.test/v1/chat/completions", 7)
    assert request.headers == {"content-type": "application/json"}


@pytest.mark.parametrize("value", ["", " \n", "SECRET\nx-other: 1", "Bearer SECRET", "SECRET\u2019"])
def test_a_missing_or_unusable_key_is_refused_by_its_variable(make_adapter, value):
    with pytest.raises(Refused, match="MARKET_KEY") as refusal:
        make_adapter("openai", key=None).unlock({"MARKET_KEY": value})
    assert "SECRET" not in str(refusal.value)


def test_whitespace_around_a_key_is_dropped(make_adapter, make_seat):
    request = make_adapter("openai", key=" abc\r\n").chat(make_seat(), b'{"model":"m"}', b"[]")
    assert request.headers["authorization"] == "Bearer abc"


@pytest.mark.parametrize(
    ("kind", "fields", "named"),
    [
        ("openai", {"pin": "acme"}, "pin"),
        ("openai", {"min_discount": 0}, "min_discount"),
        ("openai", {"reasoning": Reasoning(max_tokens=100)}, "reasoning"),
        ("surplus", {"reasoning": Reasoning(max_tokens=100)}, "reasoning"),
        ("surplus", {"model": "grok-4"}, "reasoning_allowance"),
        ("openrouter", {"min_discount": 50}, "min_discount"),
        ("openrouter", {"model": "x-ai/grok-4"}, "reasoning_allowance"),
        ("openrouter", {"pin": "siliconflow/fp8"}, "reasoning_allowance"),
        ("openrouter", {"model": "acme/judge:online"}, "model"),
        ("openrouter", {"reasoning": Reasoning(max_tokens=200)}, "reasoning"),
        ("openrouter", {"model": "anthropic/claude", "reasoning": Reasoning(max_tokens=100)}, "reasoning"),
        ("anthropic", {"seed": 0}, "seed"),
        ("anthropic", {"temperature": 1.5}, "temperature"),
        ("anthropic", {"reasoning": Reasoning(effort="minimal")}, "reasoning"),
        ("anthropic", {"reasoning": Reasoning(effort="low"), "temperature": 0.0}, "temperature"),
        ("anthropic", {"reasoning": Reasoning(max_tokens=1023), "max_tokens": 2000}, "reasoning"),
        ("anthropic", {"reasoning": Reasoning(max_tokens=2000), "max_tokens": 2000}, "reasoning"),
    ],
)
def test_a_seat_that_cannot_be_honoured_is_refused(make_adapter, make_seat, kind, fields, named):
    make_adapter(kind).check_seat("P1", make_seat())
    with pytest.raises(Refused, match=f"seats.P1.{named}:"):
        make_adapter(kind).check_seat("P1", make_seat(**fields))


@pytest.mark.parametrize("url", ["https://api.x.ai/v1", "https://api.siliconflow.cn/v1"])
def test_unbounded_reasoning_needs_an_allowance_even_of_zero(make_adapter, make_seat, url):
    with pytest.raises(Refused, match="reasoning_allowance"):
        make_adapter("openai", url).check_seat("P1", make_seat())
    make_adapter("openai", url).check_seat("P1", make_seat(reasoning_allowance=0))


@pytest.mark.parametrize(
    ("url", "override", "field"),
    [
        (None, None, "max_completion_tokens"),
        ("http://localhost:11434/v1", None, "max_tokens"),
        ("http://localhost:11434/v1", "max_completion_tokens", "max_completion_tokens"),
    ],
)
def test_the_limit_goes_in_the_field_that_the_host_reads(make_adapter, make_seat, url, override, field):
    parameters = make_adapter("openai", url, limit_field=override).parameters(make_seat(), 350, None)
    assert json.loads(parameters) == {"model": "acme/judge", field: 350}


def test_openrouter_is_told_the_bounds(make_adapter, make_seat):
    price = Price(input=Decimal("1e-7"), output=Decimal("12.00"))
    seat = make_seat(pin="acme", price=price, temperature=0.0, seed=0, reasoning=Reasoning(effort="low"))
    sent = json.loads(make_adapter("openrouter").parameters(seat, 200, SCHEMA))
    assert {"id": "web", "enabled": False} in sent.pop("plugins")
    assert sent == {
        "model": "acme/judge",
        "max_tokens": 200,
        "temperature": 0,
        "seed": 0,
        "reasoning": {"effort": "low"},
        "response_format": {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": SCHEMA}},
        "provider": {
            "only": ["acme"],
            "allow_fallbacks": False,
            "require_parameters": True,
            "max_price": {"prompt": "0.0000001", "completion": "12.00", "request": "0"},
        },
    }


@pytest.mark.parametrize("url", [None, "https://api.surplusintelligence.ai", "https://api.surplusintelligence.ai/v1/"])
def test_surplus_takes_its_floor_in_the_path_and_its_pin_in_the_body(make_adapter, make_seat, url):
    adapter, seat = make_adapter("surplus", url), make_seat(min_discount=75, pin="venice")
    request = adapter.chat(seat, adapter.parameters(seat, 200, None), b"[]")
    assert request.url == "https://api.surplusintelligence.ai/min75/v1/chat/completions"
    assert json.loads(request.body) == {"model": "acme/judge", "max_tokens": 200, "provider": "venice", "messages": []}


def test_anthropic_gets_its_own_shape(make_adapter, make_seat, key):
    adapter = make_adapter("anthropic", None)
    seat = make_seat(max_tokens=2000, stop=("END",), reasoning=Reasoning(max_tokens=1024))
    messages = b'[{"role":"system","content":"Judge."},{"role":"user","content":"A or B?"}]'
    request = adapter.chat(seat, adapter.parameters(seat, 2000, SCHEMA), messages)
    assert request.url == "https://api.anthropic.com/v1/messages"
    assert (request.headers["x-api-key"], request.headers["anthropic-version"]) == (key, "2023-06-01")
    schema = {"type": "object", "properties": {"minimum": {"type": "integer"}}}
    assert json.loads(request.body) == {
        "model": "acme/judge",
        "max_tokens": 2000,
        "stop_sequences": ["END"],
        "thinking": {"type": "enabled", "budget_tokens": 1024},
        "output_config": {"format": {"type": "json_schema", "schema": schema}},
        "service_tier": "standard_only",
        "system": "Judge.",
        "messages": [{"role": "user", "content": "A or B?"}],
    }


def test_adapters_load_no_http_client_and_no_price_data():
    program = (
        "import sys; from earmark.dispatcher.providers import adapter_for; from earmark.ledger.design import Provider;"
        "adapter_for('p', Provider(kind='openai')); print({'httpx', 'aiohttp', 'genai_prices'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"
