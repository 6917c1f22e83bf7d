"""Hashes of the files that a material check's command names, so that its script cannot change unnoticed."""

import os
import re
import shlex
from contextlib import suppress
from hashlib import file_digest, sha256
from itertools import pairwise
from pathlib import Path

from earmark.ledger.design.stages import MaterialCheck
from earmark.ledger.errors import Refused

CheckFiles = dict[str, dict[str, str]]
"""By check, the SHA-256 of each file or folder under the name that the command gives it."""


def hash_check_files(checks: tuple[MaterialCheck, ...], design: Path) -> CheckFiles:
    try:
        return {check.name: {name: _digest(path) for name, path in _named(check, design).items()} for check in checks}
    except OSError as error:
        raise Refused(f"{design}: a check names {error.filename}, which cannot be read: {error.strerror}") from None


def changed_check_files(frozen: CheckFiles, now: CheckFiles) -> dict[str, list[str]]:
    """By check. A file that was not there at the freeze is no change: the check may have written it."""
    changed = {
        check: [name for name, digest in files.items() if now[check].get(name) != digest]
        for check, files in frozen.items()
        if check in now
    }
    return {check: names for check, names in changed.items() if names}


def _named(check: MaterialCheck, design: Path) -> dict[str, Path]:
    try:
        words = shlex.split(check.command) if isinstance(check.command, str) else list(check.command)
    except ValueError:  # running it will say so
        return {}
    # Names also stand inside a word, as in `--rules=a.toml`, `sh -c "python a.py"` and `a.py::test`.
    parts = [part for word in words for part in re.split(r"""[\s=:;,&|<>()'"]+""", word)]
    modules = [name.replace(".", "/") for flag, name in pairwise(parts) if flag == "-m"]
    folder, found = design.resolve().parent, {}
    for name in filter(None, [*words, *parts, *modules, *(f"{module}.py" for module in modules)]):
        with suppress(OSError, ValueError, RuntimeError):  # most words are no file's name
            path = (folder / name).resolve()
            inside = folder in path.parents
            if (path.is_dir() and inside) or (path.is_file() and (inside or not _is_program(path))):
                found[name] = path
    return {name: path for name, path in found.items() if path != design.resolve()}


def _is_program(path: Path) -> bool:
    """Such as the interpreter, whose upgrade changes no check."""
    with path.open("rb") as file:
        return os.access(path, os.X_OK) and b"\0" in file.read(1024)


def _digest(path: Path) -> str:
    if path.is_file():
        with path.open("rb") as file:
            return file_digest(file, "sha256").hexdigest()
    members = (one.relative_to(path) for one in sorted(path.rglob("*")) if one.is_file())
    kept = (one for one in members if not any(part.startswith((".", "__pycache__")) for part in one.parts))
    return sha256(b"".join(os.fsencode(f"{one.as_posix()}\0{_digest(path / one)}\n") for one in kept)).hexdigest()
