"""Which code is running, for the record."""

from functools import cache

from ledger.events import Runner
from ledger.source_code import source_hash

VERSION = "0.2.0"


@cache
def this_runner() -> Runner:
    return Runner(VERSION, source_hash("analysis", "dispatcher", "ledger"))
