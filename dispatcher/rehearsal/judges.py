"""How the seeded judges score: each item has a hidden quality, and each seat a bias and some noise.

None of it says anything about the items. It only gives a rehearsal's tables the look of real ones.
"""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from functools import lru_cache, partial
from hashlib import blake2b
from math import sqrt
from random import Random
from statistics import NormalDist
from typing import Any

from msgspec.structs import replace

from earmark.analysis.instruments.derived import add_derived
from earmark.analysis.instruments.kind import Kind
from earmark.analysis.instruments.parsing import Score
from earmark.analysis.instruments.reader import ParsedAnswer, Reader
from earmark.analysis.state.gates import outcome, sides
from earmark.dispatcher.rehearsal.task import Task
from earmark.dispatcher.simulator import Question
from earmark.ledger.design import CRITIC_STAGE, TIE, Design, Instrument, Scale, Stage, Value, as_label, exact
from earmark.ledger.design.values import rounded
from earmark.ledger.format.cells import Cell, ItemFacts, seat_of

Place = tuple[str, str | None, str]  # item, unit and measure

_TRIES = 3000
_WEIGHTED_SHIFTS = Fraction(-1, 5), Fraction(1, 5)  # a simulated weighted score is this near the plain one
_FINEST = Fraction(1, 100)

# In standard deviations of the items' quality.
SEAT_BIAS = 0.3
NOISE = 0.3
GOLD_ADVANTAGE = 2.5
TIE_MARGIN = 0.25

MOST_TOKENS_WRITTEN = 500


def step_of(scale: Scale) -> int | Fraction:
    """A simulated judge needs one even where any decimal is allowed."""
    return scale.step or _FINEST


def last_step(scale: Scale) -> int:
    low, high = scale.bounds or (0, 0)
    return (exact(high) - exact(low)) // step_of(scale)


def at_step(scale: Scale, steps: int) -> Value:
    """So many steps above the lower bound, or the nearer end."""
    low, _ = scale.bounds or (0, 0)
    return rounded(exact(low) + step_of(scale) * min(max(steps, 0), last_step(scale)))


def meeting_derived_checks(
    stage: Stage, instrument: Instrument, items: Mapping[str, ItemFacts], start: dict[Place, Value]
) -> dict[Place, Value]:
    """A seeded search from `start`, which meets the other checks. If it finds nothing, a gate is shown to fail."""
    weighted = instrument.weighted_measures()
    if not any(check.measure in (*instrument.formulas(), *weighted) for check in stage.checks):
        return start
    scales, random = instrument.scales_of("", ()), Random(0)
    fixtures = [item for check in stage.checks for item, _ in sides(check)]
    values = {(item, None, name): at_step(scale, 0) for item in fixtures for name, scale in scales.items()} | start

    def missed(tried: Mapping[Place, Value]) -> list[str]:
        def answers(shift: Fraction, item: str) -> list[ParsedAnswer]:
            scores = tuple(Score(name, tried[item, None, name]) for name in scales)
            for measure, name in weighted.items():
                low, high = map(exact, scales[name].bounds or (0, 0))
                scores += (Score(measure, rounded(min(max(exact(tried[item, None, name]) + shift, low), high))),)
            return [add_derived(instrument, ParsedAnswer(scores), items[item].covariates)]

        shifted = [partial(answers, shift) for shift in (_WEIGHTED_SHIFTS if weighted else (Fraction(0),))]
        unmet = (check for check in stage.checks if not all(outcome(check, one) for one in shifted))
        return [item for check in unmet for item, _ in sides(check)]

    wrong = missed(values)
    for _ in range(_TRIES):
        if not wrong:
            break
        item, tried, level = random.choice(wrong), dict(values), random.choice((0, 1, None, None))
        for name, scale in scales.items():
            share = level if level is not None else random.choice((0, 1, random.random(), random.random()))
            tried[item, None, name] = at_step(scale, round(share * last_step(scale)))
        if len(now := missed(tried)) <= len(wrong):
            values, wrong = tried, now
    return values


def passing_answers(stage: Stage, name: str, instrument: Instrument) -> dict[Place, Value]:
    """The checks bound scores and their differences, so raising scores from their lowest finds the least solution."""
    scales = instrument.scales_of(name, ())
    if not (ranges := {measure: scale.bounds for measure, scale in scales.items() if scale.bounds}):
        return {(str(check.item), None, measure): check.chooses or "" for check in stage.checks for measure in scales}
    checks = [
        ([(*side, measure) for side in sides(check)], check.integers(start, step_of(scales[measure])))
        for check in stage.checks
        if (measure := check.measure or "") in ranges
        for start in [0 if check.minus else exact(ranges[measure][0])]
    ]
    values = {place: 0 for places, _ in checks for place in places}  # in steps above the lower bound
    for _ in range(len(values) + 1):
        for (first, *subtracted), (least, most) in checks:
            if least is not None:
                values[first] = max(values[first], least + sum(values[other] for other in subtracted))
            if most is not None and subtracted:
                values[subtracted[0]] = max(values[subtracted[0]], values[first] - most)
    return {place: at_step(scales[place[2]], value) for place, value in values.items()}


@lru_cache(maxsize=50_000)
def _normal(*key: object) -> float:
    """A standard normal draw that depends on the key alone, and so not on the order of calls."""
    digest = blake2b(repr(key).encode(), digest_size=6).digest()
    return NormalDist().inv_cdf((int.from_bytes(digest) + 0.5) / 2**48)


