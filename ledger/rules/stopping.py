"""What the log allows of a stage that stops once it is settled. Whether a stop was due depends on the answers."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from msgspec.structs import replace

from earmark.ledger.design import Design, Stage
from earmark.ledger.errors import BrokenLog
from earmark.ledger.format import events
from earmark.ledger.format.cells import Cell, ItemFacts, read_cells, stored_items
from earmark.ledger.format.chain import Chain
from earmark.ledger.rules.state import ExperimentState


def stopping_stages(design: Design) -> list[Stage]:
    return [stage for stage in design.stages if stage.stop_when_settled]


def decide(state: ExperimentState, design: Design, event: events.Settled | events.StoppingWaived) -> None:
    names = {stage.name for stage in stopping_stages(design)}
    if state.stopping_waived or not names:
        raise BrokenLog("no stage may stop early")
    if isinstance(event, events.StoppingWaived):
        state.stopping_waived, state.settled = True, {}
    elif event.stage not in names or event.stage in state.settled:
        raise BrokenLog(f"stage {event.stage} has stopped already, or registers no stop")
    else:
        state.settled[event.stage] = event.clusters


def check_amendment(chain: Chain, before: events.Registration, after: events.Registration) -> None:
    cells, items = partial(read_cells, chain, after), partial(stored_items, chain, after)
    if problem := next(changed_terms(chain, before, after, cells, items), None):
        raise BrokenLog(f"it changes {problem[1]}, on which the stop of stage {problem[0]} rests")


def changed_terms(
    chain: Chain,
    before: events.Registration,
    after: events.Registration,
    cells: Callable[[], Iterable[Cell]],
    items: Callable[[], Iterable[ItemFacts]],
) -> Iterator[tuple[str, str]]:
    """Each stage that would still stop, with what it rests on that differs. `cells` and `items` are those of `after`.

    The order is public from the freeze on. Whoever could change these terms could try them until the first items suit.
    """
    earlier = {stage.name: stage for stage in stopping_stages(before.design)}
    for stage in stopping_stages(after.design):
        name = stage.name
        if name not in earlier:
            yield name, "`stop_when_settled`"
            continue
        old, new = _terms(before, earlier[name]), _terms(after, stage)
        yield from ((name, place) for place in old | new if old.get(place) != new.get(place))
        if (before.cells, before.items) == (after.cells, after.items):
            continue
        own = [cell for cell in read_cells(chain, before) if cell.stage == name]
        if own != [cell for cell in cells() if cell.stage == name]:
            yield name, "its cells"
        asked = {cell.item for cell in own}
        facts = {one.id: one for one in items() if one.id in asked}
        if any(one.id in asked and not _keeps(one, facts.get(one.id)) for one in stored_items(chain, before)):
            yield name, "its items"


def _keeps(old: ItemFacts, new: ItemFacts | None) -> bool:
    return new is not None and new.texts == old.texts and new.covariates | old.covariates == new.covariates


def _terms(registration: events.Registration, stage: Stage) -> dict[str, object]:
    design = registration.design
    terms: dict[str, object] = {
        "the order's salt": registration.order_salt,
        "`stop_when_settled`": stage.stop_when_settled,
        "`parser`": registration.parser,
        "`analysis.confidence`": design.analysis.confidence,
        "`analysis.cluster`": design.analysis.cluster,
    }
    for condition, name in design.instruments_of(stage).items():
        terms[f"instrument {name}"] = design.instruments.get(name)
        terms[f"condition {condition}"] = design.every_condition.get(condition)
    for name in stage.stop_when_settled:
        if (claim := design.predictions.get(name)) is not None:
            terms[f"prediction {name}"] = replace(claim, text="", beside=())
            if (figure := design.figures.get(claim.figure or "")) is not None:
                terms[f"figure {claim.figure}"] = replace(figure, title="", note="")
                terms[f"subset {figure.subset}"] = design.subsets.get(figure.subset or "")
    return terms
