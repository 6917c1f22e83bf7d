"""What of a provider's text may be kept: no API key anywhere, and only short names in events, which are published."""

import re
from urllib.parse import quote

REDACTED = b"[redacted]"
# Local servers are given placeholders such as "none" or "EMPTY", which also occur in honest answers.
SHORTEST_SECRET = 8

INADMISSIBLE = "(inadmissible)"
"""Stands for a name that was there but cannot be published. It passes no identity check."""

# No URL, local path or e-mail address; but "org/name:tag@revision" and "@cf/org/name" are model names.
MODEL = re.compile(r"(?!.*(?://|:/|@[\w.-]+\.[A-Za-z]{2,}$))[\w@~][\w.:/@+-]{0,127}", re.ASCII)
PROVIDER = re.compile(r"(?=.{1,48}$)\w[\w.()-]*(?: [\w.()&-]+){0,3}", re.ASCII)
FINISH = re.compile(r"[A-Za-z][\w-]{0,39}", re.ASCII)
REQUEST_ID = re.compile(r"\w[\w.:=-]{0,127}", re.ASCII)


class Scrubber:
    def __init__(self, key: str = "") -> None:
        self._key = key.encode() if len(key) >= SHORTEST_SECRET else b""
        self._often_escaped = quote(key, safe="") != key
        self._any_spelling = re.compile("".join(map(_spellings, key)).encode())

    def scrub(self, data: bytes) -> bytes:
        if not self._key:
            return data
        if self._often_escaped or b"\\u00" in data:
            return self._any_spelling.sub(REDACTED, data)
        return data.replace(self._key, REDACTED)

    def scrub_text(self, text: str) -> bytes:
        return self.scrub(text.encode(errors="surrogatepass"))

    def finds_key(self, text: str) -> bool:
        data = text.encode(errors="surrogatepass")
        return self.scrub(data) != data

    def ends_in_part_of_key(self, text: str) -> bool:
        """Whether the next piece of a stream could complete the key."""
        tail = text[-len(self._key) :].encode(errors="surrogatepass") if self._key else b""
        return any(tail.endswith(self._key[:length]) for length in range(1, min(len(tail) + 1, len(self._key))))


def _spellings(character: str) -> str:
    """As itself, in a URL, or in JSON, which an error may quote inside more JSON."""
    code = f"(?i:{ord(character):02x})"
    backslashes = r"\\{0,7}" if character in '/"\\' else ""
    return rf"(?:{backslashes}{re.escape(character)}|\\{{1,4}}u00{code}|%{code})"


def admit(value: object, shape: re.Pattern[str], scrubber: Scrubber) -> str | None:
    if value is None or value == "":
        return None
    if type(value) is str and len(value) <= 128 and shape.fullmatch(value) and not scrubber.finds_key(value):
        return value
    return INADMISSIBLE


def admit_request_id(value: object, scrubber: Scrubber) -> str | None:
    request_id = admit(value, REQUEST_ID, scrubber)
    return None if request_id == INADMISSIBLE else request_id


def slug(provider: str) -> str:
    """A display name, "Amazon Bedrock", as a pin spells it: "amazon-bedrock"."""
    return "-".join(provider.lower().split())
