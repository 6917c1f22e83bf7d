"""A reply that was paid for is kept: however long, large or compressed, and its id even if the process dies."""

import gzip
import random
import threading
import time
import zlib
from contextlib import contextmanager

import pytest
from msgspec.structs import replace

from earmark.analysis.state.replay import Replay
from earmark.dispatcher.commands import Freeze
from earmark.dispatcher.http.transport import Decompressor
from earmark.dispatcher.providers import adapter
from earmark.dispatcher.simulator import Marketplace
from earmark.ledger.design.load import read_design
from earmark.ledger.format import version
from earmark.ledger.rules.source import addressed
from earmark.ledger.store.reader import Log
from tests.raw_provider import COMPLETION, END, STREAM, event, raw_provider
from tests.serving import HELLO, gateway_study, serving, until
from tests.support import Study, nanos, rates_four, seat


def deflate_without_wrapper(data):
    return zlib.compress(data, wbits=-zlib.MAX_WBITS)


def gzip_in_two_members(data):
    return gzip.compress(data[:20]) + gzip.compress(data[20:])


PACKERS = [
    ("gzip", gzip.compress),
    ("GZIP", gzip_in_two_members),
    ("deflate", zlib.compress),
    ("deflate", deflate_without_wrapper),
]


def outcome_of(folder, pieces, headers=None, **changes):
    with raw_provider(pieces, headers) as provider:
        study = Study(folder, provider, items=1, **changes)
        study.run()
    [outcome] = study.events("responded", "failed")
    return outcome["body"].get("cause", "responded")


def slowly(piece, times, last):
    def pieces():
        for _ in range(times):
            yield piece
            time.sleep(0.05)
        yield last

    return pieces


@pytest.mark.parametrize(("encoding", "pack"), PACKERS)
def test_a_compressed_reply_is_read(tmp_path, encoding, pack):
    assert outcome_of(tmp_path, lambda: [pack(COMPLETION)], {"content-encoding": encoding}) == "responded"


@pytest.mark.parametrize("pack", [pack for _, pack in PACKERS])
def test_decompression_does_not_depend_on_how_the_bytes_are_split(pack):
    for seed in range(50):
        chance, decompressor, decoded = random.Random(seed), Decompressor(), b""
        data = bytes(chance.choices(b"ab \n", k=chance.randrange(3000)))
        packed = pack(data)
        while packed:
            size = chance.choice((1, 2, 7, 500))
            decoded, packed = decoded + decompressor.feed(packed[:size], 10_000), packed[size:]
        assert decoded == data


@pytest.mark.parametrize(
    ("body", "cause"),
    [(gzip.compress(b" " * 10**6 + COMPLETION), "too_large"), (b"\x1f\x8bnonsense", "unreadable")],
    ids=["large", "damaged"],
)
def test_a_compressed_reply_fails_by_what_it_decodes_to(tmp_path, body, cause):
    limit = {"market": {"max_reply_bytes": 10_000}}
    assert outcome_of(tmp_path, lambda: [body], {"content-encoding": "gzip"}, providers=limit) == cause


def test_a_stream_of_40000_tokens_is_read_though_its_framing_passes_8_mb(tmp_path):
    body = event(system_fingerprint="f" * 150) * 40_000 + END
    assert len(body) > 8_000_000
    assert outcome_of(tmp_path, lambda: [body], STREAM, seats={"P1": seat(max_tokens=40_000)}) == "responded"


@pytest.mark.parametrize(
    ("pieces", "headers", "changes", "outcome"),
    [
        (slowly(b" ", 12, COMPLETION), {}, {"seats": {"P1": seat(max_tokens=40_000)}}, "responded"),
        (slowly(event(), 12, END), STREAM, {}, "responded"),
        (slowly(b": waiting\n\n", 400, END), STREAM, {}, "timeout"),
        (slowly(event(), 400, END), STREAM, {"providers": {"market": {"timeout": 0.2}}}, "timeout"),
    ],
    ids=["many tokens", "still flowing", "only kept alive", "explicit"],
)
def test_the_default_timeout_follows_tokens_and_streams(tmp_path, monkeypatch, pieces, headers, changes, outcome):
    monkeypatch.setattr(adapter, "BASE_SECONDS", 0.3)
    monkeypatch.setattr(adapter, "SECONDS_PER_TOKEN", 0.001)
    assert outcome_of(tmp_path, pieces, headers, **changes) == outcome


@pytest.mark.parametrize("written", [False, True])
def test_a_design_frozen_with_the_old_defaults_keeps_only_the_limits_that_it_wrote(tmp_path, monkeypatch, written):
    old = {"timeout": 300.0, "max_reply_bytes": 8_000_000}
    with Marketplace(judge=rates_four) as market:
        study = Study(tmp_path, market, providers={"market": old if written else {}})
        submission = read_design(study.path)
        providers = {"market": replace(submission.design.providers["market"], **old)}
        with monkeypatch.context() as as_0_1_0:
            as_0_1_0.setattr(version, "VERSION", "0.1.0")
            version.this_runner.cache_clear()
            study.perform(Freeze(replace(submission, design=replace(submission.design, providers=providers))))
        version.this_runner.cache_clear()
        assert study.run().complete  # the unchanged file is still the design in force

    with Log(study.ledger) as log:
        provider = addressed(Replay.of(log.chain(study.id)).experiment).providers["market"]
    assert (provider.timeout, provider.max_reply_bytes) == (tuple(old.values()) if written else (None, None))


def test_a_reply_that_arrives_whole_needs_no_event_for_its_id(tmp_path):
    with Marketplace(judge=rates_four, latency=0.15) as market:
        study = Study(tmp_path, market)
        assert study.run().complete
    assert study.events("identified") == []


def settle_by_a_bill(study, request_id):
    (bill := study.folder / "bill.csv").write_text(f"request_id,cost\n{request_id},0.00007\n")
    study.cli("reconcile", study.id, bill)
    assert len(study.events("identified")) == len(study.events("doubted")) == 1
    assert study.committed() == nanos(study.audit().spend.billed) == nanos("0.00007")


@contextmanager
def stalling_after(start, headers):
    over = threading.Event()

    def pieces():
        yield start
        over.wait()

    with raw_provider(pieces, headers) as provider:
        try:
            yield provider
        finally:
            over.set()


@pytest.mark.parametrize(
    ("start", "headers", "request_id"),
    [(b"\n", {"x-generation-id": "gen-7"}, "gen-7"), (COMPLETION[:30], {}, "gen-1")],
    ids=["header", "body"],
)
def test_a_run_killed_in_mid_reply_is_settled_by_the_bill(tmp_path, start, headers, request_id):
    with stalling_after(start, headers) as provider:
        study = Study(tmp_path, provider, items=1)
        study.cli("freeze", study.path)
        with study.spawn("run", study.path) as process:
            try:
                until(lambda: study.events("identified"))
            finally:
                process.kill()
    settle_by_a_bill(study, request_id)


def test_a_gateway_killed_in_mid_stream_is_settled_by_the_bill(tmp_path):
    with stalling_after(event(), STREAM) as provider, serving(tmp_path / "ledger.sqlite") as daemon:
        study = gateway_study(tmp_path, provider)
        with (
            daemon.client(study.json("gateway", study.path)["api_key"]) as client,
            client.stream("POST", "/v1/chat/completions", json=HELLO | {"stream": True}),
        ):
            until(lambda: study.events("identified"))
    settle_by_a_bill(study, "gen-1")
