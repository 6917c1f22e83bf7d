"""What wrote a bundle. The same software gives the same bytes; other software need only give the same figures."""

import platform
import sqlite3
from functools import cache
from importlib.metadata import version

from ledger.source_code import source_hash

_LIBRARIES = ("earmark", "jinja2", "msgspec", "numpy", "scipy")


@cache
def this_software() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES} | {
        "source": source_hash("analysis", "ledger"),
        "python": platform.python_version(),
        "sqlite": sqlite3.sqlite_version,
        "machine": platform.machine() or "unknown",  # the last digits of a statistic can depend on it
    }


def differences(software: dict[str, str]) -> str:
    """In words, how some other software differs from this."""
    own = this_software()
    return ", ".join(
        f"{name} {software.get(name, 'absent')[:12]} (here {own.get(name, 'absent')[:12]})"
        for name in own | software
        if software.get(name) != own.get(name)
    )
