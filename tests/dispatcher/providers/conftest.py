from contextlib import aclosing
from decimal import Decimal

import anyio
import pytest

from earmark.dispatcher.http.transport import Transport
from earmark.dispatcher.providers import adapter_for
from earmark.ledger.design import Price, Provider, Seat


@pytest.fixture
def key():
    return "sk-test/Zq81+xW4mPe7"


@pytest.fixture
def make_adapter(key):
    def make(kind, base_url="http://127.0.0.1/v1", key=key, **fields):
        adapter = adapter_for("market", Provider(kind=kind, base_url=base_url, api_key_env="MARKET_KEY", **fields))
        if key:
            adapter.unlock({"MARKET_KEY": key})
        return adapter

    return make


@pytest.fixture
def make_seat():
    def make(**fields):
        price = Price(input=Decimal("2.00"), output=Decimal("12.00"))
        return Seat(**{"provider": "market", "model": "acme/judge", "max_tokens": 200, "price": price} | fields)

    return make


@pytest.fixture
def online():
    """Runs `action(send)` with the real transport."""

    async def with_transport(action):
        async with aclosing(Transport()) as transport:
            return await action(transport.send)

    return lambda action: anyio.run(with_transport, action)


@pytest.fixture
def call(online, make_seat):
    def one_call(adapter, seat=None, text="Which is better?", parameters=None):
        seat = seat or make_seat()
        messages = b'[{"role":"system","content":"Judge."},{"role":"user","content":"%b"}]' % text.encode()
        request = adapter.chat(seat, parameters or adapter.parameters(seat, seat.max_tokens, None), messages)
        return adapter.outcome(1, online(lambda send: send(request)))

    return one_call
