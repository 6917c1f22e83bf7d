"""The scores that figures read, and the fields by which they are picked and grouped."""

import re
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from functools import cache, cached_property, lru_cache, partial
from typing import Any, TypeVar

import numpy as np

from earmark.analysis.figures.columns import Scores
from earmark.analysis.figures.table import Key
from earmark.analysis.state.as_frozen import replay_as_frozen
from earmark.analysis.state.generation import generated_lengths
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.scores import (
    CompactScore,
    ScoreRow,
    answer_scores,
    compacted,
    decode_rows,
    fields,
)
from earmark.analysis.statistics.codes import Codes, encoded
from earmark.ledger.design import Bar, Design, Figure, Instrument, Where, as_label
from earmark.ledger.design.base import listed_values
from earmark.ledger.format.cells import ItemFacts, read_items, required, stored_items
from earmark.ledger.tables.numbers import MAX_EXPONENT

SCORE_FIELDS = (
    *("stage", "condition", "instrument", "item", "unit", "seat", "pass", "order"),
    *("measure", "slot", "model", "provider"),
)
ABOUT_ARMS = ("win_rate", "bradley_terry", "longer_share", "same_slot_share", "same_slot_count")

STATISTICS_VERSION = 2
"""The version of the statistics. Raise it in a release that changes any figure, interval or verdict for some log.

A bundle is checked under the version that it names, so a change to a value, count or verdict keeps the earlier way
for `score_set.statistics` below the new number. A change to an interval alone need not: those are not recomputed.
In version 1, that of 0.1.0, a `share` counted choices in which its arm was not offered, and the result as frozen
could depend on amendments.
"""

Member = TypeVar("Member")
Exclusions = frozenset[tuple[str, frozenset[str]]]
"""Fields, each with the values that are left out."""

_DIGITS = re.compile(r"([0-9]{1,18})")


def number(text: str) -> Fraction | None:
    try:
        value = Decimal(text)
    except InvalidOperation:
        return None
    return Fraction(value) if value.is_finite() and abs(value.adjusted()) <= MAX_EXPONENT else None


def matcher(wanted: object) -> Callable[[str], bool]:
    if isinstance(wanted, Bar):
        return cache(lambda text: (value := number(text)) is not None and wanted.holds(value))
    return frozenset(listed_values(wanted)).__contains__


def narrowed(
    members: list[Member], getter: Callable[[str], Callable[[Member], str]], where: Where, *, keep: bool = True
) -> list[Member]:
    for field, wanted in where.items():
        get, matches = getter(field), matcher(wanted)
        members = [member for member in members if matches(get(member)) == keep]
    return members


def read_from(field: str) -> str:
    """The field of a score that decides this field of a figure."""
    return "pass_" if field == "pass" else field if field in SCORE_FIELDS else "item"


@lru_cache(maxsize=1024)
def natural(text: str) -> tuple[Any, ...]:
    """Sorts item 2 before item 10, and tells 02 from 2."""
    return tuple(int(part) if position % 2 else part for position, part in enumerate(_DIGITS.split(text))), text


def item_field(facts: ItemFacts, field: str) -> object:
    field = field if field in facts.covariates else field.removeprefix("item.")
    text, _, size = field.rpartition(".")
    if field not in facts.covariates and text in facts.lengths and size in ("characters", "words"):
        return facts.lengths[text][size == "words"]
    return facts.covariates.get(field)


def wheres(design: Design, figure: Figure) -> list[Where]:
    """A statistic that only some instruments can give reads those, unless the figure names its own questions."""
    where, subset = figure.where, design.subsets.get(figure.subset or "", {})
    if figure.corrected_by or {*where, *subset} & {"stage", "condition", "instrument", "measure"}:
        return [where, subset]
    able = tuple(name for name, one in design.instruments.items() if _can_give(one, figure.statistic))
    return [{**where, "instrument": able} if 0 < len(able) < len(design.instruments) else where, subset]


def _can_give(instrument: Instrument, statistic: str) -> bool:
    if statistic == "accuracy":
        return instrument.gold is not None
    return statistic not in ABOUT_ARMS or instrument.order is not None


def _choosable(design: Design, name: str, condition: str) -> set[str] | None:
    """The arms on offer. None for a question that only an earlier experiment asked."""
    if name not in design.instruments or (condition and condition not in design.every_condition):
        return None
    return set(map(as_label, design.choosable(design.instruments[name], condition)))


