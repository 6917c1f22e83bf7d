"""A request through the gateway, in any of its dialects, as the turns of a conversation."""

from collections.abc import Iterator

from earmark.dispatcher.providers.loose_json import Json, as_object, as_objects, as_text, parse
from earmark.dispatcher.registration.blinding import Message
from earmark.ledger.format.cells import encode_exactly

_CALLS = ("function", "function_call", "tool_use", "custom_tool_call")
_RESULTS = ("function_call_output", "tool_result", "custom_tool_call_output")


def conversation(request: bytes) -> list[Message]:
    body = parse(request)
    turns = [*_turns("system", body.get("system")), *_turns("system", body.get("instructions"))]
    turns += [*_turns("user", body.get("messages")), *_turns("user", body.get("input"))]
    if names := [_function(tool).get("name") for tool in as_objects(body.get("tools"))]:
        turns.insert(0, Message("tools offered", ", ".join(map(_text, names))))
    return turns


def _turns(role: str, content: object) -> Iterator[Message]:
    if isinstance(content, dict):
        yield from _part(role, content)
    elif isinstance(content, list) and not all(isinstance(token, int) for token in content):
        for part in content:
            yield from _turns(role, part)
    elif content:
        yield Message(role, _text(content))


def _part(role: str, part: Json) -> Iterator[Message]:
    kind = as_text(part.get("type"))
    if kind in _CALLS:
        call = _function(part)
        yield Message("tool call", f"{_text(call.get('name'))}({_text(call.get('arguments', call.get('input', '')))})")
    elif kind in _RESULTS or part.get("role") == "tool":
        yield from _turns("tool result", part.get("output", part.get("content")))
    elif "role" in part:
        yield from _turns(_text(part["role"]), part.get("content"))
        yield from _turns(role, part.get("tool_calls"))
    else:
        yield Message(role, as_text(part.get("text")) or f"[{kind or 'no text'}]")


def _function(tool: Json) -> Json:
    return as_object(tool.get("function")) or tool


def _text(value: object) -> str:
    return value if isinstance(value, str) else encode_exactly(value).decode()
