"""Gateway keys. The ledger keeps only their hashes, and each can spend the budget of one experiment."""

import secrets
from hashlib import sha256

from earmark.ledger.format.events import LEDGER_STREAM, GatewayKeyIssued
from earmark.ledger.store.reader import Log

KEY_PREFIX = "earmark-"


def new_key() -> str:
    return KEY_PREFIX + secrets.token_hex(24)


def key_hash(key: bytes) -> str:
    return sha256(key).hexdigest()


class Keys:
    def __init__(self, log: Log) -> None:
        self.experiments: dict[str, str] = {}  # by hash
        for entry in log.entries(LEDGER_STREAM):
            if isinstance(entry.event, GatewayKeyIssued):
                self.apply(entry.event)

    def apply(self, issued: GatewayKeyIssued) -> None:
        if issued.revokes_earlier:
            self.experiments = {key: name for key, name in self.experiments.items() if name != issued.experiment}
        self.experiments[issued.key_hash] = issued.experiment
