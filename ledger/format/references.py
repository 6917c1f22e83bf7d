"""Every content that an event names, and its role, which decides whether it may be published."""

from collections.abc import Iterable, Iterator

from earmark.ledger.design import CRITIC_STAGE
from earmark.ledger.format import events
from earmark.ledger.format.cells import read_cells, stored_items
from earmark.ledger.format.chain import Chain, Entry
from earmark.ledger.format.content import Role

_ROLES: dict[type[events.Event], dict[str, Role]] = {
    events.Responded: {
        "answer": "answers",
        "probabilities": "answers",
        "reasoning": "reasoning",
        "envelope": "private",
    },
    events.Failed: {"envelope": "private", "detail": "private"},
    events.MaterialsChecked: {"output": "private"},
    events.BatchSubmitted: {"account": "private"},
    events.Resolved: {"evidence": "private"},
    events.Imported: {"scores": "facts"},
}

Named = tuple[events.Ref, Role, int | None]
"""The last part is the `seq` to ask the chain with."""


def named_contents(chain: Chain, entry: Entry) -> Iterable[Named]:
    """A registration's are found as they are asked for: its facts come first, and name the rest."""
    event = entry.event
    if (roles := _ROLES.get(type(event))) is not None:
        return [(ref, role, entry.seq) for name, role in roles.items() if (ref := getattr(event, name)) is not None]
    if type(event) is events.Reserved:
        if event.prompt is not None:
            return [(event.prompt.messages, "prompts", entry.seq)]
        return () if event.gateway is None else [(event.gateway.request, "prompts", entry.seq)]
    if type(event) is events.Frozen or type(event) is events.Amended:
        return registration_contents(chain, event.registration)
    return ()


def registration_contents(chain: Chain, registration: events.Registration) -> Iterator[Named]:
    yield registration.source, "private", None
    yield registration.wording, "wording", None
    yield registration.protocol, "protocol", None
    for ref in filter(None, (*registration.items, *registration.cells, registration.earlier_scores)):
        yield ref, "facts", None
    for facts in stored_items(chain, registration):
        yield facts.texts, "materials", None
    for ref, stage in {cell.prompt: cell.stage for cell in read_cells(chain, registration)}.items():
        yield ref, "briefs" if stage == CRITIC_STAGE else "prompts", None
