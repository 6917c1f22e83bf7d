"""Which code is running, for the record."""

from functools import cache
from hashlib import sha256
from pathlib import Path

from ledger.events import Runner

VERSION = "0.1.0"


@cache
def this_runner() -> Runner:
    root, digest = Path(__file__).parent.parent, sha256()
    for package in ("analysis", "dispatcher", "ledger"):
        for file in sorted((root / package).rglob("*.py")):
            digest.update(file.relative_to(root).as_posix().encode() + b"\n" + sha256(file.read_bytes()).digest())
    return Runner(VERSION, digest.hexdigest())
