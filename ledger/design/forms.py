"""A `form`: the reply as the prompt asks for it, with a slot in braces where each verdict stands."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

MAX_FORM_CHARACTERS = 1_000

_LIKE_A_SLOT = re.compile(r"\{\s*\w[\w -]*\}")


def split_form(form: str, slots: Sequence[str]) -> list[str]:
    """Text and slot names by turns, beginning and ending with text. Any other brace is text."""
    return re.split(rf"\{{({'|'.join(map(re.escape, slots))})\}}", form)


def fill_form(form: str, values: Mapping[str, str]) -> str:
    pieces = split_form(form, list(values))
    pieces[1::2] = [values[slot] for slot in pieces[1::2]]
    return "".join(pieces)


def form_problems(form: str, slots: Sequence[str]) -> Iterator[str]:
    if not slots:
        yield "this kind of instrument takes no `form`"
        return
    if len(form) > MAX_FORM_CHARACTERS:
        yield f"`form` passes the limit of {MAX_FORM_CHARACTERS:,} characters; give only the part with the verdict"
        return
    pieces = split_form(form, slots)
    texts, named = pieces[::2], pieces[1::2]
    wanted = ", ".join(f"{{{slot}}}" for slot in slots)
    if unknown := [found for text in texts for found in _LIKE_A_SLOT.findall(text)]:
        yield f"`form` has the slot {unknown[0]}, but this instrument's slots are {wanted}"
    elif sorted(named) != sorted(slots):
        yield f"`form` must hold each of these slots once: {wanted}"
    elif any(not text or text in ".-" or text.isdigit() for text in texts[1:-1]):
        yield "`form` needs a space, a comma or a word between its slots, to tell where one ends"
    elif any(before.endswith("{") and after.startswith("}") for before, after in pairwise(texts)):
        yield f"`form` is not a template: write its slots with single braces, as in {wanted}"
