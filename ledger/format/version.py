"""Which code is running, for the record."""

from functools import cache
from hashlib import sha256
from pathlib import Path

from earmark.ledger.format.events import Runner


def source_hash(*packages: str) -> str:
    """Of every file in these packages, since templates shape the output as much as code does."""
    root, digest = Path(__file__).parents[2], sha256()
    for package in packages:
        for file in sorted((root / package).rglob("[!.]*")):
            if file.is_file() and file.parent.name != "__pycache__":
                digest.update(file.relative_to(root).as_posix().encode() + b"\n" + sha256(file.read_bytes()).digest())
    return digest.hexdigest()


VERSION = "0.2.0"


@cache
def this_runner() -> Runner:
    return Runner(VERSION, source_hash("analysis", "dispatcher", "ledger"))
