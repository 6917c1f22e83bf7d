"""Texts that events name by salted hash, and the compressed packs that store them.

The salt keeps a short text, such as the answer "A", from being guessed when it is withheld.
"""

import os
import threading
from collections.abc import Iterable
from hashlib import sha256
from typing import Annotated, Literal

import msgspec
import zstandard
from msgspec import Meta, Struct

from earmark.ledger.format.events import Ref

# Part of the storage format: packs cannot be read with any other bytes here. A single reply is too short to
# compress well alone, and these are the words that nearly all of them repeat.
_DICTIONARY = zstandard.ZstdCompressionDict(
    b'{"type":"message","role":"assistant","content":[{"type":"text","text":"}],"stop_reason":"end_turn",'
    b'"input_tokens":,"output_tokens":,"cache_creation_input_tokens":0,"cache_read_input_tokens":0,'
    b'"prompt_tokens_details":{"cached_tokens":0,"cache_write_tokens":0,"audio_tokens":0},"cost":0.000,"is_byok":false,'
    b'"cost_details":{"upstream_inference_cost":0.000,"upstream_inference_prompt_cost":0.000,'
    b'"upstream_inference_completions_cost":0.000},"completion_tokens_details":{"reasoning_tokens":0},'
    b'"system_fingerprint":null,"logprobs":null,"refusal":null,"reasoning":null,"native_finish_reason":"stop",'
    b"\ncontent-type: application/json\ncontent-length: \ndate: GMT\nserver: \nx-generation-id: gen-\n"
    b"x-request-id: \n\n"
    b'{"id":"chatcmpl-","object":"chat.completion","created":17,"model":"","provider":"","choices":[{"index":0,'
    b'"message":{"role":"assistant","content":""},"finish_reason":"stop"}],'
    b'"usage":{"prompt_tokens":,"completion_tokens":,"total_tokens":',
    dict_type=zstandard.DICT_TYPE_RAWCONTENT,
)


class _Codec(threading.local):
    """zstandard's contexts are costly to make and not safe to share between threads."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1, dict_data=_DICTIONARY).compress
        self.decompress = zstandard.ZstdDecompressor(dict_data=_DICTIONARY).decompress


_codec = _Codec()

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
    # zstandard hands back a buffer of the uncompressed size, and a copy keeps only what is used of it.
    return bytes(memoryview(_codec.compress(msgspec.msgpack.encode(list(contents)))))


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
        return _decode(_codec.decompress(data))
    except (zstandard.ZstdError, msgspec.DecodeError, TypeError, MemoryError):
        return []
