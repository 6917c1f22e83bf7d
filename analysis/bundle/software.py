"""What wrote a bundle."""

import platform
import sqlite3
from functools import cache
from importlib.metadata import version

from earmark.ledger.version import source_hash

_LIBRARIES = ("earmark", "apsw", "jinja2", "msgspec", "numpy", "scipy")


@cache
def this_software() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES} | {
        "source": source_hash("analysis", "ledger"),
        "python": platform.python_version(),
        "sqlite": sqlite3.sqlite_version,
        "machine": platform.machine() or "unknown",
    }


def is_this_release(software: dict[str, str]) -> bool:
    """Only earmark's own code shapes a bundle's words and layout. Other libraries excuse no difference."""
    return software.get("source") == this_software()["source"]


def differences(software: dict[str, str]) -> str:
    """In words, the versions and the machine that a bundle names, where they are not these."""
    return ", ".join(
        f"{name} {software[name][:12]} (here {own[:12]})"
        for name, own in this_software().items()
        if software.get(name, own) != own
    )
