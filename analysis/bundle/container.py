"""A bundle's folder or zip archive. It may come from anyone, so only plain files inside it are ever opened."""

import io
import os
import re
import shutil
import stat
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from earmark.analysis.bundle.files import EVENTS, MANIFEST
from earmark.ledger.errors import BrokenLog, Refused

MAX_FILES = 10_000
MAX_DIRECTORY_BYTES = 4 * 10**6  # of an archive's list of its files
MAX_UNPACKED_BYTES = 8 * 10**9
MAX_COMPRESSION = 200  # real bundles shrink about tenfold
_SMALL_ARCHIVE_BYTES = 64 * 10**6  # below this, any compression is harmless
_MEMBER_NAME = re.compile(r"(?:(?!\.\.?(?:/|$))[^/\\:\x00]{1,200}(?:/|$)){1,8}")


@contextmanager
def as_folder(path: Path) -> Iterator[Path]:
    if path.is_dir():
        yield path
        return
    if not path.is_file():
        raise Refused(f"{path}: there is no such folder or .zip file")
    with TemporaryDirectory(prefix="earmark-") as scratch:
        _unpack(path, Path(scratch))
        inside = list(Path(scratch).iterdir())
        yield inside[0] if len(inside) == 1 and inside[0].is_dir() else Path(scratch)  # someone zipped the folder


def list_files(folder: Path, shown: Path) -> list[str]:
    """Every file, by its sorted path within the folder. `shown` is what the user called the bundle."""
    if not any(os.path.lexists(folder / name) for name in (MANIFEST, EVENTS)):
        raise Refused(f"{shown} is not a bundle: it has no {EVENTS}. `earmark export ID --out DIR` makes one")
    names, unvisited, count = [], [""], 0
    while unvisited:
        prefix = unvisited.pop()
        with os.scandir(folder / prefix) as members:
            for member in members:
                if (count := count + 1) > MAX_FILES:
                    raise Refused(f"{shown} passes the limit of {MAX_FILES:,} files")
                if member.is_dir(follow_symlinks=False):
                    unvisited.append(f"{prefix}{member.name}/")
                elif member.is_file(follow_symlinks=False):
                    if not os.access(member.path, os.R_OK):
                        raise Refused(f"{shown}: there is no permission to read {prefix}{member.name}")
                    names.append(prefix + member.name)
                else:
                    raise Refused(f"{shown}: {prefix}{member.name} is a link or a device; a bundle holds plain files")
    return sorted(names)


def write_zip(folder: Path, names: Iterable[str], archive: Path, at: str) -> None:
    """`at` dates every member, so that the same files give the same archive."""
    moment = min(max(datetime.fromisoformat(at).timetuple()[:6], (1980, 1, 1, 0, 0, 0)), (2107, 1, 1, 0, 0, 0))
    sizes = {name: (folder / name).stat().st_size for name in names}
    if (size := sum(sizes.values())) > MAX_UNPACKED_BYTES:
        raise Refused(
            f"the bundle has {size:,} bytes, past the limit of {MAX_UNPACKED_BYTES:,} for a .zip; "
            "export it to a folder, with `--out DIR`"
        )
    _write_members(folder, sizes, archive, moment, stored=())
    if size > _unpacked_limit(archive):
        # It shrank as much as a hostile archive does, so enough of the smaller files are left as they are.
        stored, needed = [], size / MAX_COMPRESSION
        for name in sorted(sizes, key=sizes.__getitem__):
            if needed > 0:
                stored.append(name)
                needed -= sizes[name]
        _write_members(folder, sizes, archive, moment, stored)
    with zipfile.ZipFile(archive) as zipped:
        _check_members(archive, zipped.infolist())


def _write_members(
    folder: Path,
    sizes: dict[str, int],
    archive: Path,
    moment: tuple[int, int, int, int, int, int],
    stored: Collection[str],
) -> None:
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, size in sizes.items():
            member = zipfile.ZipInfo(name, moment)
            member.compress_type = zipfile.ZIP_STORED if name in stored else zipfile.ZIP_DEFLATED
            member.create_system = 3
            member.external_attr, member.file_size = (stat.S_IFREG | 0o644) << 16, size
            with (folder / name).open("rb") as source, zipped.open(member, "w") as target:
                shutil.copyfileobj(source, target)


class _Archive(io.BufferedReader):
    """zipfile takes an archive's whole directory in one read, and parses it before its files can be counted."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > MAX_DIRECTORY_BYTES:
            raise Refused(
                f"{self.name} passes the limit of {MAX_FILES:,} files, or of {MAX_DIRECTORY_BYTES:,} bytes to list them"
            )
        return super().read(size)


def _unpack(archive: Path, folder: Path) -> None:
    with _Archive(io.FileIO(str(archive))) as file:
        try:
            zipped = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError):
            raise Refused(f"{archive} is not a bundle, which is a folder or a whole .zip file") from None
        _check_members(archive, zipped.infolist())
        try:
            zipped.extractall(folder)  # it reads no more of a member than the size that was just checked
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
            raise BrokenLog(f"{archive} is damaged: {error}") from None


def _unpacked_limit(archive: Path) -> int:
    return min(MAX_UNPACKED_BYTES, max(_SMALL_ARCHIVE_BYTES, MAX_COMPRESSION * archive.stat().st_size))


def _check_members(archive: Path, members: list[zipfile.ZipInfo]) -> None:
    if len(members) > MAX_FILES:
        raise Refused(f"{archive} passes the limit of {MAX_FILES:,} files")
    size = sum(member.file_size for member in members)
    if size > (limit := _unpacked_limit(archive)):
        raise Refused(
            f"{archive} would unpack to {size:,} bytes, past the limit of {limit:,} for an archive of its size. "
            "If you trust it, unpack it and give the folder"
        )
    seen = set()
    for member in members:
        name = member.orig_filename
        if not _MEMBER_NAME.fullmatch(name):
            raise Refused(f"{archive}: the path {name[:200]!r} does not stay inside the bundle")
        if stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise Refused(f"{archive}: {name} is a link or a device; a bundle holds plain files")
        # Other methods are inflated with no bound on memory.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or member.flag_bits & 1:
            raise Refused(f"{archive}: {name} is encrypted, or compressed by a method other than deflate")
        if name.casefold() in seen:
            raise Refused(f"{archive} holds {name} twice")
        seen.add(name.casefold())
