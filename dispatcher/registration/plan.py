"""What a design would cost and send, worked out for free and without writing anything."""

import os
from collections import Counter
from contextlib import aclosing, nullcontext, suppress

import anyio
from msgspec import Struct, structs

from earmark.analysis.notebook import html_lines, html_table
from earmark.analysis.state.damage import every_summary
from earmark.analysis.state.pilots import EarlierPilot
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.shared_limits import SharedSpend
from earmark.analysis.state.summary import Summary, read_budgets
from earmark.dispatcher.clock import Clock
from earmark.dispatcher.providers import adapter_for
from earmark.dispatcher.providers.batches import has_batches
from earmark.dispatcher.providers.rejections import refuse_known_rejections
from earmark.dispatcher.registration.blinding import Message
from earmark.dispatcher.registration.draft import Draft, worst_cases
from earmark.dispatcher.registration.earlier_answers import earlier_answers
from earmark.dispatcher.registration.prepare import LOOKUP_SECONDS, SKIP_VARIABLE, departures, look_up_prices, prepare
from earmark.dispatcher.registration.receipt import ReceiptFile
from earmark.dispatcher.registration.sizing import Sizing, pilots_and_sizing, spend_of_pilots
from earmark.ledger.design import Design, Price
from earmark.ledger.design.load import GivenDesign, path_of, read_design
from earmark.ledger.errors import Refused
from earmark.ledger.format.cells import Cell
from earmark.ledger.format.chain import timestamp
from earmark.ledger.format.events import PriceSnapshot
from earmark.ledger.money import money, to_dollars
from earmark.ledger.rules.spend import Limit, OwnLimits
from earmark.ledger.store.reader import LedgerPath, Log, ledger_path


def catalogue_prices(design: Design) -> dict[str, Price]:
    """By seat. A written price needs no catalogue, so a seat that is not listed in time is simply left out."""
    written = [name for name, seat in design.seats.items() if seat.price is not None]
    if not written or os.environ.get(SKIP_VARIABLE):
        return {}
    from anyio.from_thread import start_blocking_portal

    from earmark.dispatcher.http.transport import Transport

    found: dict[str, Price] = {}

    async def look_up(name: str, transport: Transport) -> None:
        seat = design.seats[name]
        adapter = adapter_for(seat.provider, design.providers[seat.provider])
        with suppress(Refused), anyio.move_on_after(LOOKUP_SECONDS):
            found[name] = (await adapter.price(name, seat, transport.send)).price

    async def look_up_all() -> None:
        async with aclosing(Transport()) as transport, anyio.create_task_group() as group:
            for name in written:
                group.start_soon(look_up, name, transport)

    with start_blocking_portal() as portal:
        portal.call(look_up_all)
    return found


class SeatPlan(Struct, frozen=True):
    model: str
    cells: int
    worst_case: str
    price: Price | None
    price_source: str
    earlier_price: Price | None  # in this ledger's last snapshot of the model, where it has drifted since
    catalogue_price: Price | None  # for a price written in the design, where the catalogue could be read

    @property
    def is_underpriced(self) -> bool:
        listed, written = self.catalogue_price, self.price
        sides = ("input", "output", "request")
        return bool(listed and written and any(getattr(listed, side) > getattr(written, side) for side in sides))


class Destination(Struct, frozen=True):
    kind: str
    host: str
    key_variable: str | None
    key_is_set: bool


class Headroom(Struct, frozen=True):
    limit: str
    amount: str
    committed: str
    remaining: str
    covers_worst_case: bool


class BatchSaving(Struct, frozen=True):
    """Worst cases of one seat's cells that are still to send."""

    used: bool  # otherwise it is what `batch = true` would save
    ordinary: str
    in_batches: str
    saving: str


