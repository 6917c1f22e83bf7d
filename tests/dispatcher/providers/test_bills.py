import socket
from datetime import UTC, datetime

import anyio
import anyio.lowlevel
import pytest

from earmark.dispatcher.http.messages import Response
from earmark.dispatcher.providers import BillRow, read_bill
from earmark.dispatcher.simulator import Fault, Marketplace, on_calls
from earmark.ledger.errors import Refused

MARKETPLACES = ("openrouter", "surplus")
DAY = "2026-06-01"
NOON = datetime(2026, 6, 1, 12, tzinfo=UTC)


def costs(rows):
    return {row.request_id: row.cost for row in rows}


@pytest.mark.parametrize("kind", MARKETPLACES)
def test_fetched_and_saved_bills_equal_the_simulators(make_adapter, call, online, key, tmp_path, kind):
    faults = on_calls({1: Fault.OWN_KEY, 2: Fault.BILLED_504, 3: Fault.CUT})
    with Marketplace(key=key, faults=faults, cut="mid_body", clock=NOON.timestamp) as market:
        adapter = make_adapter(kind, market.url(kind))
        ids = [call(adapter, text="word " * size).event.request_id for size in range(1, 5)]
        fetched = online(lambda send: adapter.fetch_bills([*ids, "unknown"], DAY, DAY, send))
    (tmp_path / "bill.csv").write_text(market.bill_csv(kind))
    expected = [(c.request_id, c.nanos, "acme/judge", NOON, c.prompt_tokens) for c in market.charges]
    for rows in (fetched, read_bill(tmp_path / "bill.csv")):
        assert [(row.request_id, row.cost, row.model, row.at, row.prompt_tokens) for row in rows] == expected
    assert len(market.downloads) == (kind == "surplus")
    assert not market.credentials_at_signed_url


@pytest.mark.parametrize(("kind", "misses"), [("openrouter", 3), ("surplus", 1)])
def test_a_late_bill_is_no_row_until_it_appears(make_adapter, call, online, kind, misses):
    with Marketplace(bill_lag=3, clock=NOON.timestamp) as market:
        adapter = make_adapter(kind, market.url(kind))
        request_id = call(adapter).event.request_id
        found = [online(lambda send: adapter.fetch_bills([request_id], DAY, DAY, send)) for _ in range(misses + 1)]
    assert list(map(costs, found)) == [{}] * misses + [{request_id: market.bill}]


@pytest.mark.parametrize("kind", MARKETPLACES)
def test_a_bad_key_or_an_unreachable_host_is_refused(make_adapter, online, key, kind):
    with Marketplace(key="another", echo=True) as market, pytest.raises(Refused, match="MARKET_KEY") as refusal:
        online(lambda send: make_adapter(kind, market.url(kind)).fetch_bills(list("abcdefghijk"), DAY, DAY, send))
    assert key not in str(refusal.value)
    with socket.socket() as bound_but_not_listening:
        bound_but_not_listening.bind(("127.0.0.1", 0))
        adapter = make_adapter(kind, f"http://127.0.0.1:{bound_but_not_listening.getsockname()[1]}/v1")
        with pytest.raises(Refused, match="could not be reached"):
            online(lambda send: adapter.fetch_bills(["a"], DAY, DAY, send))


@pytest.mark.parametrize("kind", MARKETPLACES)
def test_lookups_are_bounded_and_ids_stay_text(make_adapter, kind):
    urls, running, peak = [], 0, 0

    async def send(request):
        nonlocal running, peak
        urls.append(request.url)
        running += 1
        peak = max(peak, running)
        await anyio.lowlevel.checkpoint()
        running -= 1
        return Response(404)

    assert anyio.run(make_adapter(kind).fetch_bills, [*map(str, range(50)), "../a?b&c#d"], DAY, DAY, send) == []
    assert urls[-1].endswith("..%2Fa%3Fb%26c%23d")
    assert peak == 8


