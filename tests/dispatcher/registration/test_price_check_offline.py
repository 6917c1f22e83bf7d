"""Checking written prices against the catalogue never gets in the way of `plan`."""

import pytest

from earmark.dispatcher.http.transport import Transport
from earmark.dispatcher.registration.prepare import SKIP_VARIABLE
from tests.support import Study


@pytest.mark.parametrize(("kind", "asks"), [("openai", False), ("openrouter", True), ("surplus", True)])
def test_plan_is_quiet_offline_and_asks_only_a_provider_with_a_catalogue(tmp_path, monkeypatch, kind, asks):
    async def send(self, request, *more, **named):
        sent.append(request.url)
        return await real_send(self, request, *more, **named)

    sent, real_send = [], Transport.send
    study = Study(tmp_path, kind=kind)  # nothing listens at its address
    unchecked = study.cli("plan", study.path)
    monkeypatch.delenv(SKIP_VARIABLE)
    monkeypatch.setattr(Transport, "send", send)
    checked = study.cli("plan", study.path)

    assert (checked.stdout, checked.stderr) == (unchecked.stdout, unchecked.stderr)
    assert len(sent) == asks
