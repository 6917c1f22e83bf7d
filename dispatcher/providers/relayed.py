"""Reading the replies that a gateway relays.

Each is first put in the shape that its adapter knows, so that names, costs, tiers and errors are judged in one place.
The caller and the envelope get the reply as it came.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct, structs

from earmark.dispatcher.http.messages import Response
from earmark.dispatcher.providers.adapter import Adapter
from earmark.dispatcher.providers.loose_json import Json, as_count, as_object, as_objects, as_text, parse
from earmark.dispatcher.providers.outcome import ProviderReply
from earmark.dispatcher.providers.stream import EventParser

TOOL_CALL = "[tool call]"
LAST_RESPONSE_EVENTS = ("response.completed", "response.incomplete", "response.failed")

_FACTS = ("id", "model", "provider", "service_tier", "error")
_CHAT_NAMES = {
    "input_tokens": "prompt_tokens",
    "input_tokens_details": "prompt_tokens_details",
    "output_tokens": "completion_tokens",
    "output_tokens_details": "completion_tokens_details",
}
_BLOCK_PIECES = ("text", "thinking", "signature", "partial_json")


class RelayedReply(Struct, frozen=True):
    reading: ProviderReply
    # What a later request may send back in place of tokens that it does not spell out.
    reasoning_ids: Iterable[object] = ()
    response_id: object = None


def read_chat_reply(adapter: Adapter, response: Response) -> RelayedReply:
    reading = adapter.read(response)
    if b'"tool_calls"' in response.body or b'"function_call"' in response.body:
        calls: defaultdict[str, dict[str, list[str]]] = defaultdict(lambda: {"name": [], "arguments": []})
        for event in _events(response) if _is_stream(response) else [parse(response.body)]:
            for choice in as_objects(event.get("choices")):
                said = as_object(choice.get("delta") or choice.get("message"))
                older = [{"function": said["function_call"]}] if said.get("function_call") else []
                for place, call in enumerate(as_objects(said.get("tool_calls")) + older):
                    for name, pieces in calls[str(call.get("index", place))].items():
                        pieces.append(as_text(as_object(call.get("function")).get(name)))
        _add_tool_calls(reading, (("".join(call["name"]), "".join(call["arguments"])) for call in calls.values()))
    return RelayedReply(reading)


def read_responses_reply(adapter: Adapter, response: Response) -> RelayedReply:
    whole, finished = _last_response(response) if _is_stream(response) else (parse(response.body), True)
    if type(whole.get("output")) is not list and finished and not _is_stream(response):
        return RelayedReply(adapter.read(response))
    items = as_objects(whole.get("output"))
    parts = [part for item in items if item.get("type") == "message" for part in as_objects(item.get("content"))]
    thoughts = [item for item in items if item.get("type") == "reasoning"]
    calls = [(item.get("name"), item.get("arguments")) for item in items if item.get("type") == "function_call"]
    passages = (_joined(as_objects(one.get(name)), "text") for one in thoughts for name in ("summary", "content"))
    reasoning = "\n\n".join(filter(None, passages))
    said = {"content": _joined(parts, "text"), "refusal": _joined(parts, "refusal") or None, "reasoning": reasoning}
    status = whole.get("status")
    finish = as_object(whole.get("incomplete_details")).get("reason") or status
    if status == "completed":
        finish = "tool_calls" if calls else "stop"
    usage = {_CHAT_NAMES.get(name, name): value for name, value in as_object(whole.get("usage")).items()}
    if status not in ("completed", "incomplete", "failed", None):
        finished = False  # it is still running, and so is its bill
    reading = _read_as_chat(adapter, response, whole, said, "error" if status == "failed" else finish, usage, finished)
    _add_tool_calls(reading, calls)
    return RelayedReply(
        reading, [one.get(name) for one in thoughts for name in ("id", "encrypted_content")], whole.get("id")
    )


def read_embeddings_reply(adapter: Adapter, response: Response) -> RelayedReply:
    whole = parse(response.body)
    if type(whole.get("data")) is not list:
        return RelayedReply(adapter.read(response))
    usage = as_object(whole.get("usage"))
    prompt_tokens = as_count(usage.get("prompt_tokens")) or usage.get("total_tokens")
    counts = {"prompt_tokens": prompt_tokens, "completion_tokens": 0}
    return RelayedReply(_read_as_chat(adapter, response, whole, {"content": ""}, "stop", usage | counts, True))


def read_messages_reply(adapter: Adapter, response: Response) -> RelayedReply:
    if _is_stream(response):
        whole, finished = _joined_message(response)
        reading = _read_whole(adapter, response, whole, finished)
    else:
        whole, reading = parse(response.body), adapter.read(response)
    blocks = as_objects(whole.get("content"))
    uses = (block for block in blocks if block.get("type") == "tool_use")
    _add_tool_calls(reading, ((use.get("name"), use.get("partial_json") or use.get("input")) for use in uses))
    return RelayedReply(reading, [block.get("signature") or block.get("data") for block in blocks])


def _read_as_chat(
    adapter: Adapter, response: Response, whole: Json, said: Json, finish: object, usage: Json, finished: bool
) -> ProviderReply:
    facts = {name: whole[name] for name in _FACTS if name in whole}
    completion = facts | {"choices": [{"message": said, "finish_reason": finish}], "usage": usage}
    return _read_whole(adapter, response, completion, finished)


def _read_whole(adapter: Adapter, response: Response, whole: Json, finished: bool) -> ProviderReply:
    if not finished:
        whole.pop("usage", None)  # a running total is not the bill
    body, headers = _encode(whole).encode(), response.headers | {"content-type": "application/json"}
    reading = adapter.read(structs.replace(response, headers=headers, body=body))
    if _is_stream(response):
        reading.joined_stream = body
    if not finished and reading.error is None and response.status == 200:
        reading.cause = "cut"
    return reading


def _last_response(response: Response) -> tuple[Json, bool]:
    whole: Json = {}
    for event in _events(response):
        whole = as_object(event.get("response")) or whole
        if event.get("type") in LAST_RESPONSE_EVENTS:
            return whole, True
        if event.get("type") == "error" or event.get("error"):
            return whole | {"error": event.get("error") or event}, False
    return whole, False


def _joined_message(response: Response) -> tuple[Json, bool]:
    whole: Json = {}
    blocks: dict[str, Json] = {}
    pieces: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    stopped = counted = damaged = False
    for event in _events(response):
        index, delta = str(event.get("index")), as_object(event.get("delta"))
        damaged |= not event
        match event.get("type"):
            case "message_start":
                whole = as_object(event.get("message"))
            case "content_block_start":
                blocks[index] = as_object(event.get("content_block"))
            case "content_block_delta" if index in blocks:
                for name in delta.keys() & _BLOCK_PIECES:
                    pieces[index, name].append(as_text(delta[name]))
            case "message_delta":  # its counts are totals, and a null leaves the first event's standing
                totals = {name: value for name, value in as_object(event.get("usage")).items() if value is not None}
                whole |= delta | {"usage": as_object(whole.get("usage")) | totals}
                counted = "output_tokens" in totals
            case "message_stop":
                stopped = True
            case "error":
                whole["error"] = event.get("error") or event
    for (index, name), texts in pieces.items():
        blocks[index][name] = as_text(blocks[index].get(name)) + "".join(texts)
    if not counted:
        whole.pop("usage", None)
    return whole | {"content": list(blocks.values())}, stopped and not damaged


def _add_tool_calls(reading: ProviderReply, calls: Iterable[tuple[object, object]]) -> None:
    """As lines of the answer, so that they are shown, scrubbed and withheld as it is."""
    lines = []
    for name, arguments in calls:
        readable = (parse(arguments.encode(errors="replace")) or arguments) if isinstance(arguments, str) else arguments
        call = {"name": name, "arguments": {} if readable == "{}" else readable}
        lines.append(f"{TOOL_CALL} {_encode(call, ensure_ascii=False)}")
    if lines:
        reading.answer = "\n".join(filter(None, (reading.answer, *lines)))


def _is_stream(response: Response) -> bool:
    declared = response.headers.get("content-type", "").lower().startswith("text/event-stream")
    return declared and not response.body.lstrip().startswith(b"{")


def _events(response: Response) -> Iterator[Json]:
    parser = EventParser()
    return (parse(data) for data in [*parser.feed(response.body), *parser.end()] if data != b"[DONE]")


def _joined(parts: list[Json], name: str) -> str:
    return "".join(as_text(part.get(name)) for part in parts)


def _encode(value: Json, ensure_ascii: bool = True) -> str:
    try:
        return json.dumps(value, default=float, ensure_ascii=ensure_ascii)
    except RecursionError:
        return "{}"
