"""Texts that events name by salted hash, and the compressed packs that store them.

The salt keeps a short text, such as the answer "A", from being guessed when it is withheld.
"""

import os
from collections.abc import Iterable
from hashlib import sha256
from typing import Annotated, Literal

import msgspec
import zstandard
from msgspec import Meta, Struct

from ledger.compression import compress, decompress
from ledger.events import Ref

SALT_BYTES = 16

Role = Literal["facts", "protocol", "wording", "materials", "prompts", "briefs", "answers", "reasoning", "private"]
"""Facts are always published and private contents never are. The rest can be withheld.

Wording is the templates, prompts are what was rendered from them, and a brief is the critic's prompt.
"""


class Content(Struct, frozen=True, array_like=True, gc=False):
    # Of one length, or bytes could move between the salt and the data under the same hash.
    salt: Annotated[bytes, Meta(min_length=SALT_BYTES, max_length=SALT_BYTES)]
    data: bytes

    @classmethod
    def of(cls, data: bytes | str) -> "Content":
        # A reply may hold half a surrogate pair, and must still be kept whole.
        return cls(os.urandom(SALT_BYTES), data.encode(errors="surrogatepass") if isinstance(data, str) else data)

    @property
    def ref(self) -> Ref:
        return sha256(self.salt + self.data).hexdigest()

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")


class Pack(Struct, frozen=True, gc=False):
    """Contents compressed together, so that a prompt costs little beside the item that it quotes."""

    refs: tuple[Ref, ...]
    data: bytes

    @classmethod
    def of(cls, contents: list[Content]) -> "Pack":
        return cls(tuple(content.ref for content in contents), pack(contents))


_decode = msgspec.msgpack.Decoder(list[Content]).decode


def pack(contents: Iterable[Content]) -> bytes:
    return compress(msgspec.msgpack.encode(list(contents)))


def unpack(data: bytes) -> dict[Ref, Content]:
    """Refs are computed from the bytes, so an altered content is simply not found."""
    return {content.ref: content for content in _contents_of(data)}


class OpenPack:
    """Like `unpack`, but it hashes only as far as it is asked. An answer comes before its far longer envelope."""

    __slots__ = ("_hashed", "_unhashed")

    def __init__(self, data: bytes) -> None:
        self._unhashed = iter(_contents_of(data))
        self._hashed: dict[Ref, Content] = {}

    def get(self, ref: Ref) -> Content | None:
        if ref in self._hashed:
            return self._hashed[ref]
        for content in self._unhashed:
            self._hashed[own := content.ref] = content
            if own == ref:
                return content
        return None


def _contents_of(data: bytes) -> list[Content]:
    try:
        return _decode(decompress(data))
    except (zstandard.ZstdError, msgspec.DecodeError, TypeError, MemoryError):
        return []
