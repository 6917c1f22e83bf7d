"""The checksums of a bundle's files, as `sha256sum` writes and checks them."""

from collections.abc import Mapping
from hashlib import file_digest
from pathlib import Path
from typing import NamedTuple

from earmark.analysis.bundle.files import SIGNATURE, SUMS
from earmark.ledger.errors import BrokenLog


class Checksum(NamedTuple):
    size: int
    sha256: str

    @classmethod
    def of(cls, path: Path) -> "Checksum":
        with path.open("rb") as file:
            return cls(path.stat().st_size, file_digest(file, "sha256").hexdigest())


def checksum_list(files: Mapping[str, Checksum]) -> bytes:
    lines = (f"{one.sha256}  {name}\n" for name, one in sorted(files.items()) if name not in (SUMS, SIGNATURE))
    return "".join(lines).encode(errors="surrogateescape")


def listed_in(text: bytes) -> dict[str, str]:
    return {line[66:]: line[:64] for line in text.decode(errors="replace").split("\n") if line}


def check_sums(text: bytes, files: Mapping[str, Checksum]) -> None:
    if text == checksum_list(files):
        return
    listed = listed_in(text)
    for name in sorted({*listed, *files}):
        if name not in files:
            raise BrokenLog(f"{name[:200]} is listed in {SUMS}, but missing")
        if name not in listed:
            raise BrokenLog(f"{name} is no part of the bundle: {SUMS} does not list it")
        if listed[name] != files[name].sha256:
            raise BrokenLog(f"{name} does not match its checksum in {SUMS}")
    raise BrokenLog(f"{SUMS} was altered")
