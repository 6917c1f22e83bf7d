"""A `form` that would read an invalid reply. It is only ever advice: no score comes from it."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from msgspec import structs

from earmark.analysis.instruments.kind import Kind
from earmark.analysis.instruments.labels import labels_of, plain
from earmark.analysis.instruments.numbers import NUMBER
from earmark.analysis.instruments.parsing import Invalid
from earmark.analysis.instruments.reasoning import split_reasoning
from earmark.ledger.design.forms import form_problems

_CHARACTERS_SEARCHED = 2000  # at each end
_MOST_TRIED = 20
_LEAD_IN = r"\b(?:[A-Za-z]{1,20} )?[A-Za-z]{1,20}(?: ?[:=] ?| is )"
_OPENS, _CLOSES = r"(?:\[{1,2}|<\w{1,20}>)", r"(?:\]{1,2}|</\w{1,20}>)"


def suggested_form(kind: Kind[Any], answer: str) -> str | None:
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
