"""Looking for banned strings in what a judge is shown."""

import re
import unicodedata
from collections.abc import Iterable

import msgspec
from msgspec import Struct

# The grapheme joiner and the variation selectors, which draw nothing but are not format characters.
_UNSEEN_MARK = re.compile("[\u034f\ufe00-\ufe0f\U000e0100-\U000e01ef]")


class Message(Struct, frozen=True, gc=False):
    role: str
    content: str


decode_messages = msgspec.json.Decoder(list[Message]).decode


def fold(text: str) -> str:
    """One spelling for every letter case, Unicode form and kind of space, without invisible characters."""
    if not text.isascii():
        text = unicodedata.normalize("NFKD", text)
        invisible = [ord(one) for one in set(text) if unicodedata.category(one) == "Cf" or _UNSEEN_MARK.match(one)]
        text = unicodedata.normalize("NFKC", text.translate(dict.fromkeys(invisible)).casefold())
    return " ".join(text.lower().split())


class BannedStrings:
    def __init__(self, banned: Iterable[str]) -> None:
        self._folded = {fold(string): string for string in banned}

    def __bool__(self) -> bool:
        return bool(self._folded)

    def found_in(self, messages: Iterable[Message]) -> str | None:
        for message in messages if self._folded else ():
            text = fold(message.content)
            for folded, string in self._folded.items():
                if folded in text:
                    return string
        return None
