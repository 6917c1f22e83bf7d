"""How commands and errors travel over HTTP. The server, its description and the client all read this one table."""

from typing import Any

from earmark.dispatcher import commands
from earmark.dispatcher.commands import Command
from earmark.ledger.errors import BrokenLog, EarmarkError, Refused, StorageError

KEYS_HEADER = "earmark-keys"
IDEMPOTENCY_HEADER = "idempotency-key"

_OWN_PATHS: dict[type[Command[Any]], str] = {
    commands.Freeze: "/api/experiments",
    commands.OpenGateway: "/api/gateways",
    commands.SetBudget: "/api/budgets",
}
PATHS: dict[type[Command[Any]], str] = {
    kind: _OWN_PATHS.get(kind, f"/api/experiments/{{id}}/{kind.__name__.lower()}") for kind in Command.__subclasses__()
}

_STATUSES: dict[type[EarmarkError], int] = {Refused: 400, BrokenLog: 500, StorageError: 507}


def status_for(error: EarmarkError) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)


def error_for(status: int, text: str) -> EarmarkError:
    return next((kind for kind, known in _STATUSES.items() if known == status), Refused)(text)
