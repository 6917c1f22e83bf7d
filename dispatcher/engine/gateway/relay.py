"""What the caller sees of a provider's reply: no key, and no end until the outcome is on disk."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from earmark.dispatcher.providers.loose_json import Json, as_object, as_objects, parse
from earmark.dispatcher.providers.safe_text import Scrubber
from earmark.dispatcher.providers.stream import EventParser
from earmark.ledger.rules.attempt import Attempt

_DONE = b"[DONE]"
_LABELS = ("role", "id", "type", "format")  # some servers repeat them in every chunk

Place = tuple[object, ...]


def _encode(event: Json) -> bytes:
    """A reply may be cut inside a character, which msgspec refuses to write."""
    return json.dumps(event, separators=(",", ":"), default=float).encode()


def message(data: bytes) -> bytes:
    return b"data: %b\n\n" % data.replace(b"\n", b"\ndata: ")


class StreamRelay:
    """Passes on whole events. One whose text may end in the start of the key waits for the next to tell."""

    def __init__(self, scrubber: Scrubber, wants_usage: bool) -> None:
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
        return b"".join(map(self._take, self._events.end())) + self._release() + message(_DONE)

    def _take(self, data: bytes) -> bytes:
        self.is_stream = True
        event = parse(data)
        choices = as_objects(event.get("choices"))
        only_usage = bool(event.get("usage")) and not any(map(_says_something, choices))
        finished = any(choice.get("finish_reason") or choice.get("error") for choice in choices)
        self._ending |= finished or bool(event.get("error")) or data == _DONE
        if not event or (only_usage and not self._wants_usage):  # the gateway asked for the usage, not the caller
            return b""
        self._held.append((data, event))
        for place, holder, name in _texts(event):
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
                for place, holder, name in _texts(event):
                    if place in leaking:
                        holder[name] = clean.pop(place, "")
                for choice in as_objects(event.get("choices")):
                    choice.pop("logprobs", None)  # they spell the text out again
            held = [(_encode(event), event) for _, event in held]
        return b"".join(message(self._scrubber.scrub(data)) for data, _ in held)


def _says_something(choice: Json) -> bool:
    delta = as_object(choice.get("delta"))
    return bool(choice.get("finish_reason")) or any(value for name, value in delta.items() if name != "role")


def _texts(event: Json) -> Iterator[tuple[Place, Json, str]]:
    """Each piece of text that a client would join to the last one in the same place."""
    pending: list[tuple[Place, Json]] = [((), as_object(one.get("delta"))) for one in as_objects(event.get("choices"))]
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
