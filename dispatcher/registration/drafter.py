"""A design's cells, stage by stage, with their rendered prompts and the facts of their items."""

from collections.abc import Container, Iterator
from functools import cached_property
from itertools import product
from typing import Any

import msgspec

from earmark.analysis.instruments.table import schema_bytes
from earmark.dispatcher.registration.blinding import BannedStrings, Message
from earmark.dispatcher.registration.cells import in_dispatch_order, orders
from earmark.dispatcher.registration.contents import ContentBuilder
from earmark.dispatcher.registration.generation import Writers
from earmark.dispatcher.registration.items import (
    check_stage,
    eligible_seats,
    read_units,
    scored_id,
    shared_item,
    stage_items,
)
from earmark.dispatcher.registration.prompts import Prompter, critic_messages, prompt_bytes
from earmark.ledger.design import CRITIC_STAGE, Design, Stage
from earmark.ledger.design.load import Item, Submission
from earmark.ledger.errors import Refused
from earmark.ledger.format.cells import Cell, ItemFacts, encode_exactly
from earmark.ledger.format.content import Role
from earmark.ledger.format.events import Ref
from earmark.ledger.format.outline import FINGERPRINT
from earmark.ledger.rules.experiment import Experiment
from earmark.ledger.rules.source import read_source

MAX_CELLS = 2_000_000
_FACTS_SHARED = 20_000