def _on_scale(latent: float, scale: Scale, middle: float, spread: float) -> Value:
    return at_step(scale, round(last_step(scale) * (middle + spread * latent)))


class SeededJudges:
    def __init__(self, reader: Reader, worded: Design, seed: int, written: Mapping[str, int]) -> None:
        """`worded` is the design with its prompts, which the reader's terms leave out.

        `written` is kept up to date with the length of each generated text, by cell.
        """
        self.written = written
        self._reader, self._items, self._design, self._seed = reader, reader.items, worded, seed
        self._template_words = {
            name: set(f"{one.system} {one.prompt}".split()) for name, one in worded.instruments.items()
        }
        self._fixed = {
            (stage.name, name): meeting_derived_checks(
                stage, worded.instruments[name], self._items, passing_answers(stage, name, worded.instruments[name])
            )
            for stage in worded.stages
            for name in worded.instruments_of(stage).values()
        }

    def task(self, cell: Cell, question: Question, tries: int) -> Task:
        if cell.stage == CRITIC_STAGE:
            return Task(cell, question, tries)
        kind, instrument = self._reader.kind(cell), self._design.instruments[cell.instrument]
        facts = self._items[cell.item]
        task = partial(Task, cell, question, tries, instrument, facts.covariates, seed=self._seed)
        if instrument.generates:
            # Each writer has a length of its own, well within its limit.
            share = 0.1 + 0.3 * NormalDist().cdf(self._draw("words", cell.seat))
            words = max(1, round(share * min(self._design.seats[cell.seat].max_tokens, MOST_TOKENS_WRITTEN)))
            return task(words=words)
        scales = self._design.scales_of(cell.instrument, cell.condition)
        if kind.shown:
            drawn = [Score(cell.instrument, self._choice(cell, instrument, kind.shown))]
            if instrument.verdicts:
                drawn = [replace(drawn[0], strength=round(1.5 * abs(self._draw("strength", cell.id))))]
        elif labels := self._design.choosable(instrument, cell.condition):
            drawn = [Score(measure, self._label(cell, instrument, labels)) for measure in scales]
        else:
            drawn = list(self._codes(cell, kind, scales) if kind.units else self._ratings(cell, scales, question.text))
        if self._design.stage(cell.stage).checks:
            # A control's judge finds what was planted and nothing else.
            drawn = [Score(s.measure, ends[0], s.unit) if (ends := scales[s.measure].bounds) else s for s in drawn]
        fixed = self._fixed[cell.stage, cell.instrument]
        lengths = {name: size for name, (size, _) in facts.lengths.items()}
        lengths |= {seat_of(source): self.written[source] for source in cell.sources if source in self.written}
        scores = (replace(s, value=fixed.get((cell.item, s.unit, s.measure), s.value)) for s in drawn)
        return task(kind.shown, kind.units, tuple(scores), lengths)

    def _draw(self, *key: object) -> float:
        return _normal(self._seed, *key)

    def _error(self, cell: Cell, *key: object) -> float:
        return SEAT_BIAS * self._draw("seat", cell.seat) + NOISE * self._draw(self._design.id, cell.id, *key)

    def _ratings(self, cell: Cell, scales: dict[str, Scale], prompt: str) -> Iterator[Score]:
        """Quality is a sum over the text's words, so that a paraphrase scores close to its original."""
        words = sorted(set(prompt.split()) - self._template_words[cell.instrument]) or [cell.item]
        quality = sum(self._draw(word) for word in words) / sqrt(len(words))
        for name, scale in scales.items():
            latent = quality + 0.4 * self._draw("scale", name) + self._error(cell, name)
            yield Score(name, _on_scale(latent, scale, 0.58, 0.17))

    def _choice(self, cell: Cell, instrument: Instrument, shown: tuple[str, ...]) -> str:
        gold = as_label(self._items[cell.item].covariates.get(instrument.gold or ""))
        first, second = (
            self._draw(cell.instrument, cell.item, arm)
            + (GOLD_ADVANTAGE * (as_label(arm) == gold) if instrument.gold else 0.5 * self._draw(cell.instrument, arm))
            for arm in shown
        )
        lead = first - second + 2 * self._error(cell)  # a seat's bias is for one slot
        can_tie = len(self._design.choosable(instrument, cell.condition)) > len(shown)
        return TIE if can_tie and abs(lead) < TIE_MARGIN else shown[lead < 0]

    def _label(self, cell: Cell, instrument: Instrument, labels: list[str]) -> str:
        gold = instrument.category_of(self._items[cell.item].covariates.get(instrument.gold or ""))

        def appeal(label: str) -> float:
            own = self._draw(cell.instrument, cell.item, label) + 2 * self._error(cell, label)
            return own + GOLD_ADVANTAGE * (label == gold)

        return max(labels, key=appeal)

    def _codes(self, cell: Cell, kind: Kind[Any], scales: dict[str, Scale]) -> Iterator[Score]:
        for unit, name in kind.expected():
            latent = self._draw(cell.item, unit, name) + self._error(cell, unit, name) / 2
            yield Score(name, _on_scale(latent, scales[name], 0.35, 0.28) if kind.can_support(unit) else 0, unit)
