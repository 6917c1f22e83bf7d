"""Limits on the size of an instrument's `pattern`."""

import re
from math import prod

MAX_PATTERN_CHARACTERS = 10_000
MAX_WRITTEN_OUT = 250_000

_VERBOSE = re.compile(r"\(\?[\w-]*x")
_REPEAT = re.compile(r"\+|\{([\d\s]+)(#?)")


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
