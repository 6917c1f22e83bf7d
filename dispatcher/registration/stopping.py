"""At a freeze or an amendment: the salted order of the stages that may stop, and the terms that must not change."""

import secrets

from earmark.ledger.design import Design
from earmark.ledger.errors import Refused
from earmark.ledger.format.cells import Cell, ItemFacts
from earmark.ledger.format.events import Registration
from earmark.ledger.rules.experiment import Experiment
from earmark.ledger.rules.stopping import changed_terms, stopping_stages


def new_salt() -> str:
    return secrets.token_hex(16)


def order_salt(design: Design, earlier: Experiment | None) -> str:
    """Drawn here, so that an author who knows some scores cannot choose ids that put them first."""
    if earlier is not None:
        return earlier.registration.order_salt
    return new_salt() if stopping_stages(design) else ""


def stopping_order(design: Design, items: dict[str, ItemFacts], cells: list[Cell], salt: str) -> list[Cell]:
    if not stopping_stages(design):
        return cells
    from earmark.analysis.verdicts.stopping.order import in_salted_order  # slow to import

    return in_salted_order(design, items, cells, salt)


def require_same_terms(
    name: str, earlier: Experiment, after: Registration, cells: list[Cell], items: dict[str, ItemFacts]
) -> None:
    for stage, what in changed_terms(earlier.chain, earlier.registration, after, lambda: cells, items.values):
        raise Refused(
            f"{name}: stage {stage} may stop early only on the terms that were frozen, and this changes {what}. "
            "Take `stop_when_settled` out of the stage, which then buys all its cells, "
            "or freeze the design under a new id"
        )
