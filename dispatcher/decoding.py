"""Decompresses a reply as it arrives. Some servers and proxies compress one although they were asked not to."""

import zlib

_ENCODINGS = ("gzip", "x-gzip", "deflate")
_GZIP_MAGIC = b"\x1f\x8b"


def is_compressed(headers: dict[str, str]) -> bool:
    return headers.get("content-encoding", "").strip().lower() in _ENCODINGS


class Decompressor:
    """Reads gzip of one or more members, and deflate with or without its zlib wrapper."""

    def __init__(self) -> None:
        self._unread = b""
        self._member: zlib._Decompress | None = None

    def feed(self, chunk: bytes, most: int) -> bytes:
        """Stops after `most` bytes, so that a small body cannot fill the memory. Raises zlib.error."""
        self._unread += chunk
        decoded = b""
        while self._unread and len(decoded) < most:
            if self._member is None or self._member.eof:
                if len(self._unread) < len(_GZIP_MAGIC):
                    break
                if self._member is not None and not self._unread.startswith(_GZIP_MAGIC):
                    self._unread = b""  # padding after the end
                    break
                self._member = zlib.decompressobj(_window_bits(self._unread))
            decoded += self._member.decompress(self._unread, most - len(decoded))
            self._unread = self._member.unused_data or self._member.unconsumed_tail
        return decoded


def _window_bits(start: bytes) -> int:
    """zlib's way to name a format."""
    if start.startswith(_GZIP_MAGIC):
        return zlib.MAX_WBITS | 16
    has_zlib_header = start[0] & 0x0F == zlib.DEFLATED and int.from_bytes(start[:2]) % 31 == 0
    return zlib.MAX_WBITS if has_zlib_header else -zlib.MAX_WBITS
