"""One of a set of labels, however it is dressed, and whether a reply that begins with it means it as its verdict."""

import re
from functools import lru_cache

from earmark.analysis.instruments.parsing import Invalid

CONFLICT = "conflicting verdicts"
SECOND_THOUGHTS = re.compile(
    r"Wait[,.!]| wait[,.!]|On reflection|on reflection|On second thought|on second thought|Correction:|I meant?\b"
    r"|Scratch that|scratch that|Make that\b|make that\b|changed? my|Actually,"
)

_EMPHASIS = re.compile(r"(?<![*_`])(?:(?<![^\W_])[*_`]{1,6}(?![*_`])|[*_`]{1,6}(?![\w*`]))")
_TIMES = re.compile(r"(?<=\d) \* (?=\d)")
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | {0x2212: 45, 0xA0: 32, 0x202F: 32, 0x3002: 46}
_FENCED = re.compile(r"```[a-z]*\n(.*)```", re.DOTALL)
_WRAPPED = re.compile(r"(?:\\boxed)?([\[({\"'“«$]{1,3})(.{1,200}?)([\])}\"'”»$]{1,3})", re.DOTALL)
_BOOLEANS = {True: ("true", "yes"), False: ("false", "no")}

# A line end, or punctuation that does not run on into a word as in "A's", "A-list" or "A.I.".
_ENDS = r"(?=[ \t]*(?:$|[\r\n;:,]|[^\w\s](?!\w))|[ \t]+[^\w\s])"
_GOES_ON_AS_VERDICT = r" (?:because|since|as|due|wins|is (?:\w+ )?(?<!not )(?:better|best|preferred|the winner))\b"
_STANDS = re.compile(f"{_ENDS}|{_GOES_ON_AS_VERDICT}", re.IGNORECASE)
_AS_A_WORD = re.compile(r"'[a-z]| (?!(?:[a-z]{1,20}[^s\W]s|is|as|because|since|due|for|and|or|over|by|with)\b)[a-z]")
_SUBJECT = re.compile(r" ?\?| ?\([^()\n]{1,80}\),? (?!because|since|as\b|is better|wins)\w|, the [^,.\n]{1,40}, \w")
_CRITICISED = re.compile(
    r"(?::|\)| -) (?:\w+, but (?:\w+ ){1,3}|is |it is )?(?:wrong|worse|incorrect|inaccurate|misses|fails|lacks|too)\b",
    re.IGNORECASE,
)
_ALONE = re.compile(r"[\])\"']{0,2}(?:[.!]|[ \t]*(?:$|[\r\n]))")
_CLAUSE_ENDS = re.compile(r"[\])\"']{0,2}[ \t]{0,9}(?:$|[\r\n.,;:!?/|&)]|- )")
_TAKEN_BACK = re.compile(r"\b(?:wait[,.!]|on reflection|second thought|scratch that|changed? my)", re.IGNORECASE)
_SET_AGAINST = re.compile(r"\b(?:than|over|unlike|not|beats|compared (?:to|with)|superior to) (?:\w+ ){0,3}\Z", re.I)
_SET_BELOW = re.compile(r"\b(?:worse|weaker|poorer|less (?!wordy|verbose)\w+) than (?:\w+ )?\Z", re.IGNORECASE)
_CONCLUDES = re.compile(
    r"\b(?:so|therefore|thus|hence|overall|actually|final\w*|verdict|winner|prefer|choose|pick|go with|vote)\b"
    r"\W{1,3}(?:\w+\W{1,3}){0,3}\Z",
    re.IGNORECASE,
)
_PRAISED = re.compile(
    r"[\])]?(?:,? (?!not\b|less\b|but\b|and\b)[\w']+,?){0,4}? (?:better|best|wins?|winner|prefer\w*|superior|stronger"
    r"|right|correct|the one|my|more (?!verbose|wordy)|edge|ahead|outperforms|beats|chosen)\b",
    re.IGNORECASE,
)
_FAULTED = re.compile(
    r"(?: [\w']+){0,3}? (?:wordy|verbose|worse|weaker|less|too|wrong|not|vague|longer|in(?:corr|acc|comp)\w+"
    r"|lacks|miss\w+|fails|omits|rambles|repeats|ignores|\w+n't)\b",
    re.IGNORECASE,
)
_BY_POSITION = tuple(
    re.compile(rf"\bthe (?:{words})(?: one| answer| response)?(?= )", re.IGNORECASE)
    for words in ("second|latter|other", "first|former|other")
)


def plain(text: str) -> str:
    """Without Markdown's emphasis, and with full-width digits and signs as their usual forms."""
    if not text.isascii():
        text = text.translate(_NARROW)
    if "*" in text or "_" in text or "`" in text:
        return _EMPHASIS.sub("", _TIMES.sub("*", text))
    return text


def undressed(text: str) -> str:
    """A lone verdict without its fence, emphasis, heading mark, brackets, quotes and full stop."""
    text = text.strip()
    text = plain(fenced[1] if (fenced := _FENCED.fullmatch(text)) else text).lstrip("# ").strip()
    for _ in range(3):
        if text.endswith((".", "!")) and not text.endswith(".."):
            text = text[:-1]
        if (wrapped := _WRAPPED.fullmatch(text)) is None or len(wrapped[1]) != len(wrapped[3]):
            break
        text = wrapped[2].strip()
    return text