class Plan(Struct, frozen=True):
    id: str
    cells: int
    to_send: int
    stages: dict[str, int]
    seats: dict[str, SeatPlan]
    worst_case: str  # of the cells still to send
    expected: str | None  # at this ledger's past ratio of actual to worst case
    expected_at_size_bound: bool  # it takes writers' texts at `max_bytes`, so shorter ones cost less
    batch_savings: dict[str, BatchSaving]  # for each seat whose provider has batches
    headroom: list[Headroom]
    providers: dict[str, Destination]
    prompts: dict[str, list[Message]]  # the first of each stage and condition
    frozen: bool
    departures: list[str]  # from the frozen design
    answered_before: dict[str, int]  # by other experiment: how many of the cells to send it has a reply for
    elsewhere: str | None  # why the design's receipt bars this ledger
    pilots: list[EarlierPilot]
    sizing: Sizing | None  # of its predictions, where there is a pilot or another experiment to go by

    def describe_expected(self) -> str:
        assert self.expected is not None
        said = f"{money(self.expected)}, at this ledger's past ratio of actual to worst case"
        if self.expected_at_size_bound:
            return f"up to {said}, if every writer's text fills `max_bytes`. Shorter texts cost less"
        return said

    def _repr_html_(self) -> str:
        seats = [
            {"seat": name, "model": seat.model, "cells": seat.cells, "worst case": money(seat.worst_case)}
            for name, seat in self.seats.items()
        ]
        limits = [
            {"limit": one.limit, "amount": money(one.amount), "headroom": money(one.remaining)}
            | {"covers the worst case": "yes" if one.covers_worst_case else "no: the run may stop early"}
            for one in self.headroom
        ]
        prompts = [
            {"stage": name, "role": one.role, "text": one.content}
            for name, all_ in self.prompts.items()
            for one in all_
        ]
        notes = [
            *(f"Earlier pilot {one.describe()}" for one in self.pilots),
            self.expected and f"Expected: {self.describe_expected()}.",
            f"It differs from the frozen design in {', '.join(self.departures)}." if self.departures else None,
            self.elsewhere and f"A run here would be refused: {self.elsewhere}",
            *(
                f"Bought before: {name} holds answers to {count:,} of these requests."
                for name, count in self.answered_before.items()
            ),
            *(
                f"{name}'s price is too low to bound its calls: raise it, or remove it to use the catalogue's."
                for name, seat in self.seats.items()
                if seat.is_underpriced
            ),
            *(
                f"{to.key_variable} is not set."
                for to in self.providers.values()
                if to.key_variable and not to.key_is_set
            ),
        ]
        heading = f"{self.id}: {self.to_send:,} of {self.cells:,} cells to send, for at most {money(self.worst_case)}"
        sizes = self.sizing._repr_html_() if self.sizing else ""
        return (
            html_lines(notes, heading)
            + html_table(seats)
            + html_table(limits)
            + sizes
            + html_table(prompts, "First prompts")
        )


def make_plan(
    given: GivenDesign, ledger: LedgerPath, items: object = None, size_from: str | None = None, gap: float | None = None
) -> Plan:
    submission = read_design(given, items)
    design, path = submission.design, ledger_path(ledger)
    with Log(path) if path.exists() and path.stat().st_size else nullcontext() as log:
        summaries = every_summary(log) if log else []
        shared = SharedSpend(read_budgets(log) if log else {}, summaries)
        shared.require(design.budget.join)
        experiment = Replay.open(log.chain(design.id)).experiment if log and log.has(design.id) else None
        snapshots = _current_prices(design)
        draft = prepare(submission, snapshots, log, experiment, samples=True)
        differs = departures(draft.source, experiment) if experiment else []
        unsent = [cell for cell in draft.cells if experiment is None or experiment.wants_attempt(cell.id)]
        answered_before = earlier_answers(log, draft, unsent, summaries) if log else {}
        elsewhere = ReceiptFile(path_of(given), design.id).objection(log, path)
        spend = experiment.spend if experiment else spend_of_pilots(design.id, summaries)
        listed, sizing = pilots_and_sizing(log, draft, spend, size_from, gap)

    priced = draft.registration.design
    worst = worst_cases(priced, unsent)
    limits = OwnLimits(priced).on(design.seats, spend)
    limits += shared.limits(design.budget.join, timestamp(Clock().now())[:10])
    return Plan(
        id=design.id,
        cells=len(draft.cells),
        to_send=len(unsent),
        stages=dict(Counter(cell.stage for cell in draft.cells)),
        seats=_seats(draft, worst, snapshots, summaries, catalogue_prices(design)),
        worst_case=to_dollars(worst.total()),
        expected=_expected(priced, unsent, worst.total(), summaries),
        expected_at_size_bound=any(cell.sources for cell in unsent),
        batch_savings=_batch_savings(design, priced, unsent),
        headroom=[
            _headroom(limit, worst[limit.name] if limit.kind == "seat_cap" else worst.total()) for limit in limits
        ],
        providers={name: _destination(design, name) for name in design.providers},
        prompts=draft.samples,
        frozen=experiment is not None,
        departures=differs,
        answered_before=answered_before,
        elsewhere=elsewhere,
        pilots=listed,
        sizing=sizing,
    )


