"""The text of a caller's request that a model may be shown, in which banned strings are looked for."""

from collections.abc import Iterator

from msgspec import structs

from dispatcher.gateway.chat import IDENTIFYING, Chat
from dispatcher.providers.values import parse

# The protocol's own words, and ciphertext, in which a short banned string would turn up by chance.
_NOT_SHOWN = ("role", "type", "format", "signature", "data", "extra_content")
# All that is within these is the caller's own, keys included.
_VERBATIM = ("parameters", "schema", "arguments")


def shown_text(chat: Chat) -> str:
    return "\0".join(_texts(chat))  # not a space, across which a banned phrase would match


def _texts(chat: Chat) -> Iterator[str]:
    pending: list[tuple[object, bool]] = [
        (value, False) for name, value in chat.passed_on.items() if name not in IDENTIFYING
    ]
    pending += ((structs.asdict(turn) | {"content": turn.text}, False) for turn in chat.fields.messages)
    while pending:
        match pending.pop():
            case str(text), _:
                yield text
            case int(number) | float(number), True:
                yield str(number)
            case list(members), verbatim:
                pending += ((member, verbatim) for member in members)
            case dict(members), True:
                yield from members
                pending += ((member, True) for member in members.values())
            case dict(members), False:
                pending += ((member, name in _VERBATIM) for name, member in members.items() if name not in _NOT_SHOWN)
                if isinstance(arguments := members.get("arguments"), str):  # JSON, whose escapes could hide a word
                    pending.append((parse(arguments.encode()), True))
