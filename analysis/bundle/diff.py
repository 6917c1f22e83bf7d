"""How two experiments differ: in design, prompts, providers, spend and scores."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import UNSET, Struct

from earmark.analysis.bundle.overview import Overview, overview_of
from earmark.analysis.bundle.reader import Bundle
from earmark.analysis.bundle.sources import Source, open_chain
from earmark.analysis.bundle.stated import stated_overview, stated_scores
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.scores import CompactScore, ScoreContext, compact_scores, shown_value
from earmark.analysis.verdicts.stopping.audit import audited
from earmark.ledger.design import Value, exact
from earmark.ledger.design.model import differences
from earmark.ledger.format.cells import read_cells, stored_items
from earmark.ledger.format.chain import Chain
from earmark.ledger.format.events import Ref, Registration
from earmark.ledger.store.reader import LedgerPath, StoredChain

Fingerprint = bytes | None
"""Of a text without its salt, so that equal texts in two experiments compare equal. None if it is withheld."""


class Pair(Struct, frozen=True, gc=False):
    place: str
    a: Any
    b: Any


class Overlap(Struct, frozen=True):
    """What two collections have in common, matched by what each member is for."""

    same: int
    only_a: int
    only_b: int
    unknown: int  # withheld or missing on a side
    changed: list[Pair]


class Comparison(Struct, frozen=True):
    """Every list holds only what differs."""

    a: str
    b: str
    design: list[Pair]
    wording: list[Pair]  # templates and the protocol
    wording_withheld: list[str]  # which of those could not be compared
    items: Overlap
    prompts: Overlap
    providers: list[Pair]  # by seat: the models and providers that answered
    spend: list[Pair]
    cells: list[Pair]
    scores: Overlap
    results: list[Pair]  # by stage, seat and measure: the mean score, or the share of each choice
    taken_as_stated: list[str]  # "a", "b" or both: a bundle whose figures were read from its files, and not replayed


def diff(a: Source, b: Source, *, ledger: LedgerPath = None) -> Comparison:
    """Compare two experiments or bundles, each with its latest design."""
    left, right = _read(a, ledger), _read(b, ledger)
    kinds = sorted(set(left.wording) & set(right.wording))
    return Comparison(
        a=left.design.id,
        b=right.design.id,
        design=[
            Pair(place, *map(msgspec.to_builtins, values))
            for place, values in differences(left.design, right.design).items()
            if place != "id"
        ],
        wording=[pair for kind in kinds for pair in _differing(left.wording[kind], right.wording[kind])],
        wording_withheld=[kind for kind in ("protocol", "templates") if kind not in kinds],
        items=_overlap(left.items, right.items),
        prompts=_overlap(left.prompts, right.prompts),
        providers=_differing(left.overview.providers, right.overview.providers),
        spend=_differing(left.overview.spend, right.overview.spend),
        cells=_differing(left.overview.cells, right.overview.cells),
        scores=_overlap(left.scores, right.scores),
        results=_differing(left.results, right.results),
        taken_as_stated=[name for name, side in (("a", left), ("b", right)) if side.is_stated],
    )


def _read(source: Source, ledger: LedgerPath) -> "_Side":
    with open_chain(source, ledger) as chain:
        if isinstance(chain, Bundle) and (stated := stated_overview(chain)):
            return _Side(chain, chain.skip_to_registration(), stated, stated_scores(chain, stated), is_stated=True)
        replay = Replay.open(chain) if isinstance(chain, StoredChain) else audited(chain)
        return _Side(chain, replay.experiment.registration, overview_of(replay), compact_scores(replay))


class _Side:
    """What is compared of one experiment, so that only one replay is in memory at a time."""

    def __init__(
        self,
        chain: Chain,
        registration: Registration,
        overview: Overview,
        scores: Iterable[CompactScore],
        is_stated: bool = False,
    ) -> None:
        self.design, self.overview, self.is_stated = registration.design, overview, is_stated
        self.wording: dict[str, dict[str, str]] = {}
        if (templates := chain.content(registration.wording)) is not None:
            self.wording["templates"] = msgspec.json.decode(templates.data, type=dict[str, str])
        if (protocol := chain.content(registration.protocol)) is not None:
            self.wording["protocol"] = {"protocol": protocol.text}

        self.items = {facts.id: _item_print(chain, facts.texts) for facts in stored_items(chain, registration)}
        prompts = {(c.stage, c.condition, c.item, c.order): c.prompt for c in read_cells(chain, registration)}
        self.prompts = {_place(*parts): _print(chain, ref) for parts, ref in prompts.items()}

        self.scores: dict[str, Value | None] = {}
        given: defaultdict[str, list[Value]] = defaultdict(list)
        places = cache(_places)
        for score in scores:
            before, after, result = places(score.context)
            self.scores[f"{before}/{score.item}/{after}"] = value = shown_value(score)
            if value is not None:
                given[result].append(value)
            if score.context.strength is not None:
                self.scores[f"{before}/{score.item}/{after}/strength"] = score.context.strength
        self.results = {place: _result(Counter(values)) for place, values in given.items()}


def _place(*parts: str | None) -> str:
    return "/".join(filter(None, parts))


def _places(of: ScoreContext) -> tuple[str, str, str]:
    """The parts of a score's place before and after its item, and the place of the result that it counts towards."""
    after = _place(of.unit, of.seat, f"p{of.pass_}{of.order}", of.measure)
    return _place(of.stage, of.condition), after, _place(of.stage, of.condition, of.seat, of.measure)


def _print(chain: Chain, ref: Ref) -> Fingerprint:
    return None if (content := chain.content(ref)) is None else sha256(content.data).digest()


def _item_print(chain: Chain, ref: Ref) -> Fingerprint:
    """The order of an item's fields is no difference."""
    if (content := chain.content(ref)) is None:
        return None
    fields = msgspec.json.decode(content.data, type=dict[str, msgspec.Raw])
    return sha256(msgspec.json.encode(fields, order="sorted")).digest()


def _result(counts: Counter[Value]) -> str:
    total = counts.total()
    if str not in map(type, counts):
        return f"mean {float(sum(exact(value) * count for value, count in counts.items()) / total):.3f} of {total:,}"
    shares = (f"{value} {counts[value] / total:.1%}" for value in sorted(counts, key=str))
    return f"{', '.join(shares)} of {total:,}"


def _differing(a: Mapping[str, object], b: Mapping[str, object]) -> list[Pair]:
    return [Pair(place, a.get(place), b.get(place)) for place in {**a, **b} if a.get(place) != b.get(place)]


def _overlap(a: Mapping[str, object], b: Mapping[str, object]) -> Overlap:
    same, only_a, unknown, changed = 0, 0, 0, []
    for place, left in a.items():
        if (right := b.get(place, UNSET)) is UNSET:
            only_a += 1
        elif left is None or right is None:
            unknown += 1
        elif left == right:
            same += 1
        else:
            changed.append(Pair(place, _shown(left), _shown(right)))
    return Overlap(same, only_a, len(b) - (len(a) - only_a), unknown, changed)


def _shown(value: object) -> object:
    return value.hex() if isinstance(value, bytes) else value
