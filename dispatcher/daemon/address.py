"""The file beside a ledger that says where its daemon listens, and how a daemon proves that it wrote that file."""

import hmac
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from earmark.ledger.store.reader import StorageBoundary, beside

HOST = "127.0.0.1"
DEFAULT_PORT = 8642


class Address(Struct, frozen=True):
    url: Annotated[str, Meta(pattern=r"^http://127\.0\.0\.1:[0-9]{1,5}\Z")]
    token: str
    pid: int

    def __repr__(self) -> str:
        return f"Address({self.url})"

    @property
    def link(self) -> str:
        """A browser sends no fragment, so the token reaches only the page's script."""
        return f"{self.url}/#token={self.token}"

    def proof(self, ledger: Path, challenge: str) -> str:
        """Shows that the server knows the token and serves this ledger, without giving either away."""
        message = b"\n".join((self.url.encode(), os.fsencode(ledger), challenge.encode()))
        return hmac.new(self.token.encode(), message, "sha256").hexdigest()


@contextmanager
def published(ledger: Path, address: Address) -> Iterator[None]:
    """The caller holds the writer's lock, so any file already there was left by a daemon that died."""
    path = beside(ledger, "daemon")
    draft = beside(path, "new")
    with StorageBoundary(path):
        draft.unlink(missing_ok=True)
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(msgspec.json.encode(address))
        draft.replace(path)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def read_address(ledger: Path) -> Address | None:
    """None unless the file is whole and this user's own. It may still be stale."""
    try:
        with beside(ledger, "daemon").open("rb") as file:
            if hasattr(os, "getuid") and os.fstat(file.fileno()).st_uid != os.getuid():
                return None
            return msgspec.json.decode(file.read(), type=Address)
    except (OSError, msgspec.DecodeError):
        return None
