"""Joins a streamed chat completion into the object that an unstreamed one would have been."""

from collections.abc import Iterator

from earmark.dispatcher.providers.loose_json import Json, as_object, as_objects, as_text, parse

_TEXTS = ("content", "reasoning", "reasoning_content")


def join_stream(body: bytes) -> tuple[Json, bool]:
    """The completion, and whether the stream reached its end with no chunk lost."""
    completion: Json = {}
    choice: Json = {}
    pieces: dict[str, list[str]] = {name: [] for name in _TEXTS}
    ended = damaged = False
    for data in _events(body):
        if data == b"[DONE]":
            ended = True
            break
        chunk = parse(data)
        damaged |= not chunk
        completion |= {name: value for name, value in chunk.items() if value}
        for part in as_objects(chunk.get("choices")):
            if not part.get("index"):
                choice |= {name: value for name, value in part.items() if value and name != "delta"}
                for name in _TEXTS:
                    pieces[name].append(as_text(as_object(part.get("delta")).get(name)))
        # Some servers send no [DONE], and close after the usage.
        ended = bool(chunk.get("usage"))
    completion["choices"] = [choice | {"message": {name: "".join(pieces[name]) for name in _TEXTS}}]
    return completion, ended and not damaged and "finish_reason" in choice


def _events(body: bytes) -> Iterator[bytes]:
    lines: list[bytes] = []
    for line in [*body.splitlines(), b""]:
        if line.startswith(b"data:"):
            lines.append(line[5:])
        elif not line:
            if data := b"\n".join(lines).strip():
                yield data
            lines = []
