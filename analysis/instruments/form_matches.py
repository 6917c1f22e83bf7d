"""Finding a `form` in a reply. Spacing, emphasis and letter case are free, and every occurrence must agree."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import permutations
from typing import Any

from msgspec import structs

from earmark.analysis.instruments.kind import Kind
from earmark.analysis.instruments.labels import CONFLICT, Labels, labels_of, plain
from earmark.analysis.instruments.numbers import NUMBER, NUMBER_WORDS, OUT_OF, check_end, check_start, exact_number
from earmark.analysis.instruments.parsing import Invalid
from earmark.analysis.instruments.reasoning import split_reasoning
from earmark.ledger.design.forms import form_problems, split_form

NOT_IN_FORM = "the reply does not hold the form"

_GAP = r"\s{0,40}+"
_PIECE = re.compile(r"\w+|\S")
_BRACKETS = "[]()"
_CODE = re.compile(r"```.*?```|= ?\[\[", re.DOTALL)
_ENCLOSED = re.compile(r'(?<=: )(?:"([\w. ]{1,40})"|\[([\w. ]{1,40})\])')
_DENIED = re.compile(
    r"(?:\b(?:not|never|neither|nor|cannot|whether|if|unless)|n't)(?: (?!so |but |thus |hence )\w+){0,3} [\"']?\Z", re.I
)
_OTHER_NUMBER = rf"[-+<>~]?\d[^\s\])]{{0,12}}(?: (?:to|or|-) \d+)?|(?:{NUMBER_WORDS}|n/a|none|unknown)(?! ?\w)"
_OTHER_LABEL = r"[\w<=>/]{1,20}+(?! ?\w)"

_CHARACTERS_SEARCHED = 2000  # at each end
_MOST_TRIED = 20
_LEAD_IN = r"\b(?:[A-Za-z]{1,20} )?[A-Za-z]{1,20}(?: ?[:=] ?| is )"
_OPENS, _CLOSES = r"(?:\[{1,2}|<\w{1,20}>)", r"(?:\]{1,2}|</\w{1,20}>)"


class Form:
    """Its slots hold one of `labels`, or else numbers."""

    def __init__(self, form: str, slots: tuple[str, ...], labels: Labels | None) -> None:
        pieces = split_form(form, slots)
        self._slots, self._labels = pieces[1::2], labels
        self._texts = texts = [plain(text).strip() for text in pieces[::2]]
        texts[-1] = texts[-1].removesuffix(".")
        self._lines = _separate_lines(form, slots, labels)
        self._words = "".join(texts)
        self.is_bare = len(slots) == 1 and not any(texts)
        value = labels.expression if labels else rf"(?>{NUMBER})(?:{OUT_OF.replace('([', '(?:[', 1)})?"
        self._exact = _compile(texts, value)
        # "Rating: [[{q}]]" is also met by "a rating of [[9]]": the double brackets alone mark a verdict.
        marked = len(slots) == 1 and texts[0].endswith("[[") and texts[1].startswith("]]")
        self._marks = _compile(["[[", "]]"], value) if marked and texts != ["[[", "]]"] else None
        worded = re.search(r"\w", texts[0]) is not None
        self._unbracketed = _compile(texts, value, brackets="?") if worded else None
        other = _OTHER_LABEL if labels else _OTHER_NUMBER
        self._attempted = _compile(texts, f"{value}|{other}") if texts[0] else None

    def read(self, answer: str, tops: Mapping[str, object]) -> dict[str, object]:
        """By slot. `tops` are the highest values of the scales."""
        if self._lines:
            return {slot: value for line in self._lines for slot, value in line.read(answer, tops).items()}
        text = plain(answer)
        if "\\[" in text and "\\" not in self._words:
            text = text.replace("\\[", "[").replace("\\]", "]")
        if not self._texts[-1] and not {'"', "["}.intersection(self._words):
            text = _ENCLOSED.sub(r"\1\2", text)
        matches = list(self._exact.finditer(text))
        found, passing = set[tuple[object, ...]](), set[tuple[object, ...]]()
        for match in matches:
            (found if self._stands(text, match) else passing).add(self._values(text, match, tops))
        if self._marks is not None:
            prose = _CODE.sub(" ", text)
            found.update(self._values(prose, match, tops) for match in self._marks.finditer(prose))
        if found:
            passing.update(self._later(text, matches[-1].end() if matches else 0, tops))
        elif self._unbracketed is not None and (last := _last_line(self._unbracketed, text)):
            found.add(self._values(last.string, last, tops))
            passing.update(self._later(text, 0, tops))
        if not found:
            raise Invalid(NOT_IN_FORM)
        if len(found | passing) > 1:
            raise Invalid(CONFLICT)
        return dict(zip(self._slots, found.pop(), strict=True))

    def _later(self, text: str, start: int, tops: Mapping[str, object]) -> Iterator[tuple[object, ...]]:
        """What comes after the verdict and is nearly in the form may take it back."""
        for expression in filter(None, (self._unbracketed, self._attempted)):
            for match in expression.finditer(text, start):
                yield self._held(match, tops)

    def _stands(self, text: str, match: re.Match[str]) -> bool:
        return self._labels is None or bool(self._texts[-1]) or self._labels.stands(text, match.end())

    def _held(self, match: re.Match[str], tops: Mapping[str, object]) -> tuple[object, ...]:
        if self._labels is not None:
            return (self._labels.named(match[1]),)
        return tuple(exact_number(held, tops[slot]) for slot, held in zip(self._slots, match.groups(), strict=True))

    def _values(self, text: str, match: re.Match[str], tops: Mapping[str, object]) -> tuple[object, ...]:
        start, values = match.start(), self._held(match, tops)
        if _DENIED.search(text, max(0, start - 50), start):
            raise Invalid("the verdict is denied or only supposed")
        if self._labels is not None:
            self._labels.check_end(text, match.end(), str(values[0]))
            if not self._texts[0]:
                self._labels.check_start(text, start)
            return values
        if not self._texts[0]:
            check_start(text, start)
        if not self._texts[-1].strip("]") or self._texts[-1][-1].isdigit():
            check_end(text, match.end(), tops[self._slots[-1]])
        return values


def _separate_lines(form: str, slots: tuple[str, ...], labels: Labels | None) -> list[Form]:
    """Lines that their own words tell apart are found one by one, so that bullets or reasons may stand between."""
    lines = [pieces for line in form.splitlines() if len(pieces := split_form(line, slots)) > 1]
    words = [" ".join(re.findall(r"[^\W_]+", pieces[0].casefold())) for pieces in lines]
    if len(form.splitlines()) < 2 or not all(words) or any(one in other for one, other in permutations(words, 2)):
        return []
    holding = [line for line in form.splitlines() if len(split_form(line, slots)) > 1]
    return [Form(line, tuple(pieces[1::2]), labels) for line, pieces in zip(holding, lines, strict=True)]


def _last_line(expression: re.Pattern[str], text: str) -> re.Match[str] | None:
    line = text.rstrip(". \r\n").rpartition("\n")[2].lstrip("# ")
    closed = line.count("[") == line.count("]") and line.count("(") == line.count(")")
    return expression.fullmatch(line) if closed else None


def _compile(texts: Sequence[str], value: str, brackets: str = "") -> re.Pattern[str]:
    """Every repeat in it is bounded and gives nothing back, so a search is linear in the reply."""
    parts: list[str] = []
    for text in texts:
        parts += (
            re.escape(one) + (f"{brackets}+" if brackets and one in _BRACKETS else "") for one in _PIECE.findall(text)
        )
        parts.append(f"({value})")
    first, last = texts[0][:1], texts[-1][-1:]
    before = "(?<![a-z0-9])" if not first or first.isalnum() or first == "[" else ""
    after = "(?![a-z])" if last.isalpha() else ""
    return re.compile(before + _GAP.join(parts[:-1]) + after, re.IGNORECASE)


@lru_cache(maxsize=256)
def form_of(form: str, slots: tuple[str, ...], labels: Labels | None = None) -> Form:
    return Form(form, slots, labels)


def suggested_form(kind: Kind[Any], answer: str) -> str | None:
    """A `form` that would read this invalid reply. It is only ever advice: no score comes from it."""
    instrument, slots = kind.instrument, kind.instrument.form_slots()
    text = plain(split_reasoning(answer)[1])
    if len(text) > 2 * _CHARACTERS_SEARCHED:
        text = f"{text[:_CHARACTERS_SEARCHED]}\n{text[-_CHARACTERS_SEARCHED:]}"
    labels = getattr(instrument, "answers", None)
    value = labels_of(labels).expression if labels else NUMBER
    if len(slots) == 1:
        marked = re.findall(rf"((?:{_LEAD_IN})?{_OPENS})(?:{value})({_CLOSES})", text)
        led = re.findall(rf"({_LEAD_IN})(?:{value})()(?!\w)", text)
        forms = [f"{before}{{{slots[0]}}}{after}" for before, after in (*marked[::-1], *led[::-1])]
    else:
        forms = [_named_scales(text, slots)]
    for form in forms[:_MOST_TRIED]:
        if form.isprintable() and not any(form_problems(form, slots)):
            with suppress(Invalid):
                replace(kind, instrument=structs.replace(instrument, form=form, pattern=None)).read(text)
                return form
    return None


def _named_scales(text: str, scales: tuple[str, ...]) -> str:
    """From the first scale's name to the last one's number, if little stands between them."""
    for name in scales:
        text = re.sub(rf"(?i)\b({re.escape(name)}\W{{1,4}}){NUMBER}", "\\1\0", text, count=1)
    named = sorted(scales, key=lambda name: text.casefold().find(name.casefold()))
    found = re.search(r"\w+\W{1,4}\0(?:[^\0]{1,60}\0)*", text)
    pieces = " ".join(found[0].split()).split("\0") if found else []
    return "".join(f"{before}{{{name}}}" for before, name in zip(pieces, named, strict=False))
