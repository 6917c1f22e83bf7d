"""A stream reaches the caller whole, without the key, and without its end until that is asked for."""

import json
import random
from itertools import pairwise

from earmark.dispatcher.engine.gateway.relay import StreamRelay, as_stream
from earmark.dispatcher.providers.safe_text import Scrubber
from tests.support import KEY

SHAPES = {
    "content": lambda text: {"role": "assistant", "content": text},
    "arguments": lambda text: {"tool_calls": [{"index": 0, "function": {"arguments": text}}]},
}


def split(whole, rng):
    cuts = sorted(rng.sample(range(1, len(whole)), rng.randint(0, min(40, len(whole) - 1))))
    return [whole[start:end] for start, end in pairwise([0, *cuts, len(whole)])]


def joined(stream):
    events = [json.loads(line[5:]) for line in stream.splitlines() if line and line != b"data: [DONE]"]
    deltas = [choice["delta"] for event in events for choice in event["choices"]]
    calls = [call["function"]["arguments"] for delta in deltas for call in delta.get("tool_calls", [])]
    return "".join([*(delta.get("content", "") for delta in deltas), *calls])


def test_however_a_stream_is_cut_up_only_the_key_is_lost():
    rng = random.Random(6)
    for _ in range(300):
        text = "".join(rng.choices([KEY, KEY[:9], "s", "é ", "word\n"], k=6))
        shape, newline = SHAPES[rng.choice(list(SHAPES))], rng.choice(["\n", "\r\n"])
        events = [{"choices": [{"delta": shape(piece)}]} for piece in split(text, rng)]
        events += [{"choices": [{"delta": {}, "finish_reason": "stop"}]}, {"choices": [], "usage": {"cost": 1}}]
        lines = [f": {KEY}", *(f"data: {json.dumps(event, ensure_ascii=False)}" for event in events), "data: [DONE]"]
        relay = StreamRelay(Scrubber(KEY), wants_usage=False)
        early = b"".join(map(relay.feed, split("".join(line + newline * 2 for line in lines).encode(), rng)))
        whole = early + relay.end()

        assert b"finish_reason" not in early and b"[DONE]" not in early
        assert joined(whole) == text.replace(KEY, "[redacted]")
        assert whole.endswith(b'"stop"}]}\n\ndata: [DONE]\n\n') and KEY.encode() not in whole


def test_ordinary_text_is_passed_on_at_once():
    event = b'data: {"choices":[{"delta":{"content":"Hello"}}]}\n\n'
    assert StreamRelay(Scrubber(KEY), wants_usage=False).feed(event) == event


def test_a_whole_reply_cut_inside_a_character_can_be_streamed():
    whole = b'{"choices": [{"message": {"content": "cut \\ud83d"}, "finish_reason": "length"}]}'
    assert joined(as_stream(whole, wants_usage=False)) == "cut \ud83d"
