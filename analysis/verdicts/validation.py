"""Checks at freeze that the registered analysis makes sense: that it names what exists, and can be computed."""

from collections.abc import Collection, Iterator
from functools import cache

from earmark.analysis.figures.numbers import counts_as_numbers
from earmark.analysis.figures.people_checks import question_problems
from earmark.analysis.figures.score_set import SCORE_FIELDS, item_field, matcher, number, wheres
from earmark.analysis.figures.statistic_table import STATISTICS, compares_passes, needs_numbers, row_fields
from earmark.analysis.verdicts.rule_checks import problems, unknown
from earmark.analysis.verdicts.stopping.checks import Use, reads, stopping_problems, uses_of
from earmark.analysis.verdicts.stopping.order import Unscored
from earmark.ledger.design import TIE, Bar, Design, Figure, Where, as_label
from earmark.ledger.design.base import listed_values
from earmark.ledger.design.validation import Problems, refuse_first
from earmark.ledger.format.cells import ItemFacts

_NO_MEAN_OF_ARMS = 'it reads choices, which are not numbers; give `chooses = "ARM"`, or narrow it with `where`'
_NO_MEAN_OF_LABELS = (
    'it reads labels, which are not numbers; give `chooses = "LABEL"`, narrow it with `where`, '
    "or give the labels values, as in labels = { yes = 1, no = 0 }"
)


def check_registered(design: Design, items: dict[str, ItemFacts], name: str) -> None:
    """Raises Refused."""
    refuse_first(problems(design), name)
    refuse_first(_NameChecks(design, items).problems(), name)
    refuse_first(stopping_problems(Unscored(design, items)), name)


