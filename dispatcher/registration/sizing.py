"""How many items and dollars each prediction needs, judged from a pilot or an earlier experiment."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from math import ceil, inf
from typing import TYPE_CHECKING

from msgspec import Struct

from earmark.analysis.notebook import html_lines, html_table
from earmark.analysis.state.damage import UNREADABLE
from earmark.analysis.state.pilot_findings import mean_costs
from earmark.analysis.state.pilots import EarlierPilot, pilots_in
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.summary import Summary
from earmark.analysis.text import counted
from earmark.dispatcher.registration.draft import Draft, worst_cases
from earmark.ledger.errors import Refused
from earmark.ledger.format.cells import Cell
from earmark.ledger.format.events import RunStarted
from earmark.ledger.money import money, to_dollars, to_nanos
from earmark.ledger.rules.pilots import pilot_name
from earmark.ledger.rules.spend import Spend
from earmark.ledger.store.reader import Log

if TYPE_CHECKING:
    from earmark.analysis.verdicts.claim_spreads import ClaimSpread

ROUGH_BELOW = 30  # items
HEADER = ("Prediction", "Row", "Seen", "Bar", "Items", "Could be", "Cost", "Design detects", "Cap detects")


class ClaimSize(Struct, frozen=True):
    prediction: str
    figure: str | None
    row: tuple[str, ...]
    bar: str
    note: str | None = None
    value: float | None = None  # as seen there
    sd: float | None = None
    n: int | None = None  # the items or clusters behind those two
    gap: float | None = None  # from the value to the nearest bound, unless one was asked for
    items: int | None = None  # None where no number is enough
    fewest_items: int | None = None
    most_items: int | None = None  # None where the true value may be on the bar
    cost: str | None = None
    gap_at_design: float | None = None  # the smallest that the design's items detect
    gap_at_cap: float | None = None  # and that all the items which the cap buys would


class Sizing(Struct, frozen=True):
    source: str
    source_items: int
    confidence: float
    power: float
    design_items: int
    cost_per_item: str
    at_worst_case: list[str]  # seats whose cost the source does not show
    cap_items: int | None  # None if they are free
    claims: list[ClaimSize]

    def heading(self) -> str:
        return (
            f"Size, from {counted(self.source_items, 'item')} of {self.source}, for {self.power:.0%} power at "
            f"{self.confidence * 100:g}% confidence"
        )

    def rows(self) -> Iterator[tuple[str, ...]]:
        """Under HEADER."""
        for one in (one for one in self.claims if one.value is not None):
            most = "any" if one.most_items is None else f"{one.most_items:,}"
            yield (
                *(one.prediction, ", ".join(one.row), _number(one.value), one.bar),
                "no gap" if one.items is None else f"{one.items:,}",
                "" if one.fewest_items is None else f"{one.fewest_items:,} to {most}",
                *(money(one.cost) if one.cost else "", _number(one.gap_at_design), _number(one.gap_at_cap)),
            )

    def notes(self) -> Iterator[str]:
        buys = "" if self.cap_items is None else f", and what is left of the cap buys {self.cap_items:,}"
        yield f"An item costs about {money(self.cost_per_item)}. The design has {self.design_items:,}{buys}."
        if self.at_worst_case:
            yield f"It takes the worst case for {', '.join(self.at_worst_case)}, whose cost {self.source} lacks."
        yield from dict.fromkeys(f"{one.prediction}: {one.note}." for one in self.claims if one.note)
        if any(one.value is not None and one.most_items is None for one in self.claims):
            yield '"any": the true value may be on the bar. `--gap G` sizes for the smallest gap that matters to you.'
        if any(one.n and one.n < ROUGH_BELOW for one in self.claims):
            yield f"These are rough: under {ROUGH_BELOW} items can miss rare answers, so the ranges may be too narrow."

    def _repr_html_(self) -> str:
        rows = [dict(zip(HEADER, row, strict=True)) for row in self.rows()]
        return html_table(rows, self.heading()) + html_lines(self.notes())


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.3g}"


def spend_of_pilots(study: str, summaries: Iterable[Summary]) -> Spend:
    """Where a study that is not yet frozen would begin. A damaged pilot counts at the most that it can have spent."""
    by_seat = Counter[str]()
    for one in summaries:
        if one.pilot_of == study:
            by_seat.update(one.by_seat)
        elif one.damage and not one.pilot_of and one.id.startswith(pilot_name(study, "")):
            by_seat[""] += one.committed
    return Spend(pilots=by_seat.total(), pilots_by_seat=dict(by_seat))


def pilots_and_sizing(
    log: Log | None, draft: Draft, spend: Spend, size_from: str | None, gap: float | None
) -> tuple[list[EarlierPilot], Sizing | None]:
    design = draft.registration.design
    replays = list(_readable_pilots(log, design.id)) if log else []
    listed = [
        EarlierPilot(one.id, one.head.hex(), pilot.items, to_dollars(one.spend.committed))
        for one in (replay.experiment for replay in replays)
        if (pilot := one.registration.pilot)
    ]
    if size_from is None:
        source = max((one for one in replays if one.last_valid), key=_last_run, default=None)
    elif log is None:
        raise Refused(f"this ledger has no experiment {size_from!r} to size from")
    else:
        source = Replay.open(log.chain(size_from))
    if gap is not None and not 0 < gap < inf:
        raise Refused(f"the gap must be a number above 0, not {gap}")
    if (size_from or gap) and not design.predictions:
        raise Refused(f"{design.id} has no [predictions], so there is nothing to size")
    if gap and source is None:
        raise Refused("sizing needs scores to go by; `earmark run DESIGN --pilot N` first, or name some with --from ID")
    if source is None or not design.predictions:
        return listed, None
    cap = to_nanos(design.budget.cap if design.budget.stop_at is None else design.budget.stop_at)
    return listed, size_claims(draft, source, cap - spend.pilots, gap)


def _readable_pilots(log: Log, study: str) -> Iterator[Replay]:
    for name in pilots_in(log, study):
        with suppress(*UNREADABLE):
            yield Replay.open(log.chain(name))


def _last_run(replay: Replay) -> int:
    return max(entry.seq for entry in replay.experiment.history if isinstance(entry.event, RunStarted))


def size_claims(draft: Draft, source: Replay, cap_left: int, gap: float | None) -> Sizing:
    from earmark.analysis.statistics.sample_size import POWER  # scipy and numpy are slow to import
    from earmark.analysis.verdicts.claim_spreads import claim_spreads

    design = draft.registration.design
    spreads, source_items = claim_spreads(design, source)
    judging = {stage.name for stage in design.stages if stage.kind == "judging"}
    items = len({cell.item for cell in draft.cells if cell.stage in judging}) or len(draft.items)
    costs, unknown = _costs(draft, source)
    per_item = Fraction(sum(cost for (stage, _), cost in costs.items() if stage in judging), items or 1)
    fixed = sum(cost for (stage, _), cost in costs.items() if stage not in judging)
    cap_items = max(0, (cap_left - fixed) // per_item) if per_item else None

    def size(one: "ClaimSpread") -> ClaimSize:
        named = one.prediction, one.claim.figure, one.row, one.claim.describe()
        if (spread := one.spread) is None:
            return ClaimSize(*named, one.note)
        each = source_items / spread.n  # items for one observation: a row may use only some, or clusters of them
        seen = min(abs(spread.mean - float(bound)) for bound in one.claim.bounds().values())
        distance, margin, (least_sd, most_sd) = gap or seen, 0 if gap else spread.margin, spread.sd_range
        needed, fewest, most = (
            None if count is None else ceil(count * each)
            for count in (
                spread.needed(distance),
                spread.needed(distance + margin, least_sd),
                spread.needed(distance - margin, most_sd),
            )
        )
        against = not gap and seen and not one.claim.holds(Fraction(spread.mean))
        notes = [
            one.note,
            "the value seen misses the bar, so the size is for showing that the claim fails" if against else None,
        ]
        return ClaimSize(
            *named,
            note="; ".join(filter(None, notes)) or None,
            value=spread.mean,
            sd=spread.sd,
            n=spread.n,
            gap=distance,
            items=needed,
            fewest_items=fewest,
            most_items=most,
            cost=None if needed is None else to_dollars(ceil(fixed + needed * per_item)),
            gap_at_design=spread.detectable(items / each),
            gap_at_cap=None if cap_items is None else spread.detectable(cap_items / each),
        )

    return Sizing(
        *(source.experiment.id, source_items, design.analysis.confidence, POWER, items, to_dollars(ceil(per_item))),
        *(unknown, cap_items, list(map(size, spreads))),
    )


def _costs(draft: Draft, source: Replay) -> tuple[dict[tuple[str, str], Fraction], list[str]]:
    """Of all the cells of each stage and seat, and the seats for which that is the worst case."""
    design, theirs, means = draft.registration.design, source.experiment.design.seats, mean_costs(source)
    grouped = defaultdict[tuple[str, str], list[Cell]](list)
    for cell in draft.cells:
        grouped[cell.stage, cell.seat].append(cell)
    costs, unknown = {}, dict[str, None]()
    for (stage, seat), cells in grouped.items():
        if (stage, seat) in means and theirs[seat].model == design.seats[seat].model:
            costs[stage, seat] = means[stage, seat] * len(cells)
        else:
            costs[stage, seat], unknown[seat] = Fraction(worst_cases(design, cells).total()), None
    return costs, list(unknown)
