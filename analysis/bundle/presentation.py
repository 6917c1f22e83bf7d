"""What can be checked of the files that are written for people, whose wording and style change with each release."""

import html
import re
from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path
from typing import get_args

from earmark.analysis.bundle.values import same_value
from earmark.analysis.verdicts.evaluate import Outcome

_OUTCOME = f"(?P<verdict>{'|'.join(get_args(Outcome))})"
_RULINGS = {
    "report/report.html": re.compile(
        rf'<p class="verdict (?P<style>\w+)">{_OUTCOME}</p>\s*<div>\s*<p><b>(?P<name>[^<]{{1,999}})</b>'
    ),
    "report/report.md": re.compile(rf"^\*\*(?P<name>.{{1,999}}?): {_OUTCOME}\.\*\*", re.MULTILINE),
}
PAGES = tuple(_RULINGS)

_DECIMAL = re.compile(rb"(?<=[:,\[ ])(-?\d{1,30}\.\d{1,30}(?:e-?\d{1,3})?)(?=[,\]}\n])")
_MONEY_PLACES = 9


def first_wrong_verdict(name: str, page: Path, verdicts: Mapping[str, str]) -> str | None:
    """Of those that a page of another release shows in a way that this one recognises."""
    unseen = dict(verdicts)
    for found in _RULINGS[name].finditer(page.read_text(encoding="utf-8", errors="replace")):
        rule = html.unescape(found["name"]).replace("\\", "")
        # Only the first, since the protocol is shown further down and may hold anything.
        shown = {found["verdict"], found.groupdict().get("style", found["verdict"])}
        if rule in unseen and shown != {unseen.pop(rule)}:
            return f"in the verdict of {rule}"
    return None


def same_but_for_last_digits(published: Path, fresh: Path) -> bool:
    """Of two JSON files. Another processor or NumPy may round a statistic differently."""
    parts = zip_longest(_DECIMAL.split(published.read_bytes()), _DECIMAL.split(fresh.read_bytes()), fillvalue=b"")
    return all(theirs == ours or (place % 2 and _close(theirs, ours)) for place, (theirs, ours) in enumerate(parts))


def _close(theirs: bytes, ours: bytes) -> bool:
    places = max(len(number.partition(b".")[2]) for number in (theirs, ours))
    return bool(theirs and ours) and places > _MONEY_PLACES and same_value(float(theirs), float(ours))
