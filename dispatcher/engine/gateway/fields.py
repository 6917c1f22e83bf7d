"""A caller's JSON, in any API: checking its fields, and finding the text that it shows.

What is not known to keep the price per byte and token is refused, by its place.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Annotated, TypeVar

import msgspec

from earmark.dispatcher.engine.gateway.denial import Denial
from earmark.dispatcher.providers.loose_json import Json, as_objects, as_text, parse

TokenLimit = Annotated[int, msgspec.Meta(ge=1, le=10_000_000)]
IDENTIFYING = ("user", "safety_identifier", "prompt_cache_key", "metadata")

T = TypeVar("T")

# The protocol's own words, and ciphertext, in which a short banned string would turn up by chance.
NOT_SHOWN = ("role", "type", "format", "signature", "data", "extra_content")
NOT_SHOWN_OF_ITEMS = (
    *("role", "type", "signature", "data", "encrypted_content", "cache_control"),
    *("id", "call_id", "tool_use_id", "status", "phase"),
)
# All that is within these is the caller's own, keys included.
_VERBATIM = ("parameters", "schema", "arguments", "input_schema", "input", "input_examples")


def unbounded(problem: str) -> Denial:
    return Denial(400, "unbounded_request", f"{problem[:300]}. The gateway takes only fields whose cost it can bound")


def read_json(body: bytes | bytearray) -> Json:
    """A field that is null counts as absent."""
    try:
        given = msgspec.json.decode(body, type=Json)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Denial(400, "invalid_json", f"the request is not a JSON object: {error}") from None
    return {name: value for name, value in given.items() if value is not None}


def convert(given: Json, kind: type[T]) -> T:
    try:
        return msgspec.convert(given, kind)
    except msgspec.ValidationError as error:
        raise unbounded(str(error)) from None


def require_fields(value: object, known: Collection[str], place: str) -> Json:
    if type(value) is not dict:
        raise unbounded(f"`{place}` must be an object")
    for name, member in value.items():
        if member is not None and name not in known:
            raise unbounded(f"`{place}.{name}` is not accepted")
    return value


def typed_parts(
    parts: object, shapes: Mapping[str, Collection[str]], place: str, untyped: str = ""
) -> Iterator[tuple[str, Json, str]]:
    """The type, value and place of each member of a list. `shapes` has the fields of each type. Text has no parts."""
    if parts is None or type(parts) is str:
        return
    if type(parts) is not list:
        raise unbounded(f"`{place}` must be text or a list")
    for number, part in enumerate(parts):
        inner = f"{place}[{number}]"
        kind = (part.get("type") or untyped) if type(part) is dict else None
        if type(kind) is not str or kind not in shapes:
            raise unbounded(f"`{inner}` has the type {kind!r}, and not {' or '.join(shapes)}")
        yield kind, require_fields(part, ("type", *shapes[kind]), inner), inner


def shown_text(values: Iterable[object], not_shown: Collection[str]) -> str:
    """All that the model may be shown, as one text in which to look for banned strings."""
    return "\0".join(_texts(values, not_shown))  # not a space, across which a banned phrase would match


def _texts(values: Iterable[object], not_shown: Collection[str]) -> Iterator[str]:
    pending = [(value, False) for value in values]
    while pending:
        match pending.pop():
            case str(text), _:
                yield text
            case int(number) | float(number), True:
                yield str(number)
            case list(members), verbatim:
                yield "".join(as_text(part.get("text")) for part in as_objects(members))  # a word may span two parts
                pending += ((member, verbatim) for member in members)
            case dict(members), True:
                yield from members
                pending += ((member, True) for member in members.values())
            case dict(members), False:
                pending += ((member, name in _VERBATIM) for name, member in members.items() if name not in not_shown)
                if isinstance(arguments := members.get("arguments"), str):  # JSON, whose escapes could hide a word
                    pending.append((parse(arguments.encode()), True))
