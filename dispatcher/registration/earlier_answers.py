"""Finding the requests of a plan that this ledger has already bought under another id."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from hashlib import sha256

from earmark.analysis.state.damage import UNREADABLE
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.summary import Summary
from earmark.dispatcher.registration.draft import Draft
from earmark.ledger.format.cells import Cell, required
from earmark.ledger.format.events import Ref
from earmark.ledger.rules.experiment import Experiment
from earmark.ledger.store.reader import Log

_Request = tuple[tuple[object, ...], bytes]
"""A seat's model and sampling parameters, and the hash of the messages."""


def earlier_answers(log: Log, draft: Draft, unsent: Sequence[Cell], summaries: Iterable[Summary]) -> dict[str, int]:
    """By experiment, how many of the unsent cells it has a reply for."""
    design = draft.registration.design
    samplings = {seat.sampling for seat in design.seats.values()}
    wanted = cache(lambda: _requests(draft, unsent))
    found = {}
    others = (one for one in summaries if one.pilot_of != design.id)  # a pilot's answers are meant to be bought again
    for name in (one.id for one in others if unsent and one.attempts and one.counts and one.id != design.id):
        with suppress(*UNREADABLE):
            experiment = Replay.open(log.chain(name)).experiment
            seats = (seat for earlier in experiment.registrations for seat in earlier.design.seats.values())
            if any(seat.sampling in samplings for seat in seats):  # spares most experiments a scan
                found[name] = (wanted() & _answered(experiment)).total()
    return {name: count for name, count in found.items() if count}


def _requests(draft: Draft, cells: Sequence[Cell]) -> Counter[_Request]:
    design = draft.registration.design
    hashed = _hasher(draft.contents.read)
    return Counter((design.seats[cell.seat].sampling, hashed(cell.prompt)) for cell in cells if not cell.sources)


def _answered(experiment: Experiment) -> Counter[_Request]:
    hashed = _hasher(lambda ref: required(experiment.chain, ref).data)
    return Counter(
        (experiment.registration_of(attempt).design.seats[attempt.cell.seat].sampling, hashed(attempt.cell.prompt))
        for attempt in experiment.attempts.records()
        if attempt.answer and not attempt.cell.sources
    )


def _hasher(read: Callable[[Ref], bytes]) -> Callable[[Ref], bytes]:
    """Refs are salted, so equal prompts of two experiments have different ones."""
    return cache(lambda ref: sha256(read(ref)).digest())
