"""`per = "item"`: a seat's orders and passes on one item become one score."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from msgspec import structs

from earmark.analysis.figures.columns import Scores
from earmark.analysis.figures.exact import mean
from earmark.analysis.figures.numbers import label_values
from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.state.scores import CompactScore, ScoreContext
from earmark.ledger.design import TIE, Figure, exact

ALL_PASSES = 0
"""The pass of a merged score."""

_BALLOT = ("stage", "condition", "instrument", "item", "unit", "measure", "seat")
_MERGED_FIELDS = ("order", "slot", "pass")


def per_item(score_set: ScoreSet, scores: Scores, *, numeric: bool = False) -> Scores:
    """Numbers are averaged, and categories vote. With `numeric`, drawn labels give the mean of their values."""
    own, firsts = scores.combined(*_BALLOT)
    pattern, examples = scores.patterns(own, "value", "context")
    merged = [((one.value, one.context),) for one in (_merged(score_set, own, numeric) for own in examples)]
    return Scores.of_answers((item, None, merged[at]) for item, at in zip(firsts.items(), pattern.data, strict=True))


def _merged(score_set: ScoreSet, scores: list[CompactScore], numeric: bool) -> CompactScore:
    given = [score for score in scores if score.value is not None]
    # A pass that was dropped at the cap is no longer part of the design.
    missing = [score for score in scores if score.value is None and score.context.state != "dropped"]
    if not given:
        return _as_merged((missing or scores)[0], None, None)
    values = [score.value for score in given if score.value is not None]
    if not any(isinstance(value, str) for value in values):
        return _as_merged(given[0], mean(list(map(exact, values))), None)
    votes = Counter(values)
    most, second = [*sorted(votes.values(), reverse=True), 0][:2]
    if missing and most - second <= len(missing):  # the missing votes could have changed the verdict
        return _as_merged(missing[0], None, None)
    leaders = [value for value, count in votes.items() if count == most]
    if len(leaders) == 1:
        strengths = [one.context.strength for one in given if one.value == leaders[0]]
        return _as_merged(given[0], leaders[0], min((one for one in strengths if one is not None), default=None))
    instrument = score_set.design.instruments.get(given[0].context.instrument)
    if numeric and instrument is not None and set(leaders) <= set(worth := label_values(instrument)):
        return _as_merged(given[0], mean([worth[str(leader)] for leader in leaders]), None)
    return _as_merged(given[0], TIE, None)


def _as_merged(score: CompactScore, value: object, strength: int | None) -> CompactScore:
    return structs.replace(score, value=value, attempt=None, context=_context(score.context, strength))


@lru_cache(maxsize=4096)
def _context(context: ScoreContext, strength: int | None) -> ScoreContext:
    return structs.replace(context, pass_=ALL_PASSES, order="", slot=None, revision=None, strength=strength)


def per_item_problems(figure: Figure, *, needs_each_score: bool) -> Iterator[str]:
    if figure.per != "item":
        return
    if figure.sources:
        yield '`per = "item"` merges scores, and `of` reads rows; put it in the figure that reads the scores'
    if needs_each_score:
        yield f'`per = "item"` merges orders and passes, which {figure.statistic} compares; leave it out'
    for field in (*figure.by, *figure.between, *figure.match, figure.raters):
        if field in _MERGED_FIELDS:
            yield f'`per = "item"` merges orders and passes, so the figure cannot tell one {field} from another'