class ScoreSet:
    def __init__(self, replay: Replay, *, as_frozen: bool = False, statistics: int = STATISTICS_VERSION) -> None:
        if as_frozen and statistics >= 2:
            replay = replay_as_frozen(replay)
        experiment = replay.experiment
        registration = experiment.registrations[0 if as_frozen else -1]
        self.replay = replay
        self.registration = registration
        self.design = registration.design
        self.choosable = cache(partial(_choosable, self.design))
        self.as_frozen = as_frozen
        self.statistics = statistics
        self.known_bounds: dict[tuple[str, str], tuple[int | Fraction, int | Fraction] | None] = {}
        self._getters: dict[str, Callable[[CompactScore], str]] = {}

    @cached_property
    def items(self) -> dict[str, ItemFacts]:
        reader = self.replay.reader
        return reader.items if self.registration is reader.registration else read_items(reader.chain, self.registration)

    @cached_property
    def item_ids(self) -> list[str]:
        """In order. Most reports need no other fact, and the rest take three times the memory."""
        return [sys.intern(facts.id) for facts in stored_items(self.replay.experiment.chain, self.registration)]

    @cached_property
    def rows(self) -> Scores:
        return Scores.of_answers(answer_scores(self.replay, frozen_reader=self.as_frozen and self.statistics < 2))

    @cached_property
    def earlier(self) -> Scores:
        return Scores.of(map(compacted, self.earlier_rows()))

    def earlier_rows(self) -> list[ScoreRow]:
        ref = self.registration.earlier_scores
        return [] if ref is None else decode_rows(required(self.replay.experiment.chain, ref).data)

    @cached_property
    def judging(self) -> Scores:
        stages = {stage.name for stage in self.design.stages if stage.kind == "judging"}
        return self.rows.only(lambda score: score.context.stage in stages, "stage")

    @cached_property
    def cluster_of(self) -> Callable[[str], Hashable]:
        """From an item's id to what it is sampled with. An item with no value for the design's `cluster` is alone."""
        if (field := self.design.analysis.cluster) is None:
            return str
        named = {item: as_label(item_field(facts, field)) for item, facts in self.items.items()}
        return lambda item: named.get(item) or (item,)

    def arms(self, score: CompactScore) -> tuple[str, ...]:
        """Of a choice, as the design lists them. Empty for any other score, or a question that it no longer asks."""
        design, of = self.design, score.context
        instrument = design.instruments.get(of.instrument)
        if instrument is None or (of.condition and of.condition not in design.every_condition):
            return ()
        return design.arms_of(instrument, of.condition)

    def lengths(self, score: CompactScore) -> dict[str, tuple[int, int]]:
        """The characters and words of each text that its judge was shown, by field."""
        own = {} if (facts := self.items.get(score.item)) is None else facts.lengths
        return own | generated if (generated := self._generated.get(score.item)) else own

    @cached_property
    def _generated(self) -> dict[str, dict[str, tuple[int, int]]]:
        return generated_lengths(self.replay)

    def getter(self, field: str) -> Callable[[CompactScore], str]:
        if field not in self._getters:
            if field in SCORE_FIELDS:
                own, to_label = fields(read_from(field)), cache(as_label)
                self._getters[field] = lambda score: to_label(own(score))
            else:
                values = {item: as_label(item_field(facts, field)) for item, facts in self.items.items()}
                self._getters[field] = lambda score: values.get(score.item, "")
        return self._getters[field]

    def narrowed(self, scores: Scores, *wheres: Where, keep: bool = True) -> Scores:
        for field, wanted in (one for where in wheres for one in where.items()):
            own, labels = scores.encoded(self.getter(field), read_from(field))
            scores = scores.where(np.fromiter(map(matcher(wanted), labels), bool)[own] == keep)
        return scores

    def select(self, figure: Figure, exclusions: Exclusions) -> Scores:
        filters: list[Where] = [*wheres(self.design, figure), dict(figure.between)]
        scores = self.narrowed(self.rows if any("stage" in where for where in filters) else self.judging, *filters)
        # Ratings added beside a stage's own seats were not registered, so they move no registered result.
        open_to_imports = {stage.name for stage in self.design.stages if stage.imported}
        return self.without(scores, exclusions, figure.without).only(
            lambda score: score.context.imported is None or score.context.stage in open_to_imports, "imported", "stage"
        )

    def without(self, scores: Scores, exclusions: Exclusions, *others: Where) -> Scores:
        excluded: list[Where] = [{field: tuple(values)} for field, values in exclusions]
        return self.narrowed(scores, *others, *excluded, keep=False)

    def keyed(self, scores: Scores, by: Sequence[str]) -> tuple[Codes, list[Key]]:
        """The code of each score's group, and the groups' keys."""
        own, firsts = scores.combined(*map(read_from, by))
        labelled = (firsts.encoded(self.getter(field), read_from(field)) for field in by)
        parts = [map(labels.__getitem__, codes.data) for codes, labels in labelled]
        of_firsts, keys = encoded(zip(*parts, strict=True) if by else [()] * len(firsts))
        return of_firsts[own], keys

    def groups(self, scores: Scores, by: Sequence[str]) -> dict[Key, Scores]:
        own, keys = self.keyed(scores, by)
        return dict(zip(keys, scores.split(own, len(keys)), strict=True))

    def in_order(self, keys: Iterable[Key], by: Sequence[str]) -> list[Key]:
        """Stages, conditions, seats and measures as the design lists them, and the rest by name."""
        design = self.design
        listed: dict[str, Iterable[str]] = {
            "stage": (stage.name for stage in design.stages),
            "condition": design.every_condition,
            "seat": design.seats,
            "arm": (arm for one in design.instruments.values() for arm in one.arms or ()),
            "measure": (m for name in design.instruments for m in measures_of(design, name)),
        }
        ordered = list(keys)
        for position, field in reversed(list(enumerate(by))):
            present = sorted({key[position] for key in ordered}, key=natural)
            rank = {part: place for place, part in enumerate(dict.fromkeys([*listed.get(field, ()), *present]))}
            ordered.sort(key=lambda key: rank[key[position]])
        return ordered


def measures_of(design: Design, name: str) -> dict[str, tuple[float, float] | None]:
    """An instrument's measures, each with the range that the design states. Categories and derived ones have none."""
    scales = design.scales_of(name) if name in design.instruments else {}
    derived = design.instruments[name].formulas() if name in design.instruments else {}
    weighted = design.instruments[name].weighted_measures() if name in design.instruments else {}
    scales |= {measure: scales[scale] for measure, scale in weighted.items()}
    return {measure: scale.bounds for measure, scale in scales.items()} | dict.fromkeys(derived)
