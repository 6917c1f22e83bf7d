"""People's ratings, set beside the judges' scores of the same things."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial

from msgspec import structs

from earmark.analysis.figures.columns import Scores
from earmark.analysis.figures.exact import grouped, mean
from earmark.analysis.figures.people_checks import people_stage, same_question
from earmark.analysis.figures.score_set import Exclusions, ScoreSet, narrowed, wheres
from earmark.analysis.figures.summaries import Rated, rated_in
from earmark.analysis.figures.table import Number
from earmark.analysis.state.sample import drawn_items, population
from earmark.analysis.state.scores import CompactScore, fields
from earmark.ledger.design import TIE, Figure, Where, exact
from earmark.ledger.rules.generation import skip_cause

_NOT_IMPORTED = "no score was imported"
_SHOWN = ("stage", "condition", "item")


def consensus(scores: Sequence[CompactScore]) -> Number | str | None:
    """The mean of numbers, or the commonest category. A draw is a tie."""
    if not (given := [score.value for score in scores if score.value is not None]):
        return None
    if not isinstance(given[0], str):
        return mean(list(map(exact, given)))
    (first, most), *others = Counter(given).most_common(2)
    return TIE if others and others[0][1] == most else str(first)


class People:
    def __init__(self, score_set: ScoreSet, figure: Figure, exclusions: Exclusions) -> None:
        stage = people_stage(score_set.design, figure)
        assert stage is not None
        self.stage, self._score_set, self._figure, self._exclusions = stage, score_set, figure, exclusions
        own = score_set.rows.only(lambda score: score.context.stage == stage.name, "stage").valid()
        left_out: Where = {field: wanted for field, wanted in figure.without.items() if field == "seat"}
        self._ratings = grouped(score_set.without(own, exclusions, left_out), rated_in)
        self._items = {rated[0] for rated in self._ratings}
        self._question = cache(partial(same_question, score_set.design, stage))
        self._population = set(population(score_set.items, stage)) if stage.sample else None
        self.drawn = set(drawn_items(score_set.replay.experiment, score_set.items, stage)) if stage.sample else None

    def judges_scores(self) -> Scores:
        """Those that the figure selects, of all that people could have been asked to rate."""
        score_set, items = self._score_set, self._population
        not_judges = {self.stage.name, *(stage.name for stage in score_set.design.stages if stage.sample)}
        scores = score_set.select(self._figure, self._exclusions)
        scores = scores.only(lambda one: one.context.stage not in not_judges, "stage")
        if blanks := self._never_imported(scores):
            scores = Scores.of([*scores, *blanks])
        unshown, place = self._unshown(), fields(*_SHOWN)
        return scores.only(lambda one: (items is None or one.item in items) and place(one) not in unshown, *_SHOWN)

    def _unshown(self) -> set[tuple[str, str, str]]:
        """Where a generated text is lost or banned, there is nothing for anyone to rate."""
        replay = self._score_set.replay
        experiment = replay.experiment
        if not any(map(experiment.design.generates, experiment.design.stages)):
            return set()
        return {
            (row.cell.stage, row.cell.condition, row.cell.item)
            for row in experiment.cells.rows()
            if row.cell.sources
            if replay.lost_source(row.cell) or (row.skipped and skip_cause(experiment, row) in ("banned", "template"))
        }

    def _never_imported(self, scores: Scores) -> Scores:
        """Missing scores for the items that an imported judge's table leaves out, which still belong to the mean."""
        score_set, figure = self._score_set, self._figure
        imported = scores.only(lambda one: one.context.imported is not None and one.context.unit is None, "context")
        blanks: list[CompactScore] = []
        for own in imported.by("stage", "condition", "measure", "seat").values():
            context = structs.replace(own[0].context, state="pending", reason=_NOT_IMPORTED)
            lacking = sorted((self._population or set()).difference(own.items()))
            where: Where = dict(score_set.design.stage(context.stage).where)
            blanks += narrowed([CompactScore(item, None, None, context) for item in lacking], score_set.getter, where)
        wanted = score_set.narrowed(Scores.of(blanks), *wheres(score_set.design, figure))
        return score_set.without(wanted, self._exclusions, figure.without)

    def rated_too(self, scores: Scores) -> dict[Rated, list[CompactScore]]:
        """The judges' scores of the items that people rated."""
        return grouped(scores.only(lambda score: score.item in self._items, "item"), rated_in)

    def beside(self, judged: dict[Rated, list[CompactScore]]) -> Iterator[CompactScore]:
        """People's ratings of these things, each as if it answered the judge's own question."""
        for (item, unit, measure, condition), (like, *_) in judged.items():
            if (asked := self._question(condition, like.context.instrument, measure)) is None:
                continue
            for rating in self._ratings.get((item, unit, asked[1], asked[0]), ()):
                own = rating.context
                context = structs.replace(like.context, seat=own.seat, state=own.state, strength=own.strength)
                yield structs.replace(rating, context=context)