def _current_prices(design: Design) -> dict[str, PriceSnapshot]:
    for name, seat in design.seats.items():
        refuse_known_rejections(name, seat, adapter_for(seat.provider, design.providers[seat.provider]).host)
    if all(seat.price is not None for seat in design.seats.values()):
        return {}
    from anyio.from_thread import start_blocking_portal

    from earmark.dispatcher.http.transport import Transport

    async def look_up() -> dict[str, PriceSnapshot]:
        async with aclosing(Transport()) as transport:
            return await look_up_prices(design, transport.send, os.environ)

    with start_blocking_portal() as portal:
        return portal.call(look_up)


def _seats(
    draft: Draft,
    worst: Counter[str],
    snapshots: dict[str, PriceSnapshot],
    summaries: list[Summary],
    listed: dict[str, Price],
) -> dict[str, SeatPlan]:
    noted = sorted((pair for summary in summaries for pair in summary.snapshots.values()), key=lambda pair: pair[0])
    last = {(snapshot.provider, snapshot.model): snapshot.price for _, snapshot in noted}
    cells = Counter(cell.seat for cell in draft.cells)
    plans, framing = {}, draft.registration.design.budget.framing
    for name, seat in draft.registration.design.seats.items():
        snapshot = snapshots.get(name)
        earlier = last.get((snapshot.provider, snapshot.model)) if snapshot else None
        source = snapshot.source if snapshot else "the design"
        tokens = max((cell.prompt_bytes for cell in draft.cells if cell.seat == name), default=0) + framing
        drift = None if _reached(earlier, tokens) == _reached(seat.price, tokens) else earlier
        plans[name] = SeatPlan(
            seat.model,
            cells[name],
            to_dollars(worst[name]),
            seat.price,
            source,
            drift,
            _reached(listed.get(name), tokens),
        )
    return plans


def _reached(price: Price | None, prompt_tokens: int) -> Price | None:
    """The three bounds that a design would have to write for prompts up to this long."""
    if price is None:
        return None
    tiers = [rates for rates in price.rates if rates.above < prompt_tokens]
    inputs = [
        max(rates.input, rates.cache_write or rates.input) if price.caches_unasked else rates.input for rates in tiers
    ]
    outputs = [rates.output for rates in tiers]
    return Price(input=max([price.input, *inputs]), output=max([price.output, *outputs]), request=price.request)


def _batch_savings(design: Design, priced: Design, cells: list[Cell]) -> dict[str, BatchSaving]:
    able = [
        name
        for name, seat in design.seats.items()
        if seat.batch or has_batches(adapter_for(seat.provider, design.providers[seat.provider]))
    ]
    if not able:
        return {}
    dear, cheap = worst_cases(priced, cells, ()), worst_cases(priced, cells, able)
    return {
        name: BatchSaving(
            design.seats[name].batch, *map(to_dollars, (dear[name], cheap[name], dear[name] - cheap[name]))
        )
        for name in able
        if dear[name] > cheap[name]
    }


def _expected(design: Design, unsent: list[Cell], worst_case: int, summaries: list[Summary]) -> str | None:
    if design.failures.ask_again:  # the past ratio is that of one call, and few cells need a second
        once = structs.replace(design, failures=structs.replace(design.failures, ask_again=0))
        worst_case = worst_cases(once, unsent).total()
    past_worst_case = sum(summary.priced_worst_case for summary in summaries)
    actual = sum(summary.by_basis["billed"] + summary.by_basis["estimated"] for summary in summaries)
    return to_dollars(-(-worst_case * actual // past_worst_case)) if past_worst_case else None


def _headroom(limit: Limit, worst_case: int) -> Headroom:
    remaining = limit.amount - limit.committed
    amounts = to_dollars(limit.amount), to_dollars(limit.committed), to_dollars(remaining)
    return Headroom(limit.title, *amounts, worst_case <= remaining)


def _destination(design: Design, name: str) -> Destination:
    adapter = adapter_for(name, design.providers[name])
    key_is_set = bool(os.environ.get(adapter.key_variable or ""))
    return Destination(design.providers[name].kind, adapter.host, adapter.key_variable, key_is_set)
