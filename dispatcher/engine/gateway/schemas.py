"""A provider may write out each `$ref` of a JSON schema where it stands, so a short schema can make a long prompt."""

from collections.abc import Iterable, Iterator
from functools import cache
from urllib.parse import unquote

import msgspec

from earmark.dispatcher.providers.loose_json import Json, as_object, as_objects, as_text
from earmark.ledger.errors import Refused

MAX_REFERENCED_BYTES = 2_000_000
_DEFINITIONS = ("$defs", "definitions")  # they are shown only where they are referred to


def chat_schemas(fields: Json) -> list[object]:
    """Those of the tools and the response format."""
    functions = [tool.get("function") for tool in as_objects(fields.get("tools"))] + as_objects(fields.get("functions"))
    schemas = [as_object(function).get("parameters") for function in functions]
    schemas.append(as_object(as_object(fields.get("response_format")).get("json_schema")).get("schema"))
    return list(schemas)


def referenced_bytes(schemas: Iterable[object]) -> int:
    """What writing them out would add."""
    added = 0
    for schema in schemas:
        for size in _written_out(schema):
            added += size
            if added > MAX_REFERENCED_BYTES:
                raise Refused(f"with each `$ref` written out, the schemas pass {MAX_REFERENCED_BYTES:,} bytes")
    return added


def _written_out(schema: object) -> Iterator[int]:
    """The size of each copy. A part that holds itself is copied once more, and then left as a reference."""

    @cache
    def part(pointer: str) -> tuple[int, list[str]]:
        target = schema
        for step in unquote(pointer).split("/")[1:]:
            if type(target) is list:
                target = target[int(step)] if step.isdecimal() and len(step) < 9 and int(step) < len(target) else None
            else:
                target = as_object(target).get(step.replace("~1", "/").replace("~0", "~"))
        return len(msgspec.json.encode(target)), list(_pointers(target))

    def copies(pointers: Iterable[str], within: frozenset[str]) -> Iterator[int]:
        for pointer in pointers:
            size, inner = part(pointer)
            yield size
            if inner and pointer not in within:
                yield from copies(inner, within | {pointer})

    return copies(_pointers(schema), frozenset())


def _pointers(value: object) -> Iterator[str]:
    pending = [value]
    while pending:
        match pending.pop():
            case dict(members):
                if pointer := as_text(members.get("$ref")):
                    yield pointer
                pending += (member for name, member in members.items() if name not in _DEFINITIONS)
            case list(members):
                pending += members
