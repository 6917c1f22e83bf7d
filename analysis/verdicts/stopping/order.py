"""The order of a stage that may stop: item by item, or cluster by cluster, by a hash that holds the freeze's salt."""

from collections.abc import Callable, Hashable, Iterable
from hashlib import sha256
from itertools import groupby
from operator import attrgetter

import msgspec

from earmark.analysis.figures.exact import grouped
from earmark.analysis.figures.score_set import ScoreSet
from earmark.ledger.design import Design
from earmark.ledger.format.cells import Cell, ItemFacts
from earmark.ledger.rules.stopping import stopping_stages


class Unscored(ScoreSet):
    """What a score set knows from a design and its items, before there is an experiment."""

    def __init__(self, design: Design, items: dict[str, ItemFacts]) -> None:
        self.design, self.items, self.known_bounds = design, items, {}


def salted(cells: Iterable[Cell], cluster_of: Callable[[str], Hashable], salt: str) -> dict[Hashable, list[Cell]]:
    """The cells of one stage, by cluster and in order."""
    clusters = grouped(cells, lambda cell: cluster_of(cell.item))

    def digest(cluster: Hashable) -> bytes:
        return sha256(msgspec.json.encode([salt, clusters[cluster][0].stage, cluster])).digest()

    return {cluster: clusters[cluster] for cluster in sorted(clusters, key=digest)}


def in_salted_order(design: Design, items: dict[str, ItemFacts], cells: list[Cell], salt: str) -> list[Cell]:
    """Other stages keep their order, and so do the cells of one cluster."""
    names, cluster_of = {stage.name for stage in stopping_stages(design)}, Unscored(design, items).cluster_of
    ordered: list[Cell] = []
    for stage, own in groupby(cells, attrgetter("stage")):
        for part in salted(own, cluster_of, salt).values() if stage in names else [list(own)]:
            ordered += part
    return ordered