@pytest.mark.parametrize(
    "location",
    ["http://files.test/x?SIGNED", "http://127.0.0.1/x?SIGNED", "https://localhost/x?SIGNED", "file:///SIGNED"],
)
def test_an_export_at_an_unsafe_address_is_not_fetched(make_adapter, location):
    sent = []

    async def send(request):
        sent.append(request)
        return Response(302, {"location": location})

    with pytest.raises(Refused, match="not https") as refusal:
        anyio.run(make_adapter("surplus", "https://market.test").fetch_bills, [], DAY, DAY, send)
    assert len(sent) == 1
    assert "SIGNED" not in str(refusal.value)


def test_a_redirect_is_followed_once_and_then_the_request_log_is_asked(make_adapter):
    sent = []

    async def send(request):
        sent.append(request)
        if "/requests/" in request.url:
            return Response(200, {}, b'{"buyer_cost_micro": 500}')
        return Response(302, {"location": "https://files.test/x?signature=1"})

    rows = anyio.run(make_adapter("surplus", "https://market.test").fetch_bills, ["a"], DAY, DAY, send)
    assert costs(rows) == {"a": 500_000}
    assert [(r.url.split("/")[2], bool(r.headers)) for r in sent] == [
        ("market.test", True),
        ("files.test", False),
        ("market.test", True),
    ]


@pytest.fixture
def bill(tmp_path):
    def read(text):
        (tmp_path / "bill.csv").write_text(text, encoding="utf-8")
        return read_bill(tmp_path / "bill.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffrequest_id,cost\na,0.0005\nb,\na,0.00050\n",
        "My bill\n\nRequest ID;Buyer Cost USD\r\na;0,0005\r\n;\r\nb;\r\n;0,0005\r\n",
        "generation_id,cost_total,byok_usage_inference,cost_cache\na,0.0001,0.0004,-0.1\nb,,0.3,\n",
        "request_id,cost,buyer_cost_usd,settlement_status\na,9,0.0005,accrued\nb,9,0,pending\n",
    ],
)
def test_a_bill_reads_the_same_however_it_was_saved(bill, text):
    assert [(row.request_id, row.cost) for row in bill(text)] == [("a", 500_000), ("b", None)]


def test_a_row_knows_its_place_and_rounds_up(bill):
    assert bill("request_id,cost\n\n007,0.0000000001\n") == [BillRow("007", 1, None, None, None, "bill.csv, line 3")]


@pytest.mark.parametrize("row", ["a,0.2", "a,", "b,-0.1", "b,free", "b,NaN", "b,1e30"])
def test_one_bad_row_refuses_the_whole_bill(bill, row):
    with pytest.raises(Refused, match=r"^bill.csv, line 3: "):
        bill(f"request_id,cost\na,0.1\n{row}\n")


@pytest.mark.parametrize("tokens", ["1400", "1400.0", "1,400", "1.400", "1 400"])
def test_formatted_counts_and_a_line_of_totals_change_nothing(bill, tokens):
    rows = bill(f"request_id;cost;input_tokens\na;0,5;{tokens}\nTotal;0,5;{tokens}\n")
    assert [(row.request_id, row.prompt_tokens) for row in rows] == [("a", 1400)]


def test_a_bill_that_names_no_request_is_refused(bill):
    with pytest.raises(Refused, match="no row has a request_id"):
        bill("request_id,cost\n,0.1\n")


@pytest.mark.parametrize("cost", ["€0.10", "0.10 €", "£0.10", "¥15", "EUR 0.10", "CA$0.10"])
def test_a_bill_in_another_currency_is_refused(bill, cost):
    with pytest.raises(Refused, match=r"^bill.csv, line 3: cost .* US dollars"):
        bill(f"request_id,cost\na,$0.10\nb,{cost}\n")


def test_a_currency_column_must_say_dollars(bill):
    assert bill("request_id,cost,Currency\na,0.1,usd\nb,0.1,$\nc,,\n")[0].cost == 100_000_000
    with pytest.raises(Refused, match=r"^bill.csv, line 2: .*'EUR'.* US dollars"):
        bill("request_id,cost,Currency\na,0.1,EUR\n")
