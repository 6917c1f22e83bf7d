"""A stream that is kept open by events with nothing in them does not hold its call for ever."""

import time

from tests.raw_provider import END, STREAM, event, raw_provider
from tests.support import Study


def test_a_stream_of_empty_events_times_out_and_keeps_its_hold(tmp_path, monkeypatch):
    monkeypatch.setattr("earmark.dispatcher.providers.adapter.BASE_SECONDS", 0.2)
    monkeypatch.setattr("earmark.dispatcher.providers.adapter.SECONDS_PER_TOKEN", 0.0)

    def pieces():
        for _ in range(500):
            yield event("")
            time.sleep(0.02)
        yield event('{"clarity": 4}') + END

    with raw_provider(pieces, STREAM) as provider:
        study = Study(tmp_path, provider, kind="openai", items=1)
        study.run()

    assert [failure["kind"] for failure in study.events("failed", "responded")] == ["failed"]
    assert study.committed() > 0
