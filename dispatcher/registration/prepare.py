"""Everything that `plan`, `freeze` and `amend` work out before anything is written."""

import os
from collections.abc import Mapping
from datetime import UTC, datetime

import anyio

from earmark.analysis.state.replay import Replay
from earmark.dispatcher.http.messages import Send
from earmark.dispatcher.providers import adapter_for
from earmark.dispatcher.providers.pricing.bounds import NoPrice
from earmark.dispatcher.providers.rejections import refuse_known_rejections
from earmark.dispatcher.registration.draft import Draft, make_draft
from earmark.dispatcher.registration.reuse import check_reuse, earlier_scores
from earmark.ledger.design import Design
from earmark.ledger.design.check_files import changed_check_files
from earmark.ledger.design.load import IN_MEMORY, UNNAMED, Submission
from earmark.ledger.design.model import Source, differences
from earmark.ledger.design.seats import SAMPLING
from earmark.ledger.errors import Refused
from earmark.ledger.format.cells import required
from earmark.ledger.format.events import PriceSnapshot
from earmark.ledger.rules.experiment import Experiment
from earmark.ledger.rules.source import addressed, read_source
from earmark.ledger.store.reader import Log

TIMES_TOO_LOW = 100


def check_price_unit(design: Design, name: str) -> None:
    """Against the bundled catalogue, so nothing is sent. A price of 0 is meant: it says that the seat is free."""
    seat = design.seats[name]
    adapter = adapter_for(seat.provider, design.providers[seat.provider])
    if seat.price is None or not adapter.base_url.startswith("https:"):
        return
    from earmark.dispatcher.providers.pricing.catalogue import library_bound

    try:
        listed = library_bound(adapter.base_url, adapter.host, seat.model, datetime.now(UTC).date()).price
    except NoPrice:
        return
    for side in ("input", "output"):
        written, usual = getattr(seat.price, side), getattr(listed, side)
        if 0 < written * TIMES_TOO_LOW <= usual:
            raise Refused(
                f"seats.{name}.price.{side}: {written:f} is far below the ${usual:f} a million tokens listed for "
                f"{seat.model}, so the cap would not hold. Write dollars a million tokens, or remove `price` to use "
                "the listed one."
            )


_PLACES_SHOWN = 5
LOOKUP_SECONDS = 5  # for a catalogue that a written price makes optional
SKIP_VARIABLE = "EARMARK_NO_PRICE_CHECK"


async def look_up_prices(
    design: Design, send: Send, environ: Mapping[str, str], known: Replay | None = None
) -> dict[str, PriceSnapshot]:
    """For seats that give no price. A seat that `known` priced keeps that bound while its route is the same."""
    snapshots = {}
    for name, seat in design.seats.items():
        frozen = None if known is None else known.experiment.design.seats.get(name)
        if frozen is None or (frozen.model, frozen.price) != (seat.model, seat.price):  # what is frozen can resume
            check_price_unit(design, name)
        adapter = adapter_for(seat.provider, design.providers[seat.provider])
        if frozen is None or any(getattr(frozen, one) != getattr(seat, one) for one in ("model", *SAMPLING)):
            refuse_known_rejections(name, seat, adapter.host)
            if seat.price is not None and not os.environ.get(SKIP_VARIABLE):
                with anyio.move_on_after(LOOKUP_SECONDS):
                    await adapter.check_in_catalogue(name, seat, send)
        if seat.price is not None or (known is not None and _same_route(design, name, known)):
            continue
        adapter.check_seat(name, seat)
        if environ.get(adapter.key_variable or ""):
            adapter.unlock(environ)
        snapshots[name] = await adapter.price(name, seat, send)
    return snapshots


def _same_route(design: Design, name: str, known: Replay) -> bool:
    def route(one: Design) -> tuple[object, ...]:
        seat = one.seats[name]
        provider = one.providers[seat.provider]
        return provider.kind, provider.base_url, seat.model, seat.pin, seat.min_discount

    old = addressed(known.experiment)
    priced_by_catalogue = (
        name in known.snapshots and name in old.seats and old.seats[name].price == known.snapshots[name].price
    )
    return priced_by_catalogue and route(old) == route(design)


def prepare(
    submission: Submission,
    snapshots: Mapping[str, PriceSnapshot],
    log: Log | None,
    amended: Experiment | None = None,
    *,
    samples: bool = False,
) -> Draft:
    reuse = submission.design.reuse
    if reuse is None:
        return make_draft(submission, snapshots, amended, samples=samples)
    if log is None:
        raise Refused(f"{submission.name}: reuse: this ledger has no experiment {reuse.experiment!r}")
    earlier = Replay.open(log.chain(reuse.experiment))
    scores = None
    if amended is not None and amended.design.reuse == reuse and (copied := amended.registration.earlier_scores):
        scores = required(amended.chain, copied).data  # as they stood at the freeze, whatever has happened there since
    elif reuse.scores:
        scores = earlier_scores(reuse, earlier)
    draft = make_draft(submission, snapshots, amended, scores, samples=samples)
    check_reuse(submission.name, reuse, draft, amended, earlier)
    return draft


def require_stages(design: Design) -> None:
    if not design.stages:
        raise Refused(f"{design.id} has no [[stages]], so there is nothing to run; add one, or use `earmark gateway`")


def departures(given: Source, experiment: Experiment) -> list[str]:
    """The places where a submission differs from the design in force. Comments and layout do not count."""
    frozen = read_source(experiment)
    places = list(differences(frozen.design, given.design))
    if "items" in places and IN_MEMORY in (frozen.design.items, given.design.items):  # only their content counts
        places.remove("items")
    places += ["the items"] * (frozen.items_digest != given.items_digest)
    changed = changed_check_files(frozen.check_files, given.check_files)
    return places + [f"{name} (named by the check {check})" for check, names in changed.items() for name in names]


def require_unchanged(name: str, given: Source, experiment: Experiment) -> None:
    if places := departures(given, experiment):
        more = f" and {len(places) - _PLACES_SHOWN} more" if len(places) > _PLACES_SHOWN else ""
        amend = "earmark.amend(design, reason=TEXT)" if name == UNNAMED else f"earmark amend {name} --reason TEXT"
        raise Refused(
            f"{name} differs from the frozen design of {experiment.id}, in "
            f"{', '.join(places[:_PLACES_SHOWN])}{more}. Undo the edit, record it with "
            f"`{amend}`, or give the design a new id"
        )
