"""What the log records of replies that the simulator does not give."""

import json

import pytest

from earmark.dispatcher.http.messages import Response
from earmark.dispatcher.providers import adapter_for
from earmark.dispatcher.providers.relayed import read_chat_reply, read_messages_reply, read_responses_reply
from earmark.ledger.design import Provider
from tests.support import KEY

CALL = json.dumps({"word": KEY})


def outcome(read, kind, *events):
    adapter = adapter_for("p", Provider(kind=kind, api_key_env="SOME_KEY"))
    adapter.unlock({"SOME_KEY": KEY})
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
    response = Response(200, {"content-type": "text/event-stream"}, body)
    return adapter.outcome(1, response, read(adapter, response).reading)


def test_a_streamed_chats_tool_calls_are_joined_without_the_key():
    pieces = [(0, {"name": "look"}), (1, {"name": "rest", "arguments": "{}"})]
    pieces += [(0, {"arguments": CALL[:20]}), (0, {"arguments": CALL[20:]})]
    events = [{"choices": [{"delta": {"tool_calls": [{"index": at, "function": one}]}}]} for at, one in pieces]
    last = {"choices": [{"finish_reason": "tool_calls"}], "usage": {"prompt_tokens": 1, "completion_tokens": 1}}
    answer, envelope = outcome(read_chat_reply, "openai", *events, last).contents
    assert answer.text.splitlines() == [
        '[tool call] {"name": "look", "arguments": {"word": "[redacted]"}}',
        '[tool call] {"name": "rest", "arguments": {}}',
    ]
    assert CALL[20:-2] not in envelope.text


@pytest.mark.parametrize(("totals", "counts"), [({"input_tokens": None, "output_tokens": 9}, (12, 9)), ({}, None)])
def test_only_a_messages_last_counts_are_its_usage(totals, counts):
    first = {"input_tokens": 5, "cache_read_input_tokens": 7, "output_tokens": 1}
    events = [
        {"type": "message_start", "message": {"usage": first}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": totals},
        {"type": "message_stop"},
    ]
    usage = outcome(read_messages_reply, "anthropic", *events).event.usage
    assert (usage and (usage.prompt, usage.completion)) == counts


def test_a_response_cut_off_at_its_limit_is_a_length_finish_at_the_tier_that_served_it():
    usage = {"input_tokens": 9, "output_tokens": 50, "output_tokens_details": {"reasoning_tokens": 50}}
    whole = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}, "output": []}
    last = {"type": "response.incomplete", "response": whole | {"usage": usage, "service_tier": "priority"}}
    event = outcome(read_responses_reply, "openai", last).event
    assert (event.finish, event.usage.reasoning, event.tier.name) == ("length", 50, "tier priority")
