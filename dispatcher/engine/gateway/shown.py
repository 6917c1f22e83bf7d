"""All of a request that the model may be shown, as one text in which to look for banned strings."""

from collections.abc import Collection, Iterable, Iterator

from earmark.dispatcher.providers.loose_json import as_objects, as_text, parse

# The protocol's own words, and ciphertext, in which a short banned string would turn up by chance.
NOT_SHOWN = ("role", "type", "format", "signature", "data", "extra_content")
NOT_SHOWN_OF_ITEMS = (
    *("role", "type", "signature", "data", "encrypted_content", "cache_control"),
    *("id", "call_id", "tool_use_id", "status", "phase"),
)
# All that is within these is the caller's own, keys included.
_VERBATIM = ("parameters", "schema", "arguments", "input_schema", "input", "input_examples")


def shown_text(values: Iterable[object], not_shown: Collection[str]) -> str:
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
