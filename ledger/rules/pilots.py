"""A pilot is an experiment of its own, whose spend counts against the limits of its study and of the other pilots.

A chain must replay alone, so each holds the others' amounts: at its freeze, and again whenever they have changed.
"""

from collections import Counter
from collections.abc import Mapping

from earmark.ledger.errors import BrokenLog
from earmark.ledger.rules.state import ExperimentState

MARK = ".pilot-"
_LONGEST_STEM = 88  # of a name's 100 characters


def pilot_name(study: str, number: int | str) -> str:
    return f"{study[:_LONGEST_STEM]}{MARK}{number}"


def count_pilots(state: ExperimentState, name: str, spent: Mapping[str, Mapping[str, int]]) -> None:
    """`spent` is by pilot and seat, and replaces what was known of those pilots."""
    if name in spent:
        raise BrokenLog("an experiment is not its own pilot")
    state.pilot_spend |= {pilot: dict(by_seat) for pilot, by_seat in spent.items()}
    totals: Counter[str] = Counter()
    for by_seat in state.pilot_spend.values():
        totals.update(by_seat)
    state.spend.pilots, state.spend.pilots_by_seat = totals.total(), dict(totals)
