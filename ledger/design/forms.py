"""Where a verdict stands in a reply: the slots of a `form`, and the limits on the size of a `pattern`.

A form is the reply as the prompt asks for it, with a slot in braces for each verdict.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import prod

MAX_FORM_CHARACTERS = 1_000

_LIKE_A_SLOT = re.compile(r"\{\s*\w[\w -]*\}")

MAX_PATTERN_CHARACTERS = 10_000
MAX_WRITTEN_OUT = 250_000

_VERBOSE = re.compile(r"\(\?[\w-]*x")
_REPEAT = re.compile(r"\+|\{([\d\s]+)(#?)")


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


def check_pattern(pattern: str | None) -> None:
    """Every repeated group is taken to hold all the others, which errs on the safe side and needs no parser."""
    if pattern is None:
        return
    if len(pattern) > MAX_PATTERN_CHARACTERS:
        raise ValueError(f"`pattern` passes the limit of {MAX_PATTERN_CHARACTERS:,} characters")
    verbose = _VERBOSE.search(pattern) is not None
    of_groups, of_characters = [1], [1]
    for repeat in _REPEAT.finditer(pattern, 1):
        least = int("".join((repeat[1] or "1").split()).lstrip("0")[:9] or 0)
        if verbose and repeat[2]:  # a comment may hide further digits
            least = MAX_WRITTEN_OUT
        before = pattern[repeat.start() - 1]
        (of_groups if before == ")" or (verbose and before.isspace()) else of_characters).append(least + 1)
    if len(pattern) * prod(of_groups) * max(of_characters) > MAX_WRITTEN_OUT:
        raise ValueError(
            f"`pattern` may pass the limit of {MAX_WRITTEN_OUT:,} characters once its required repeats are written "
            "out; use * or {0,N} for some of them"
        )
