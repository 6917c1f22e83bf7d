"""The limit on open files fails no call."""

import asyncio
import json
import subprocess

import aiohttp
import pytest

from earmark.dispatcher.http.open_files import connection_limit
from earmark.dispatcher.simulator import Fault, Marketplace
from tests.serving import HELLO, gateway_study
from tests.support import EARMARK, Study, rates_four


def limited(limit, study, *arguments):
    command = ["sh", "-c", f'ulimit {limit} && exec "$@"', "sh", EARMARK, *arguments, "--ledger", study.ledger]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)


async def stream_at_once(access, count, meanwhile):
    async def stream(client):
        async with client.post(
            f"{access['base_url']}/chat/completions", data=json.dumps(HELLO | {"stream": True})
        ) as reply:
            return (await reply.read()).endswith(b"data: [DONE]\n\n")

    headers = {"authorization": f"Bearer {access['api_key']}"}
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), headers=headers) as client:
        return (await asyncio.gather(*(stream(client) for _ in range(count)), asyncio.to_thread(meanwhile)))[:-1]


@pytest.mark.parametrize(("limit", "count", "together"), [("-Sn 1024", 1000, 1000), ("-n 128", 120, 16)])
def test_every_stream_is_served(tmp_path, limit, count, together):
    if connection_limit() < 2 * count:  # which also makes room in this process
        pytest.skip("this machine's hard limit on open files is too low")
    with Marketplace(faults=lambda question: Fault.STALL if question.number > 1 else None) as market:

        def release_once_together():
            try:
                market.wait_for(together)
            finally:
                market.release()

        study = gateway_study(tmp_path, market, budget={"cap": "50"})
        with limited(limit, study, "serve", "--port", "0") as daemon:
            try:
                daemon.stdout.readline()
                served = asyncio.run(stream_at_once(study.json("gateway", study.path), count, release_once_together))
            finally:
                daemon.kill()
    assert served == [True] * count
    assert study.committed() == market.bill


def test_a_run_wider_than_the_hard_limit_waits_its_turn(tmp_path):
    with Marketplace(judge=rates_four, latency=0.05) as market:
        study = Study(tmp_path, market, items=200, concurrency=200)
        with limited("-n 128", study, "run", study.path) as run:
            run.communicate()
    assert (run.returncode, study.events("failed")) == (0, [])
