"""Drafting a pilot: the same questions as the study's, on a few of its items."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from heapq import nsmallest
from itertools import chain, zip_longest

from msgspec import structs

from earmark.dispatcher.registration.cells import purpose
from earmark.dispatcher.registration.draft import Draft, bearing, make_draft, worst_cases
from earmark.dispatcher.registration.items import scored_id, stage_items
from earmark.dispatcher.registration.prepare import departures, prepare
from earmark.ledger.design import Design
from earmark.ledger.design.load import Submission
from earmark.ledger.design.stages import Critic
from earmark.ledger.errors import Refused
from earmark.ledger.format import events
from earmark.ledger.format.cells import encode_exactly
from earmark.ledger.rules.experiment import Experiment
from earmark.ledger.rules.source import read_source
from earmark.ledger.store.reader import Log

MAX_PILOT_ITEMS = 1000
_READING_ONLY = ("pattern", "form", "strict")


def drawn_items(submission: Submission, size: int) -> tuple[str, ...]:
    """By a hash of their ids, from each stage in turn. A larger draw begins with a smaller one."""
    design = submission.design
    by_stage = [
        nsmallest(
            size,
            (scored_id(branches, stage) for branches in stage_items(submission, stage)),
            key=lambda item: sha256(f"{design.id}|pilot|{item}".encode()).digest(),
        )
        for stage in design.stages
        if stage.kind == "judging" and not stage.imported
    ]
    return tuple(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*by_stage)))))[:size]


def pilot_design(design: Design, name: str) -> Design:
    """It answers at once and to the end, and it has no critic and no verdicts."""
    return structs.replace(
        design,
        id=name,
        labels=(*design.labels, "pilot"),
        seats={key: structs.replace(seat, batch=False) for key, seat in design.seats.items()},
        stages=tuple(
            structs.replace(stage, at_cap="keep", stop_when_settled=()) for stage in design.stages if not stage.imported
        ),
        critic=Critic(),
        reuse=None,
        subsets={},
        figures={},
        predictions={},
        criteria={},
    )


class PilotDrafter:
    """Making one drafts the whole study, so a pilot is refused for whatever the freeze would be."""

    def __init__(
        self, submission: Submission, size: int, snapshots: Mapping[str, events.PriceSnapshot], log: Log
    ) -> None:
        self._submission, self._snapshots = submission, snapshots
        self.items = drawn_items(submission, min(size, MAX_PILOT_ITEMS + 1))
        if len(self.items) > MAX_PILOT_ITEMS:
            raise Refused(f"a pilot takes at most {MAX_PILOT_ITEMS:,} items, not {size:,}")
        if not self.items:
            raise Refused(f"{submission.name}: no stage sends an item to a seat, so there is nothing to pilot")
        whole = prepare(submission, snapshots, log)
        design, cells = whole.registration.design, defaultdict[str, Counter[str]](Counter)
        for cell in whole.cells:
            cells[cell.stage][cell.seat] += 1
        judging = {stage.name for stage in design.stages if stage.kind == "judging"}
        self._mark = events.Pilot(
            of=design.id,
            items=self.items,
            study_items=len({cell.item for cell in whole.cells if cell.stage in judging}),
            study_cells={stage: dict(by_seat) for stage, by_seat in cells.items()},
            study_worst_case=worst_cases(design, whole.cells).total(),
        )
        self._new = self._draft(design.id, self.items, None)

    def asks_as(self, earlier: Experiment) -> bool:
        """Whether that pilot has the same templates and requests. Of edited items, only those are bought again."""
        before, now = read_source(earlier), self._new.source
        return (
            _questions(before.design) == _questions(now.design)
            and earlier.registration.requests == self._new.registration.requests
            and _addresses(before.design) == _addresses(now.design)
        )

    def draft(self, name: str, earlier: Experiment | None = None) -> Draft:
        """A pilot that is carried on keeps the items that it had."""
        had = pilot.items if earlier and (pilot := earlier.registration.pilot) else ()
        return self._draft(name, tuple(dict.fromkeys((*had, *self.items))), earlier)

    def _draft(self, name: str, items: tuple[str, ...], earlier: Experiment | None) -> Draft:
        submission = structs.replace(self._submission, design=pilot_design(self._submission.design, name))
        draft = make_draft(submission, self._snapshots, earlier, only=frozenset(items))
        mark = structs.replace(self._mark, items=items)
        return replace(draft, registration=structs.replace(draft.registration, pilot=mark))

    @staticmethod
    def keeps_calls(draft: Draft, earlier: Experiment) -> bool:
        """False if an item that it asked about has left the design, or one of its stages."""
        kept = {(purpose(cell), cell.order) for cell in draft.cells}
        return all((purpose(row.cell), row.cell.order) in kept for row in earlier.cells.rows() if row.latest)

    @staticmethod
    def departs(draft: Draft, earlier: Experiment) -> bool:
        return bool(departures(draft.source, earlier)) or draft.registration.pilot != earlier.registration.pilot

    def only(self, draft: Draft) -> list[str]:
        """The cells to send, where fewer items are asked for than that pilot has. Otherwise none: all are."""
        others = set(pilot.items if (pilot := draft.registration.pilot) else ()) - set(self.items)
        return [cell.id for cell in draft.cells if cell.item not in others] if others else []


def _questions(design: Design) -> bytes:
    """What decides its prompts. How a reply is read does not."""
    instruments = {
        name: {key: value for key, value in structs.asdict(one).items() if key not in _READING_ONLY}
        for name, one in design.instruments.items()
    }
    return bearing(structs.replace(design, id="", instruments={})) + encode_exactly(instruments)


def _addresses(design: Design) -> dict[str, tuple[str, str | None]]:
    providers = {name: design.providers[seat.provider] for name, seat in design.seats.items()}
    return {name: (provider.kind, provider.base_url) for name, provider in providers.items()}
