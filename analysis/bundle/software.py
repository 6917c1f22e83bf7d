"""What wrote a bundle. Within one edition, the same log gives the same derived files on any machine."""

import platform
import re
import sqlite3
from functools import cache
from importlib.metadata import version

from analysis.bundle.layout import MANIFEST
from ledger.errors import BrokenLog
from ledger.source_code import source_hash

EDITION = 1
"""Of the derived files. Raise it by one in any release that changes a byte of them for some log."""

_LIBRARIES = ("earmark", "jinja2", "msgspec", "numpy", "scipy")


def this_software() -> dict[str, str]:
    return {"edition": str(EDITION)} | _environment()


@cache
def _environment() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES} | {
        "source": source_hash("analysis", "ledger"),
        "python": platform.python_version(),
        "sqlite": sqlite3.sqlite_version,
        "machine": platform.machine() or "unknown",  # the last digits of a statistic can depend on it
    }


def edition_of(software: dict[str, str]) -> int:
    edition = software.get("edition", "1")
    if not re.fullmatch(r"[1-9][0-9]*", edition):
        raise BrokenLog(f"{MANIFEST} names edition {edition!r}, which never existed")
    return int(edition)


def differences(software: dict[str, str]) -> str:
    """In words, the versions and the machine that a bundle names, where they are not these."""
    return ", ".join(
        f"{name} {software[name][:12]} (here {own[:12]})"
        for name, own in _environment().items()
        if software.get(name, own) != own
    )
