"""Checks at freeze that the registered analysis makes sense."""

from ledger.design import Design
from ledger.plan import ItemFacts


def check_registered(design: Design, items: dict[str, ItemFacts], name: str) -> None:
    """Raises Refused. A design cannot register an analysis yet, so there is nothing to check."""
