"""A registration that is ready to be recorded. Making one writes nothing, and refuses what cannot be run."""

from collections import Counter
from collections.abc import Collection, Container, Mapping
from dataclasses import dataclass
from operator import attrgetter

import msgspec
from msgspec import structs

from earmark.analysis.instruments.table import reply_schema
from earmark.dispatcher.providers import adapter_for
from earmark.dispatcher.providers.batches import check_batch_seat
from earmark.dispatcher.providers.logprobs import why_no_logprobs
from earmark.dispatcher.registration.blinding import Message
from earmark.dispatcher.registration.cells import with_revisions
from earmark.dispatcher.registration.contents import ContentBuilder
from earmark.dispatcher.registration.drafter import Drafter
from earmark.dispatcher.registration.items import (
    check_facts,
    check_spellings,
    check_stage,
)
from earmark.dispatcher.registration.prompts import first_release_templates
from earmark.dispatcher.registration.stopping import order_salt, require_same_terms, stopping_order
from earmark.ledger.design import Design, Seat, Stage
from earmark.ledger.design.generation import text_bounds
from earmark.ledger.design.load import Submission
from earmark.ledger.design.model import Source
from earmark.ledger.design.written import written
from earmark.ledger.errors import Refused
from earmark.ledger.format import events
from earmark.ledger.format.cells import Cell, ItemFacts, encode_exactly, read_cells, read_items
from earmark.ledger.format.events import PriceSnapshot, Registration
from earmark.ledger.format.version import this_runner
from earmark.ledger.money import to_nanos, usd
from earmark.ledger.rules.experiment import Experiment
from earmark.ledger.rules.source import read_source
from earmark.ledger.rules.stopping import stopping_stages
from earmark.ledger.rules.tariff import Tariff

# Keys that have no bearing on any cell or item. An amendment to a key that is not listed drafts them all again.
_NO_BEARING = {
    Design: "title authors license protocol forecasts limits labels budget concurrency providers failures checks reuse "
    "parser analysis subsets figures predictions criteria",
    Seat: "provider price cap accounting max_tokens length_retry_tokens reasoning_allowance on_failure pin pin_aliases "
    "min_discount batch",
    Stage: "barrier at_cap checks",
}


@dataclass(frozen=True)
class Draft:
    registration: Registration
    source: Source
    contents: ContentBuilder
    cells: list[Cell]
    items: dict[str, ItemFacts]
    samples: dict[str, list[Message]]  # the first prompt of each stage and condition


def worst_cases(design: Design, cells: list[Cell], batched: Collection[str] | None = None) -> Counter[str]:
    """By seat, for one attempt and every further ask of each cell. `batched` replaces the seats that use batches."""
    batched = [name for name, seat in design.seats.items() if seat.batch] if batched is None else batched
    tariffs = {
        name: Tariff.of(design, name).priced("batch" if name in batched else "standard") for name in design.seats
    }
    totals: Counter[str] = Counter()
    firsts = {(cell.seat, cell.instrument): cell for cell in reversed(cells) if cell.seat in batched} if batched else {}
    for (seat, _), cell in firsts.items():  # these go as ordinary calls
        bounds = cell.prompt_bytes, design.seats[seat].max_tokens
        totals[seat] += tariffs[seat].priced("standard").worst_case(*bounds) - tariffs[seat].worst_case(*bounds)
    for (seat, name, size), count in Counter(map(attrgetter("seat", "instrument", "prompt_bytes"), cells)).items():
        limit = design.seats[seat].max_tokens
        totals[seat] += count * tariffs[seat].worst_case(size, limit)
        if asks := design.further_asks(name):
            totals[seat] += count * asks * tariffs[seat].worst_case(size, design.length_retry_tokens(seat) or limit)
    return totals


def request_parameters(design: Design) -> dict[str, dict[str, str]]:
    own = {name: one for name, one in design.instruments.items() if one.structured or one.weighted}
    asked = {"": (None, False)} | {name: (reply_schema(one), one.weighted) for name, one in own.items()}
    requests = {}
    for name, seat in design.seats.items():
        adapter = adapter_for(seat.provider, design.providers[seat.provider])
        adapter.check_seat(name, seat)
        check_batch_seat(design, name, adapter)
        _check_weighted(design, name, adapter.host)
        requests[name] = {key: adapter.parameters(seat, seat.max_tokens, *one).decode() for key, one in asked.items()}
    return requests


def _check_weighted(design: Design, name: str, host: str) -> None:
    seat = design.seats[name]
    for stage in (stage for stage in design.stages if name in design.seats_of(stage)):
        for instrument in (one for one in design.instruments_of(stage).values() if design.instruments[one].weighted):
            if why := why_no_logprobs(design.providers[seat.provider].kind, host, seat):
                raise Refused(
                    f"instruments.{instrument}.weighted needs token probabilities from seat {name}, and {why}. "
                    "Seat another judge, or take `weighted` out and average over several `passes`."
                )


