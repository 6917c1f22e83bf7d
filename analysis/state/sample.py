"""The items that a stage with `sample` draws. They follow from the log, so the draw is no event."""

from collections.abc import Iterable, Mapping
from hashlib import sha256
from heapq import nsmallest

from earmark.ledger.design import Stage
from earmark.ledger.format.cells import ItemFacts
from earmark.ledger.rules.experiment import Experiment


def freeze_digest(experiment: Experiment) -> str:
    """It covers random salts that are made at the freeze, so nobody knows it beforehand."""
    return experiment.history[0].hash.hex()


def draw(digest: str, items: Iterable[str], size: int) -> list[str]:
    """Nothing that an amendment could rename goes into the hash, and a larger sample extends a smaller one."""
    return nsmallest(size, items, key=lambda item: sha256(f"{digest}|sample|{item}".encode()).digest())


def population(items: Mapping[str, ItemFacts], stage: Stage) -> list[str]:
    return [item for item, facts in items.items() if stage.name in facts.sampling_stages]


def drawn_items(experiment: Experiment, items: Mapping[str, ItemFacts], stage: Stage) -> list[str]:
    return draw(freeze_digest(experiment), population(items, stage), stage.sample or 0)