class Labels:
    def __init__(self, labels: tuple[str, ...]) -> None:
        self.labels = labels
        spelled = {label: plain(label) for label in labels}
        if len(set(spelled.values()) - {""}) < len(labels):
            spelled = {label: label for label in labels}
        self._any_case = len({text.casefold() for text in spelled.values()}) == len(labels)
        self._by_text = {self._folded(text): label for label, text in spelled.items()}
        longest_first = sorted(spelled.values(), key=len, reverse=True)
        self.expression = f"(?{'' if self._any_case else '-'}i:{'|'.join(map(re.escape, longest_first))})"
        self._leading = re.compile(rf"(?:#{{1,6}} )?[\[(\"']{{0,2}}?({self.expression}){_ENDS}")
        self._mentions = re.compile(rf"(?<![A-Za-z0-9'])(?<!\w-){self.expression}(?![A-Za-z0-9]|-\w)")
        self._offered = re.compile(rf"(?<!\w){self.expression} ?(?:/|or|and) ?\Z")
        self._alternative = re.compile(
            rf",? {{0,3}}\(?(?:[/|&<=>,]|or|and|vs\.?)(?: maybe| perhaps)? {{0,3}}({self.expression}){_ENDS}"
        )

    def _folded(self, text: str) -> str:
        return text.casefold() if self._any_case else text

    def named(self, value: object) -> str | None:
        """The label that a text or a JSON value is, whole."""
        if type(value) is bool:
            found = [label for label in self.labels if label.casefold() in _BOOLEANS[value]]
            return found[0] if len(found) == 1 else None
        if type(value) is int:
            value = str(value)
        if type(value) is not str:
            return None
        if value in self.labels:
            return value
        return self._by_text.get(self._folded(plain(value).strip())) or self._by_text.get(
            self._folded(undressed(value))
        )

    def stands(self, text: str, end: int) -> bool:
        """Whether the label that ends here is a verdict, and not the start of a word or a sentence."""
        return _STANDS.match(text, end) is not None

    def is_a_word(self, text: str, start: int, end: int) -> bool:
        """As the A of "A good case" and the I of "I think" are."""
        return text[start:end] in ("A", "a", "I") and _AS_A_WORD.match(text, end) is not None

    def check_start(self, text: str, start: int) -> None:
        if self._offered.search(text, max(0, start - 120), start):
            raise Invalid(CONFLICT)

    def check_end(self, text: str, end: int, label: str | None) -> None:
        other = self._alternative.match(text, end)
        if text.startswith("?", end) or (other and self.named(other[1]) != label):
            raise Invalid(CONFLICT)

    def leading(self, answer: str) -> str | None:
        """The label that begins the reply, unless what follows puts it in doubt."""
        text = plain(answer).strip()
        if (match := self._leading.match(text)) is None or (label := self.named(match[1])) is None:
            return None
        end = match.end()
        self.check_end(text, end, label)
        if _SUBJECT.match(text, end) or (len(label) == 1 and _CRITICISED.match(text, end)):
            return None
        if _TAKEN_BACK.search(text, end) or self._favours_other_position(text, end, label):
            raise Invalid(CONFLICT)
        alone, heading = _ALONE.match(text, end) is not None, text.startswith(":", end)
        for mention in self._mentions.finditer(text, end):
            if self.named(mention[0]) != label and _contradicts(text, mention, alone=alone, heading=heading):
                raise Invalid(CONFLICT)
        return label

    def _favours_other_position(self, text: str, end: int, label: str) -> bool:
        if len(label) > 1 or (position := self.labels.index(label)) > 1:
            return False
        return any(_PRAISED.match(text, other.end()) for other in _BY_POSITION[position].finditer(text, end))


def _contradicts(text: str, mention: re.Match[str], *, alone: bool, heading: bool) -> bool:
    """Another label may be spoken of in a reason, but not chosen. Where the first is not alone, only to fault it."""
    start, end = mention.span()
    before = text[max(0, start - 60) : start]
    if _SET_BELOW.search(before):
        return True
    if _SET_AGAINST.search(before) and (not heading or before.endswith("better than ")):
        return False
    if _CLAUSE_ENDS.match(text, end):
        return True
    word = mention[0]
    article = word in ("A", "a", "I") and _AS_A_WORD.match(text, end)
    if article and not before.rstrip()[-1:].isalnum() and not _CONCLUDES.search(before):
        return False
    if word == "a" or (len(word) > 1 and word.isalpha()):  # an everyday word, as in "there is no error"
        return bool(_CONCLUDES.search(before) and _STANDS.match(text, end))
    if heading or _PRAISED.match(text, end):
        return True
    return not _FAULTED.match(text, end) and (not alone or _CONCLUDES.search(before) is not None)


@lru_cache(maxsize=256)
def labels_of(labels: tuple[str, ...]) -> Labels:
    return Labels(labels)
