"""A fingerprint of the code that is running."""

from hashlib import sha256
from pathlib import Path


def source_hash(*packages: str) -> str:
    """Of every file in these packages, since templates shape the output as much as code does."""
    root, digest = Path(__file__).parent.parent, sha256()
    for package in packages:
        for file in sorted((root / package).rglob("[!.]*")):
            if file.is_file() and file.parent.name != "__pycache__":
                digest.update(file.relative_to(root).as_posix().encode() + b"\n" + sha256(file.read_bytes()).digest())
    return digest.hexdigest()
