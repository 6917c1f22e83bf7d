"""One request to a gateway, between the HTTP side and the scheduler."""

from collections.abc import Callable

from earmark.dispatcher.engine.gateway.denial import Denial
from earmark.dispatcher.engine.gateway.relay import StreamRelay, as_stream, completion_of
from earmark.dispatcher.engine.gateway.relayed import Relayed
from earmark.dispatcher.engine.gateway.request import Chat, Purchase
from earmark.dispatcher.engine.sender import SentCall
from earmark.dispatcher.http.messages import Response
from earmark.dispatcher.providers import Outcome
from earmark.dispatcher.providers.completions import ChatCompletions


class Call:
    """The caller's side of one request. `notify` is called whenever there are new pieces or an end."""

    def __init__(
        self, asked: Chat | Relayed, size: int, notify: Callable[[], None], revoked: Callable[[], bool]
    ) -> None:
        self.asked, self.size, self.notify, self.revoked = asked, size, notify, revoked
        self.purchase: Purchase | None = None
        self.relay: StreamRelay | None = None
        self.attempt: int | None = None
        self.pieces: list[bytes] = []  # of a stream, not yet taken by the caller
        self.end: bytes | Denial | None = None

    @property
    def ends_as_stream(self) -> bool:
        """A provider may answer a request for a stream with one object. Only a chat is then made into events."""
        return self.relay is not None and (self.relay.is_stream or isinstance(self.asked, Chat))

    def relay_chunk(self, status: int, chunk: bytes) -> None:
        if status == 200 and self.relay is not None and (piece := self.relay.feed(chunk)):
            self.pieces.append(piece)
            self.notify()

    def finish(self, end: bytes | Denial) -> None:
        self.end = end
        self.notify()


def ending(call: Call, sent_call: SentCall, response: Response, outcome: Outcome) -> bytes:
    if call.relay is not None and call.relay.is_stream:
        return call.relay.end()
    if isinstance(call.asked, Relayed):
        return sent_call.adapter.scrubber.scrub(response.body)
    if isinstance(sent_call.adapter, ChatCompletions):
        completion = sent_call.adapter.scrubber.scrub(response.body)
    else:
        answer = next(content for content in outcome.contents if content.ref == sent_call.attempt.answer)
        completion = completion_of(sent_call.attempt, answer.text)
    fields = call.asked.fields
    return as_stream(completion, bool(fields.stream_options.include_usage)) if fields.stream else completion
