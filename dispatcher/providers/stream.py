"""Server-sent events, and joining a streamed chat completion into the object that an unstreamed one would be."""

from earmark.dispatcher.providers.loose_json import Json, as_object, as_objects, as_text, parse

_TEXTS = ("content", "reasoning", "reasoning_content", "refusal")


class EventParser:
    """Gives the data of each server-sent event once it is whole, however the stream is cut into chunks."""

    def __init__(self) -> None:
        self._partial: list[bytes] = []
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        self._partial.append(chunk)
        if b"\n" not in chunk and b"\r" not in chunk:
            return []
        lines = b"".join(self._partial).splitlines(keepends=True)
        self._partial = [] if lines[-1].endswith(b"\n") else [lines.pop()]  # a last CR may be half of CR LF
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].strip())
            elif line.isspace():
                events.append(b"\n".join(self._data).strip())
                self._data = []
        return [data for data in events if data]

    def end(self) -> list[bytes]:
        return self.feed(b"\n\n")


def join_stream(body: bytes) -> tuple[Json, bool]:
    """The completion, and whether the stream reached its end with no chunk lost."""
    completion: Json = {}
    choice: Json = {}
    pieces: dict[str, list[str]] = {name: [] for name in _TEXTS}
    ended = damaged = False
    events = EventParser()
    for data in [*events.feed(body), *events.end()]:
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
    message = {name: text for name in _TEXTS if (text := "".join(pieces[name])) or name != "refusal"}
    completion["choices"] = [choice | {"message": message}]
    return completion, ended and not damaged and "finish_reason" in choice
