import os

import pytest
import structlog

from tests.support import KEY

# `plan` would ask the providers that a design names for their prices. Tests that want that serve their own.
os.environ["EARMARK_NO_PRICE_CHECK"] = "1"

# Left to itself it draws each traceback with its locals, which takes seconds and shows the environment's keys.
structlog.configure(processors=[structlog.processors.format_exc_info, structlog.processors.JSONRenderer()])


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """No test can reach the user's ledger or use their keys."""
    monkeypatch.setenv("MARKET_KEY", KEY)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("EARMARK_LEDGER", str(tmp_path / "data" / "ledger.sqlite"))
    for provider in ("OPENAI", "OPENROUTER", "ANTHROPIC", "SURPLUS"):
        monkeypatch.delenv(f"{provider}_API_KEY", raising=False)
