"""Every phase of an attempt with every event: where it leads, or that it breaks the log and changes nothing."""

from copy import copy
from typing import get_args

import pytest

from earmark.ledger.errors import BrokenLog
from earmark.ledger.format import events
from earmark.ledger.rules.attempt import LIFECYCLE, Attempt, Phase, Step

EVENTS = {
    "dispatched": events.Dispatched(1),
    "identified": events.Identified(1, "request"),
    "responded": events.Responded(1, "answer", "envelope"),
    "failed": events.Failed(1, "timeout"),
    "doubted": events.Doubted(1),
    "reconciled": events.Reconciled(1, 5, "api"),
    "resolved": events.Resolved(1, 5, "a reason"),
}
HEADING, *ROWS = map(
    str.split,
    """\
    event       reserved   in_flight  responded  failed  in_doubt
    dispatched  in_flight  -          -          -       -
    identified  -          in_flight  -          -       -
    responded   -          responded  -          -       -
    failed      -          failed     -          -       -
    doubted     -          in_doubt   -          -       -
    reconciled  -          -          responded  failed  in_doubt
    resolved    -          -          responded  failed  in_doubt""".splitlines(),
)
TABLE = [(before, event, after) for event, *row in ROWS for before, after in zip(HEADING[1:], row, strict=True)]


def test_the_table_has_every_phase_and_every_event():
    pairs = {(Phase(before), type(EVENTS[event])) for before, event, _ in TABLE}
    assert pairs == {(phase, event) for phase in Phase for event in get_args(Step)} >= LIFECYCLE.keys()


@pytest.mark.parametrize(("before", "event", "after"), TABLE)
def test_an_attempt_moves_only_as_the_table_says(before, event, after):
    attempt = Attempt(1, cell=None, at="", terms=None, max_tokens=1, worst_case=9, phase=Phase(before))
    if after == "-":
        untouched = copy(attempt)
        with pytest.raises(BrokenLog, match=f"is {before} and cannot be {event}"):
            attempt.advance(EVENTS[event], seq=1)
        assert attempt == untouched
    else:
        attempt.advance(EVENTS[event], seq=1)
        assert attempt.phase is Phase(after)
