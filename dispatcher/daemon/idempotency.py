"""Repeating a request does not repeat its effect: its answer is committed with that effect, and given again."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any

import anyio
import msgspec
from msgspec.structs import replace

from earmark.dispatcher.commands import Command, Done, Follow, Retry
from earmark.dispatcher.engine.service import Dispatcher
from earmark.ledger.errors import Refused
from earmark.ledger.format.content import Content
from earmark.ledger.format.events import LEDGER_STREAM, RequestServed
from earmark.ledger.store.reader import StoredChain

_canonical = msgspec.json.Encoder(order="deterministic").encode
_SAME_RETRY = (
    "an identical retry was carried out earlier, so nothing more is sent. "
    "To retry again, send a new Idempotency-Key or a new `reason`"
)


class IdempotentRequests:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._recorder = dispatcher.scheduler.recorder
        self._served = {
            entry.event.key: (entry.seq, entry.event)
            for entry in self._recorder.log.entries(LEDGER_STREAM)
            if isinstance(entry.event, RequestServed)
        }
        self._under_way: dict[str, anyio.Event] = {}

    async def perform(self, command: Command[Any], given: str | None, keys: Mapping[str, str]) -> tuple[bytes, bool]:
        """The answer as JSON, and whether it is an earlier one.

        Most commands ask for a state, and change nothing once it holds. A retry buys calls each time, so without a
        key it is known by its content.
        """
        if isinstance(command, Follow) or not (given or isinstance(command, Retry)):
            return msgspec.json.encode(await self._dispatcher.perform(command, keys)), False
        request = sha256(type(command).__name__.encode() + _canonical(command)).hexdigest()
        key = sha256(given.encode()).hexdigest() if given else request
        while key in self._under_way:
            await self._under_way[key].wait()
        if repeated := key in self._served:
            self._recorder.commit()  # a full disk may have kept the first one waiting
        else:
            self._under_way[key] = anyio.Event()
            try:
                await self._dispatcher.perform(command, keys, lambda answer: self._keep(key, request, answer))
            finally:
                self._under_way.pop(key).set()
        seq, served = self._served[key]
        if served.request != request:
            raise Refused("this Idempotency-Key was used for a different request; send a new one")
        answer = StoredChain(self._recorder.log, LEDGER_STREAM).content(served.answer, seq).data
        if repeated and not given:
            answer = msgspec.json.encode(replace(msgspec.json.decode(answer, type=Done), message=_SAME_RETRY))
        return answer, repeated

    def _keep(self, key: str, request: str, answer: object) -> None:
        content = Content.of(msgspec.json.encode(answer))
        served = RequestServed(key, request, content.ref)
        entry = self._recorder.log.append(LEDGER_STREAM, served, self._recorder.now(), [content])
        self._served[key] = entry.seq, served
