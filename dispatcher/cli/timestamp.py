"""Asking an RFC 3161 authority to vouch for when a digest existed. It is sent only a hash of the digest."""

from base64 import b64encode
from contextlib import aclosing

import anyio
from rfc3161_client import HashAlgorithm, TimestampRequestBuilder

from earmark.analysis.bundle.signatures import read_stamp
from earmark.dispatcher import api, commands
from earmark.dispatcher.commands import Done
from earmark.dispatcher.http.messages import Request, Response
from earmark.dispatcher.http.transport import Transport
from earmark.dispatcher.providers.address import host_of
from earmark.ledger.errors import EarmarkError, Refused
from earmark.ledger.format.chain import timestamp
from earmark.ledger.store.reader import LedgerPath

TIMEOUT_SECONDS = 30.0
MAX_RESPONSE_BYTES = 64_000


class NotTimestamped(EarmarkError):
    """The freeze stands, so this is not a refusal."""

    exit_code = 1


def freeze_and_timestamp(design: str, url: str, ledger: LedgerPath) -> Done:
    if (host := host_of(url)) is None:
        raise Refused("--timestamp takes the http or https URL of an RFC 3161 authority, with no user name in it")
    frozen = api.freeze(design, ledger=ledger)
    query = TimestampRequestBuilder(frozen.digest.encode(), HashAlgorithm.SHA256).build()
    headers = {"content-type": "application/timestamp-query"}
    response = anyio.run(_ask, Request("POST", url, headers, query.as_bytes(), TIMEOUT_SECONDS, MAX_RESPONSE_BYTES))
    try:
        if response.broke or response.status != 200:
            raise ValueError(response.detail or f"HTTP {response.status}")
        stamp = read_stamp(response.body, frozen.digest).tst_info
        if stamp.nonce != query.nonce:
            raise ValueError("it answers another request")
    except ValueError as error:
        raise NotTimestamped(
            f"{frozen.id} is frozen with digest {frozen.digest}, but {host} gave no usable timestamp: {error}. "
            "The same command tries again"
        ) from None
    api.perform(commands.Timestamp(frozen.id, frozen.digest, b64encode(response.body).decode()), ledger=ledger)
    return Done(frozen.id, f"{frozen.message}; {host} timestamped it at {timestamp(stamp.gen_time)}", frozen.digest)


async def _ask(request: Request) -> Response:
    async with aclosing(Transport()) as transport:
        return await transport.send(request)