class _NameChecks:
    def __init__(self, design: Design, items: dict[str, ItemFacts]) -> None:
        self.design, self.items = design, items
        self.uses = uses_of(design)
        self.values = cache(self._values)

    def problems(self) -> Problems:
        design = self.design
        if (cluster := design.analysis.cluster) is not None:
            yield from (("analysis.cluster", problem) for problem in self._cluster(cluster))
        for name, where in design.subsets.items():
            yield from ((f"subsets.{name}", problem) for problem in self._where(where))
        for name, figure in design.figures.items():
            yield from ((f"figures.{name}", problem) for problem in self._figure(figure))
        for section, rules in (("predictions", design.predictions), ("criteria", design.criteria)):
            for name, rule in rules.items():
                for claim in rule.walk():
                    found = [*_query(claim.sql, ()), *self._picks(claim.figure, claim.where)]
                    if claim.minus is not None:
                        found += self._picks(claim.minus.figure or claim.figure, claim.minus.where)
                    yield from ((f"{section}.{name}", problem) for problem in found)
        for name, criterion in design.criteria.items():
            if criterion.excludes_from and criterion.each:
                yield from ((f"criteria.{name}", problem) for problem in self._field(criterion.each))

    def _values(self, field: str) -> Collection[str] | None:
        """Those that a field can take. None if any may turn up."""
        design, imports = self.design, any(stage.imported for stage in self.design.stages)
        if field not in SCORE_FIELDS:
            return {as_label(item_field(facts, field)) for facts in self.items.values()}
        units = {unit.id for facts in self.items.values() for own in facts.units.values() for unit in own}
        known: dict[str, Collection[str] | None] = {
            "stage": {stage.name for stage, *_ in self.uses},
            "condition": {condition for _, condition, _, _ in self.uses},
            "instrument": {instrument for _, _, instrument, _ in self.uses},
            "measure": {measure for *_, measure in self.uses},
            "item": self.items,
            "unit": units or (None if imports else ()),
            "seat": None if imports else design.seats,
            "pass": set(map(str, range(1, 1 + max((stage.passes for stage in design.stages), default=1)))),
            "order": ("AB", "BA"),
            "slot": ("A", "B"),
        }
        values = known.get(field)
        return None if values is None else set(map(as_label, values))

    def _field(self, field: str) -> Iterator[str]:
        if field not in SCORE_FIELDS and not set(self.values(field) or ()) - {""}:
            yield f"there is no field {field!r}; if the items have one, list it in the design's `covariates`"

    def _cluster(self, field: str) -> Iterator[str]:
        if field in SCORE_FIELDS:
            yield f"a cluster is named by a field of the items; for one called {field}, write item.{field}"
        yield from self._field(field)
        for item, facts in self.items.items():
            if not as_label(item_field(facts, field)):
                yield f"item {item} has no {field}; every item needs one, even if it is alone in its cluster"

    def _where(self, where: Where) -> Iterator[str]:
        for field, wanted in where.items():
            yield from self._field(field)
            if (known := self.values(field)) is None:
                continue
            for value in listed_values(wanted):
                if value not in known:
                    hint = f"; for the item field write item.{field}" * (
                        field in SCORE_FIELDS and field in self.design.covariates
                    )
                    yield unknown(field, value, set(known) - {""}) + hint
            if isinstance(wanted, Bar) and not any(map(matcher(wanted), known)):
                yield f"no {field} is {wanted.describe()}"
            if wanted == ():
                yield f"the list for {field} is empty"

    def _picks(self, name: str | None, where: Where) -> Iterator[str]:
        """Rows of a figure. Only a query can say what its own rows are called."""
        if name is None or (figure := self.design.figures[name]).query is not None:
            return
        if figure.sources:
            yield from self._picks(figure.sources[0], where)
            return
        if STATISTICS[figure.statistic].by_arm and "arm" in row_fields(figure):
            arms = {
                arm for _, one, name, _ in self.uses for arm in self.design.arms_of(self.design.instruments[name], one)
            }
            yield from (unknown("arm", arm, arms) for arm in listed_values(where.get("arm", ())) if arm not in arms)
            where = {field: wanted for field, wanted in where.items() if field != "arm"}
        yield from self._where(where)
        for field, wanted in where.items():
            for value in listed_values(wanted):
                if any(field in own and not matcher(own[field])(value) for own in wheres(self.design, figure)):
                    yield f"figure {name} leaves out {field} {value}"

    def _figure(self, figure: Figure) -> Iterator[str]:
        if figure.query is not None:
            yield from _query(figure.query, figure.by)
            return
        sides: Where = dict(figure.between)
        for where in (figure.where, figure.without, sides):
            yield from self._picks(figure.sources[0], where) if figure.sources else self._where(where)
        if figure.sources:
            return
        by = [field for field in figure.by if field != "arm" or not STATISTICS[figure.statistic].by_arm]
        for field in (*by, *figure.match, *filter(None, [figure.against])):
            yield from self._field(field)
        if figure.against and all(number(value) is None for value in self.values(figure.against) or ()):
            yield f"{figure.against} is not a number on any item"
        yield from self._fits(figure, uses := [use for use in self.uses if reads(self.design, figure, use)])
        yield from question_problems(self.design, figure, uses)

    def _fits(self, figure: Figure, uses: list[Use]) -> Iterator[str]:
        design, statistic = self.design, STATISTICS[figure.statistic]
        if not uses:
            yield "it selects no scores. To read a gate or a control, name its `stage` in `where`"
        measures = {(name, measure) for _, _, name, measure in uses}
        for name, measure in () if "measure" in (*figure.by, *figure.between) else sorted(measures):
            if (name, scale := design.instruments[name].weighted_measures().get(measure)) in measures:
                yield f"it would count each answer twice, as {scale} and {measure}; put `measure` in `where` or `by`"
        choices = [
            (one, condition)
            for _, condition, name, _ in uses
            if design.choosable(one := design.instruments[name], condition)
        ]
        for one, _ in choices:
            if needs_numbers(figure) and not counts_as_numbers(one):
                yield _NO_MEAN_OF_ARMS if one.order else _NO_MEAN_OF_LABELS
        pairs = {design.arms_of(one, condition) for one, condition in choices if one.order and one.baseline is None}
        if len(pairs) > 1 and needs_numbers(figure) and "condition" not in (*figure.by, *figure.between):
            yield 'a strength is signed for one arm of its pair, and it reads several pairs; add by = ["condition"]'
        if len(choices) < len(uses) and (figure.chooses is not None or statistic.level == "choice"):
            yield "it is about choices, and reads other scores too; narrow it with `where`"
        arms = {arm for one, condition in choices for arm in design.choosable(one, condition)}
        if figure.chooses is not None and figure.chooses not in {*arms, *[TIE] * (figure.per == "item")}:
            yield unknown("arm" if all(one.order for one, _ in choices) else "label", figure.chooses, arms)
        if statistic.level == "choice" and not statistic.needs_gold and not all(one.order for one, _ in choices):
            yield f"{figure.statistic} is about a choice between arms, and it reads labels; narrow it with `where`"
        if statistic.needs_gold:
            for _, _, name, _ in uses:
                if design.instruments[name].gold is None:
                    yield f"{figure.statistic} needs `gold` in instruments.{name}: the item field with the right answer"
            for instrument, _ in choices:
                every_arm = {as_label(arm) for one in design.conditions.values() for arm in one.arms or ()}
                allowed = {*map(as_label, arms), *every_arm, TIE, ""}
                if (
                    wrong := {
                        as_label(instrument.category_of(one)) for one in self.values(f"item.{instrument.gold}") or ()
                    }
                    - allowed
                ):
                    yield f"an item's {instrument.gold} is {min(wrong)!r}, which is none of {', '.join(sorted(arms))}"
        if compares_passes(figure) and all(stage.passes < 2 for stage, *_ in uses):
            yield "it compares passes, and its stages have only one; between stages, use a contrast"
        if figure.raters == "order" and not any(one.order == "both" for one, _ in choices):
            yield 'agreement between orders needs a choice with order = "both"'


def _query(query: str | None, by: tuple[str, ...]) -> Iterator[str]:
    if query is None:
        return
    from earmark.analysis.figures.sql import tables_read
    from earmark.analysis.figures.sql_limits import Unanswered

    try:
        tables_read(query, by)
    except Unanswered as error:
        yield f"the query cannot be run: {error}"
