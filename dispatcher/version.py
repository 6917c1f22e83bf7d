"""Which code is running, for the record."""

from functools import cache

from earmark.ledger.format.events import Runner
from earmark.ledger.version import source_hash

VERSION = "0.2.0"


@cache
def this_runner() -> Runner:
    return Runner(VERSION, source_hash("analysis", "dispatcher", "ledger"))