def make_draft(
    submission: Submission,
    snapshots: Mapping[str, PriceSnapshot],
    earlier: Experiment | None = None,
    earlier_scores: bytes | None = None,
    *,
    samples: bool = True,
    only: Container[str] | None = None,
) -> Draft:
    """`snapshots` price the seats that give no price. `earlier` is the experiment being amended.

    Unless `samples` are wanted, an amendment that changes no cell takes them from `earlier` and renders nothing.
    A pilot has `only` these items and the fixtures, of a design whose whole draft has passed the checks on its items.
    """
    design, source = _priced(submission.design, snapshots), submission.source()
    salt = order_salt(design, earlier)
    requests = request_parameters(design)
    kept = earlier.registration if earlier and not samples and _keeps_its_cells(earlier, source) else None
    drafter = Drafter(submission, builder := ContentBuilder(earlier, with_cells=kept is None), only)
    if earlier and kept:
        cells, items = list(read_cells(earlier.chain, kept)), read_items(earlier.chain, kept)
        for stage in (stage for stage in design.stages if stage.checks):
            own = [cell for cell in cells if cell.stage == stage.name]
            check_stage(design, stage, own, items, f"{submission.name}: stage {stage.name}")
    else:
        check_spellings(submission)
        drafter.first_release = first_release_templates(earlier)
        cells, items = drafter.cells(), drafter.items
        if design.critic.seat is not None:
            cells.insert(0, drafter.critic_cell(design, design.critic.seat, earlier))
        if earlier is not None:
            cells = with_revisions(cells, design, earlier)
        if only is None:
            check_facts(design, items, submission.name)
        cells = stopping_order(design, items, cells, salt)
    _require_critic(submission.name, design, cells)
    registered = design.subsets or design.figures or design.predictions or design.criteria
    if registered or design.analysis.cluster or stopping_stages(design):
        from earmark.analysis.verdicts.validation import check_registered

        check_registered(design, items, submission.name)

    registration = Registration(
        design=design.public(),
        wording=builder.put("wording", msgspec.json.encode(design.wording())),
        protocol=builder.put("protocol", design.protocol.encode()),
        source=builder.put("private", msgspec.json.encode(structs.replace(source, design=written(source.design)))),
        items=kept.items if kept else builder.put_facts(list(items.values())),
        cells=kept.cells if kept else builder.put_facts(cells),
        requests=requests,
        runner=this_runner(),
        integer_ids=submission.integer_ids,
        order_salt=salt,
        parser=_parser(submission, earlier),
        earlier_scores=None if earlier_scores is None else builder.put("facts", earlier_scores),
    )
    if earlier is not None:
        require_same_terms(submission.name, earlier, registration, cells, items)
    builder.finish()
    return Draft(registration, source, builder, cells, items, drafter.samples)


def _keeps_its_cells(earlier: Experiment, after: Source) -> bool:
    """A critic that is yet to be asked is shown the whole design, so any change is one to its prompt."""
    before = read_source(earlier)
    if before.design.critic.seat is not None and next(iter(earlier.cells)) not in earlier.latest:
        return False
    return before.items_digest == after.items_digest and bearing(before.design) == bearing(after.design)


def bearing(design: Design) -> bytes:
    """All that its cells and items follow from. As JSON, since the order of seats and scales counts."""

    def of(part: Design | Seat | Stage, *also: str) -> dict[str, object]:
        ignored = (*_NO_BEARING[type(part)].split(), *also)
        return {key: value for key, value in structs.asdict(part).items() if key not in ignored}

    aliases = () if design.blinding.author_field else ("aliases",)
    seats = {name: of(seat, *aliases) for name, seat in design.seats.items()}
    bounds = list(text_bounds(design).items())
    return encode_exactly(of(design) | {"seats": seats, "stages": list(map(of, design.stages)), "bounds": bounds})


def _parser(submission: Submission, earlier: Experiment | None) -> int:
    """An experiment moves to another parser only when its design asks."""
    asked = submission.design.parser
    if asked is not None and asked > events.PARSER:
        raise Refused(
            f"{submission.name}: `parser` is {asked}, and this release knows up to {events.PARSER}; upgrade earmark"
        )
    return asked or (events.PARSER if earlier is None else earlier.registration.parser)


def _priced(design: Design, snapshots: Mapping[str, PriceSnapshot]) -> Design:
    seats = dict(design.seats)
    for name, seat in design.seats.items():
        if seat.price is None:
            aliases = (*seat.pin_aliases, *snapshots[name].pin_aliases)
            models = tuple(dict.fromkeys((*seat.aliases, *snapshots[name].aliases)))
            seats[name] = structs.replace(seat, price=snapshots[name].price, pin_aliases=aliases, aliases=models)
    return structs.replace(design, seats=seats)


def _require_critic(name: str, design: Design, cells: list[Cell]) -> None:
    if design.critic.seat is None and design.critic.required_above is not None:
        worst_case, threshold = worst_cases(design, cells).total(), to_nanos(design.critic.required_above)
        if worst_case > threshold:
            raise Refused(
                f"{name}: the worst case is {usd(worst_case)}, and a critic is required above {usd(threshold)}; "
                "name one in `critic.seat`"
            )
