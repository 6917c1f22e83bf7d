"""What kind of amendment each difference between two designs is."""

from difflib import unified_diff
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any

import msgspec

from ledger.design import Design
from ledger.design.differences import differences
from ledger.events import AmendmentKind, Change

# The first pattern that matches a place decides. Whatever matches none changes only how results are read.
_KINDS: dict[AmendmentKind, str] = {
    "accounting": "seats.*.accounting seats.*.reasoning_allowance budget.headroom budget.framing budget.allowance",
    "budget": "budget.* seats.*.cap seats.*.price seats.*.price.*",
    "prompt": (
        "instruments.*.prompt instruments.*.system instruments.*.structured instruments.*.arms instruments.*.order "
        "instruments.*.span_* instruments.*.units conditions.* blinding.banned items stages.*.items critic.prompt "
        "stages.*.instrument stages.*.scored stages.*.shown stages.*.slot_by"
    ),
    "analysis": "instruments.*.gold stages.*.checks stages.*.at_cap",
    "parser": "parser instruments.*.*",
    "transport": (
        "concurrency providers.* failures.* seats.*.aliases seats.*.pin* seats.*.min_discount seats.*.provider "
        "seats.*.max_tokens seats.*.length_retry_tokens seats.*.on_failure requests "
        "stages.*.order_by stages.*.separator stages.*.seat_by_seat stages.*.barrier"
    ),
    "panel": "seats.* stages stages.* blinding.* critic.*",
}


def kind_of(place: str) -> AmendmentKind:
    if place.startswith("instruments.") and place.count(".") == 1:
        return "prompt"
    matching = (kind for kind, patterns in _KINDS.items() if any(fnmatchcase(place, p) for p in patterns.split()))
    return next(matching, "analysis")


def public_changes(whole: dict[str, tuple[Any, Any]], before_terms: Design, after_terms: Design) -> list[Change]:
    """Values are taken from the terms alone, so that no wording enters the chain."""
    published = differences(before_terms, after_terms)
    changes = [Change(place, kind_of(place), *map(_json, values)) for place, values in published.items()]
    return changes + [Change(place, kind_of(place)) for place in whole if not any(_within(place, p) for p in published)]


def text_differences(before: Design, after: Design) -> dict[str, list[str]]:
    """The lines of wording taken out and put in, by place. They are for the user's eyes, and are never recorded."""
    old, new = ({**one.wording(), "protocol": one.protocol} for one in (before, after))
    return {
        place: [
            line
            for line in islice(unified_diff(was.splitlines(), now.splitlines(), n=0, lineterm=""), 2, None)
            if not line.startswith("@@")
        ]
        for place in old | new
        if (was := old.get(place, "")) != (now := new.get(place, ""))
    }


def _within(place: str, other: str) -> bool:
    return f"{other}.".startswith(f"{place}.")


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
