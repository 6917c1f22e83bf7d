import pytest

from earmark.dispatcher.providers.stream import EventParser

STREAM = b': waiting\n\nevent: one\ndata: {"a":\ndata:1}\n\ndata:\n\n\ndata: [DONE]'


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_events_are_the_same_however_the_stream_is_cut(line_end):
    stream = STREAM.replace(b"\n", line_end)
    for size in range(1, len(stream) + 1):
        parser = EventParser()
        events = [data for start in range(0, len(stream), size) for data in parser.feed(stream[start : start + size])]
        assert events + parser.end() == [b'{"a":\n1}', b"[DONE]"]
