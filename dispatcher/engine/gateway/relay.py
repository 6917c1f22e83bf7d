"""What the caller sees of a provider's reply: no key, and no end until the outcome is on disk."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from earmark.dispatcher.providers.loose_json import Json, as_object, as_objects, as_text, parse
from earmark.dispatcher.providers.relayed import LAST_RESPONSE_EVENTS
from earmark.dispatcher.providers.safe_text import Scrubber
from earmark.dispatcher.providers.stream import EventParser
from earmark.ledger.rules.attempt import Attempt

_DONE = b"[DONE]"
_LABELS = ("role", "id", "type", "format")  # some servers repeat them in every chunk
_EVENT_NAME = re.compile(r"[\w.]{1,100}", re.ASCII)
_ENDINGS = (*LAST_RESPONSE_EVENTS, "message_delta", "message_stop", "error")

Place = tuple[object, ...]


def _encode(event: Json) -> bytes:
    """A reply may be cut inside a character, which msgspec refuses to write."""
    return json.dumps(event, separators=(",", ":"), default=float).encode()


def message(data: bytes) -> bytes:
    return b"data: %b\n\n" % data.replace(b"\n", b"\ndata: ")


def named_message(name: str, data: bytes) -> bytes:
    return b"event: %b\n%b" % (name.encode(), message(data)) if _EVENT_NAME.fullmatch(name) else message(data)


class StreamRelay:
    """Passes on whole events. One whose text may end in the start of the key waits for the next to tell."""

    _closing = message(_DONE)

    def __init__(self, scrubber: Scrubber, wants_usage: bool = True) -> None:
        self.is_stream = False  # a provider may answer a request for a stream with one JSON object
        self._scrubber = scrubber
        self._wants_usage = wants_usage
        self._events = EventParser()
        self._held: list[tuple[bytes, Json]] = []
        self._texts: dict[Place, str] = {}  # of the events held, joined
        self._ending = False

    def feed(self, chunk: bytes) -> bytes:
        """What may be sent on now."""
        return b"".join(map(self._take, self._events.feed(chunk)))

    def end(self) -> bytes:
        return b"".join(map(self._take, self._events.end())) + self._release() + self._closing

    def _take(self, data: bytes) -> bytes:
        self.is_stream = True
        event = parse(data)
        choices = as_objects(event.get("choices"))
        only_usage = bool(event.get("usage")) and not any(map(_says_something, choices))
        self._ending |= self._finishes(event) or bool(event.get("error")) or data == _DONE
        if not event or (only_usage and not self._wants_usage):  # the gateway asked for the usage, not the caller
            return b""
        self._held.append((data, event))
        for place, holder, name in self._pieces(event):
            self._texts[place] = self._texts.get(place, "") + holder[name]
        if self._ending or any(map(self._scrubber.ends_in_part_of_key, self._texts.values())):
            return b""
        return self._release()

    def _release(self) -> bytes:
        held, texts = self._held, self._texts
        self._held, self._texts = [], {}
        if leaking := {place: text for place, text in texts.items() if self._scrubber.finds_key(text)}:
            clean = {place: self._scrubber.scrub_text(text).decode(errors="replace") for place, text in leaking.items()}
            for _, event in held:
                for place, holder, name in self._pieces(event):
                    if place in leaking:
                        holder[name] = clean.pop(place, "")
                _drop_logprobs(event)
            held = [(_encode(event), event) for _, event in held]
        return b"".join(self._scrubber.scrub(self._frame(data, event)) for data, event in held)

    def _finishes(self, event: Json) -> bool:
        return any(choice.get("finish_reason") or choice.get("error") for choice in as_objects(event.get("choices")))

    def _pieces(self, event: Json) -> Iterator[tuple[Place, Json, str]]:
        return _texts([((), as_object(one.get("delta"))) for one in as_objects(event.get("choices"))])

    def _frame(self, data: bytes, event: Json) -> bytes:
        return message(data)


class NamedEventRelay(StreamRelay):
    """For Responses and Messages, whose events are named after their type, with no `[DONE]` after the last."""

    _closing = b""

    def _finishes(self, event: Json) -> bool:
        return event.get("type") in _ENDINGS

    def _pieces(self, event: Json) -> Iterator[tuple[Place, Json, str]]:
        if type(event.get("delta")) is str:
            return iter([((as_text(event.get("type")),), event, "delta")])
        return _texts([((), as_object(event.get("delta")))])

    def _frame(self, data: bytes, event: Json) -> bytes:
        return named_message(as_text(event.get("type")), data)


def _drop_logprobs(event: Json) -> None:
    """They spell the text out again."""
    pending = [event]
    while pending:
        (holder := pending.pop()).pop("logprobs", None)
        for value in holder.values():
            pending += [value] if type(value) is dict else as_objects(value)


def _says_something(choice: Json) -> bool:
    delta = as_object(choice.get("delta"))
    return bool(choice.get("finish_reason")) or any(value for name, value in delta.items() if name != "role")


def _texts(pending: list[tuple[Place, Json]]) -> Iterator[tuple[Place, Json, str]]:
    """Each piece of text that a client would join to the last one in the same place."""
    while pending:
        place, holder = pending.pop()
        for name, value in holder.items():
            if type(value) is str and name not in _LABELS:
                yield (*place, name), holder, name
            elif type(value) is dict:
                pending.append(((*place, name), value))
            else:
                pending += [((*place, name, str(one.get("index"))), one) for one in as_objects(value)]


def completion_of(attempt: Attempt, answer: str) -> bytes:
    """A reply in another dialect, as OpenAI would have worded it."""
    said = {"role": "assistant", "content": answer}
    finish = "content_filter" if attempt.finish == "refusal" else attempt.finish
    completion: dict[str, Any] = {
        "id": attempt.request_id or f"attempt-{attempt.number}",
        "object": "chat.completion",
        "created": int(datetime.fromisoformat(attempt.at).timestamp()),
        "model": attempt.model,
        "choices": [{"index": 0, "message": said, "finish_reason": finish}],
    }
    if (usage := attempt.usage) is not None:
        counts = usage.prompt, usage.completion, usage.prompt + usage.completion
        completion["usage"] = dict(zip(("prompt_tokens", "completion_tokens", "total_tokens"), counts, strict=True))
    return _encode(completion)


def as_stream(completion: bytes, wants_usage: bool) -> bytes:
    """A whole completion, for a caller that asked for a stream."""
    whole = parse(completion) | {"object": "chat.completion.chunk"}
    usage, choices = whole.pop("usage", None), as_objects(whole.get("choices"))
    for choice in choices:
        delta = choice["delta"] = as_object(choice.pop("message", None))
        for index, call in enumerate(as_objects(delta.get("tool_calls"))):
            call["index"] = index
    events: list[Json] = [whole, *([{**whole, "choices": [], "usage": usage}] if wants_usage and usage else [])]
    return b"".join(message(_encode(event)) for event in events) + message(_DONE)