class Drafter:
    def __init__(self, submission: Submission, builder: ContentBuilder, only: Container[str] | None) -> None:
        self._only = only
        self.submission = submission
        self.design = submission.design
        self.builder = builder
        self.items: dict[str, ItemFacts] = {}
        self.samples: dict[str, list[Message]] = {}
        self._banned = BannedStrings(self.design.blinding.banned)
        self._fact_fields = self.design.fact_fields()
        self._cell_count = 0
        self._makes_ids = any(stage.once_per for stage in self.design.stages)  # or else one id is always one item
        self.first_release: set[str] = set()
        self._alike: dict[str, dict[str, Any]] = {}
        self._sizes: dict[int, int] = {}  # so that equal sizes are one object

    @cached_property
    def _writers(self) -> Writers:
        return Writers(self.submission)

    def cells(self) -> list[Cell]:
        """Of every stage, in dispatch order."""
        stages = [(stage, self._stage_cells(stage)) for stage in self.design.stages]
        self.builder.forget()  # first, since sorting takes as much memory again
        return [cell for stage, own in stages for cell in in_dispatch_order(self.design, stage, own)]

    def _stage_cells(self, stage: Stage) -> list[Cell]:
        design, place = self.design, f"{self.submission.name}: stage {stage.name}"
        prompters = [Prompter(design, stage, *pair) for pair in design.instruments_of(stage).items()]
        whole = self._only is None or stage.kind != "judging"

        def groups() -> Iterator[list[Item]]:
            every = stage_items(self.submission, stage)
            return every if whole else (one for one in every if scored_id(one, stage) in (self._only or ()))

        seats, count = design.seats_of(stage), sum(1 for _ in groups())
        both = sum(2 if p.instrument.order == "both" else 1 for p in prompters)
        self._cell_count += count * len(seats) * stage.passes * both
        if self._cell_count > MAX_CELLS:
            pairs = sum(len(prompter.instrument.arms or ()) > 2 for prompter in prompters)
            raise Refused(
                f"{place}: the design passes the limit of {MAX_CELLS:,} cells; split it into experiments"
                + f", or ask fewer than {pairs:,} pairs of each item, as a `baseline` does" * bool(pairs)
            )
        if whole and (stage.sample or 0) > count:
            raise Refused(f"{place}: `sample` is {stage.sample:,}, and the stage has only {count:,} items")
        for prompter in prompters if stage.sample or not stage.imported else ():
            prompter.first_release = self.first_release
            try:
                prompter.check()
            except ValueError as error:
                raise Refused(f"{self.submission.name}: instruments.{prompter.name}: {error}") from None

        shown_fields = set().union(*(prompter.shown_fields for prompter in prompters))
        cells: list[Cell] = []
        for branches in groups():
            item = shared_item(branches, stage, shown_fields) if stage.once_per else branches[0]
            try:
                self._note_facts(item, prompters, stage)
                for prompter in prompters:
                    if stage.sample:
                        self._check_sheet(prompter, item)
                    eligible = seats if prompter.instrument.generates else eligible_seats(design, seats, branches)
                    eligible = self._writers.judges(eligible, prompter, item["id"])
                    cells += self._item_cells(prompter, item, branches, eligible)
            except ValueError as error:
                raise Refused(f"{place}, item {item['id']!r} of {stage.items or design.items}: {error}") from None
            self.builder.seal(when_full=True)
        if whole:
            check_stage(design, stage, cells, self.items, place)
        return cells

    def _check_sheet(self, prompter: Prompter, item: Item) -> None:
        """Any item may be drawn, so raters must be able to see each."""
        generated = dict.fromkeys(self._writers.shown(prompter, item["id"]), "...")
        if (hit := self._banned.found_in(prompter.messages(item | generated, "AB"))) is not None:
            raise ValueError(f"the prompt holds the banned string {hit!r}")

    def _item_cells(self, prompter: Prompter, item: Item, branches: list[Item], seats: list[str]) -> list[Cell]:
        stage, condition, item_id = prompter.stage, prompter.condition, item["id"]
        prompts: dict[str, tuple[Ref, int, tuple[str, ...]]] = {}
        cells = []
        for pass_, seat in product(range(1, stage.passes + 1), seats):
            for order in orders(self.design, stage, prompter.instrument, condition, item_id, seat, pass_):
                if order not in prompts:
                    prompts[order] = self._prompt(prompter, item_id, branches, order)
                cells.append(
                    Cell(stage.name, condition, item_id, seat, pass_, order, 1, prompter.name, *prompts[order])
                )
        return cells

    def _prompt(
        self, prompter: Prompter, item: str, branches: list[Item], order: str
    ) -> tuple[Ref, int, tuple[str, ...]]:
        writers = self._writers.shown(prompter, item, order)
        (messages, bound), *others = (
            self._writers.outline(prompter, item, one, order, writers)
            if writers
            else (prompter.messages(one, order), 0)
            for one in branches
        )
        for other, (own, _) in zip(branches[1:], others, strict=True):
            if own != messages:
                raise ValueError(f"`once_per` joins {branches[0]['id']!r} and {other['id']!r}, whose prompts differ")
        shown = [message for message in messages if message.role != FINGERPRINT]
        if (hit := self._banned.found_in(shown)) is not None:
            raise ValueError(f"the prompt holds the banned string {hit!r}")
        self.samples.setdefault(f"{prompter.stage.name}:{prompter.condition}".rstrip(":"), shown)
        ref, size = self._put_messages("prompts", messages)
        size = (bound or size) + schema_bytes(prompter.instrument)
        return ref, self._sizes.setdefault(size, size), self._writers.sources(item, writers)

    def _put_messages(self, role: Role, messages: list[Message]) -> tuple[Ref, int]:
        return self.builder.put(role, msgspec.json.encode(messages)), prompt_bytes(messages)

    def _note_facts(self, item: Item, prompters: list[Prompter], stage: Stage) -> None:
        if (known := self.items.get(item["id"])) is None or self._makes_ids:
            texts = self.builder.put("materials", encode_exactly(item), once=not self._makes_ids)
        else:
            texts = known.texts
        if known is not None and known.texts != texts:
            raise ValueError("another item has this id")
        lengths, units = (dict(known.lengths), dict(known.units)) if known else ({}, {})
        for prompter in prompters:
            instrument = prompter.instrument
            for field in sorted(prompter.shown_fields.difference(lengths)):
                if isinstance(text := item.get(field), str):
                    lengths[field] = (len(text), len(text.split()))
            if instrument.units is not None and not (stage.imported and instrument.units not in item):
                units[instrument.units] = tuple(read_units(item, instrument.units))
        covariates = {field: item[field] for field in self._fact_fields if field in item}
        sampling = (known.sampling_stages if known else ()) + (stage.name,) * bool(stage.sample)
        covariates, lengths, units = map(self._shared, (covariates, lengths, units))
        self.items[item["id"]] = ItemFacts(item["id"], texts, covariates, lengths, units, sampling)

    def _shared(self, facts: dict[str, Any]) -> dict[str, Any]:
        """Many items have equal facts, and an empty table alone is as large as a short text."""
        if len(self._alike) > _FACTS_SHARED:
            self._alike.clear()
        return self._alike.setdefault(repr(facts), facts)

    def critic_cell(self, design: Design, seat: str, earlier: Experiment | None) -> Cell:
        """A critique already bought stands, so that answering its findings does not buy another."""
        if earlier is not None and earlier.design.critic.seat == seat:
            cell_id, cell = next(iter(earlier.cells.items()))
            if cell_id in earlier.latest and read_source(earlier).design.critic.prompt == design.critic.prompt:
                return cell
        brief = self._put_messages("briefs", critic_messages(design, self.samples))
        return Cell(CRITIC_STAGE, "", "design", seat, 1, "", 1, "", *brief)
