"""Evaluating a design's criteria in order, and then its predictions under their consequences."""

from typing import Literal

from msgspec import Struct

from earmark.analysis.figures.score_set import Exclusions, natural
from earmark.analysis.figures.table import FigureTable
from earmark.analysis.state.gates import worded
from earmark.analysis.verdicts.claims import (
    BarTest,
    ClaimResult,
    TestedRows,
    Truth,
    Without,
    every,
    merged,
    negated,
    some,
    spanning,
    tested_rows,
    written_out,
)
from earmark.analysis.verdicts.figure_set import FigureSet, figures_read, names, with_sources
from earmark.analysis.verdicts.stopping.results import Stops
from earmark.ledger.design import Claim, Criterion
from earmark.ledger.format.events import MaterialsChecked

Outcome = Literal["held", "failed", "indeterminate", "void", "fired", "clear"]
Only = tuple[str, str] | None

_TRUTH: dict[Outcome, Truth] = {"held": True, "fired": True, "failed": False, "clear": False}
_CRITERION: dict[Truth, Outcome] = {True: "fired", False: "clear", None: "indeterminate"}
_NAMED = 12


class Verdict(Struct, frozen=True):
    name: str
    kind: Literal["prediction", "criterion"]
    verdict: Outcome
    text: str
    evidence: tuple[str, ...] = ()
    missing: int = 0  # scores or pairs that its figures lack
    notes: tuple[str, ...] = ()  # what criteria did to it
    tripped_by: tuple[str, ...] = ()  # of a criterion with `each`
    before_exclusions: Outcome | None = None
    spans_bar: tuple[str, ...] = ()  # figures that it judged by value, and whose intervals span the bar
    rows: tuple[TestedRows, ...] = ()


class Consequences(Struct, frozen=True):
    imposed: Outcome | None
    notes: tuple[str, ...]  # one for each effect
    recomputed: bool


def listed(values: tuple[str, ...] | list[str]) -> str:
    return ", ".join(values[:_NAMED]) + (f" and {len(values) - _NAMED:,} more" if len(values) > _NAMED else "")


class RuleEvaluator:
    def __init__(self, figures: FigureSet, stops: Stops) -> None:
        self.figures, self._stops = figures, stops
        self.design = figures.score_set.design
        self._experiment = figures.score_set.replay.experiment
        self._criteria: dict[str, Verdict] = {}
        self.tables: dict[tuple[str, Without], FigureTable] = {}  # each figure as it was tested
        # These two hold only until the next criterion takes effect.
        self._predictions: dict[tuple[str, bool], Verdict] = {}
        self._bar_tests: dict[tuple[int, Exclusions | None], BarTest] = {}

    def verdicts(self) -> list[Verdict]:
        criteria = self.design.criteria
        # Those that recompute come first, so that the others test the recomputed figures.
        for name in sorted(criteria, key=lambda name: not (criteria[name].excludes_from or criteria[name].replaces)):
            self._criterion(name)
        return [*map(self._prediction, self.design.predictions), *map(self._criterion, criteria)]

    def consequences(self, result: str, figures: set[str]) -> Consequences:
        """What criteria do to a result which reads these figures."""
        reached = {result} | with_sources(self.design, figures)
        imposed: set[Outcome] = set()
        notes, recomputed = self._stops.notes(figures), False
        for name, criterion in self.design.criteria.items():
            if (found := self._criteria.get(name)) is None or found.verdict == "clear":
                continue
            excluded = (criterion.each, frozenset(found.tripped_by))
            effects = {
                "void": any(names(criterion.voids, one) for one in reached),
                "failed": result in criterion.fails,
                "qualified": any(names(criterion.qualifies, one) for one in reached),
                "excluded": any(names(criterion.excludes_from, one) for one in reached),
                "floor": any(
                    self.design.figures[one].floor in criterion.replaces for one in reached & set(self.design.figures)
                ),
            }
            if found.verdict != "fired":
                notes += [f"{name}, which bears on this, could not be decided."] * any(effects.values())
                continue
            who = f" ({listed(found.tripped_by)})" if found.tripped_by else ""
            if effects["void"]:
                imposed.add("void")
                notes.append(f"Voided by {name}{who}.")
            if effects["failed"]:
                imposed.add("failed")
                notes.append(f"Recorded as failed by {name}{who}.")
            if effects["qualified"]:
                notes.append(f"Qualified by {name}{who}{': ' + criterion.text if criterion.text else '.'}")
            if any(excluded in self.figures.exclusions(one) for one in reached) and effects["excluded"]:
                recomputed = True
                notes.append(f"Recomputed without {criterion.each} {listed(found.tripped_by)}, under {name}.")
            if effects["floor"]:
                notes.append(f"{name} made {', '.join(criterion.replaces.values())} the floor.")
        return Consequences("void" if "void" in imposed else "failed" if imposed else None, tuple(notes), recomputed)

    def _prediction(self, name: str, excluding: bool = True) -> Verdict:
        if (name, excluding) not in self._predictions:
            prediction = self.design.predictions[name]
            exclusions = self.figures.exclusions(name) if excluding else None
            outcome, result = self._predicted(name, exclusions)
            consequences = self.consequences(name, figures_read(prediction))
            before = self._prediction(name, False).verdict if excluding and consequences.recomputed else None
            self._predictions[name, excluding] = Verdict(
                name,
                "prediction",
                "void" if outcome == "void" else consequences.imposed or outcome,
                prediction.text,
                result.evidence,
                result.missing,
                consequences.notes,
                before_exclusions=before,
                spans_bar=() if outcome == "void" or consequences.imposed else result.spans_bar,
                rows=result.rows,
            )
        return self._predictions[name, excluding]

    def _predicted(self, name: str, exclusions: Exclusions | None) -> tuple[Outcome, ClaimResult]:
        prediction = self.design.predictions[name]
        found = self._stops.result(name) or self._evaluate(prediction, exclusions)
        evidence = list(found.evidence)
        tested, decisive = [found], [found]
        outcome: Outcome = "held" if found.truth else "failed" if found.truth is False else "indeterminate"
        if found.truth is None and found.hangs_on_void:
            outcome = "void"
        elif prediction.fails_if is not None and not found.truth:
            tested.append(against := self._evaluate(prediction.fails_if, exclusions))
            evidence += [f"For failure: {line.removeprefix('Test: ')}" for line in against.evidence]
            decisive = [against]
            outcome = "failed" if against.truth else "indeterminate"
        if prediction.given is not None:
            tested.append(given := self._evaluate(prediction.given, exclusions))
            evidence += [
                f"Its condition{' is not met' * (given.truth is False)}: {line.removeprefix('Test: ')}"
                for line in given.evidence
            ]
            if not given.truth:
                decisive = [given]
                outcome = "void" if given.truth is False or given.hangs_on_void else "indeterminate"
        return outcome, ClaimResult(
            found.truth, tuple(evidence), found.missing, spans_bar=spanning(tested), rows=tested_rows(tested, decisive)
        )

    def _criterion(self, name: str) -> Verdict:
        if name in self._criteria:
            return self._criteria[name]
        criterion = self.design.criteria[name]
        for part in criterion.walk():  # first, since they may change what this one sees
            if part.rule in self.design.criteria:
                self._criterion(part.rule)
        exclusions = self.figures.exclusions(name)
        tripped: list[str] = []
        if criterion.each is None:
            found = self._evaluate(criterion, exclusions)
        else:
            found, tripped = self._evaluate_each(criterion, criterion.each, exclusions)
        verdict = Verdict(
            name,
            "criterion",
            _CRITERION[found.truth],
            criterion.text,
            found.evidence,
            found.missing,
            (),
            tuple(tripped),
            spans_bar=found.spans_bar,
            rows=found.rows,
        )
        self._criteria[name] = verdict
        if found.truth:
            if criterion.excludes_from:
                self.figures.exclude(criterion, tripped)
            self.figures.floors |= criterion.replaces
        self._predictions.clear()
        self._bar_tests.clear()
        return verdict

    def _evaluate_each(self, criterion: Criterion, field: str, exclusions: Exclusions) -> tuple[ClaimResult, list[str]]:
        values: set[str] = set()
        for part in criterion.walk():
            if part.figure is not None:
                values.update(self._bar_test(part, exclusions).split(field))
            elif part.failed_gate is not None and field == "seat":
                values.update(self.design.seats_of(self.design.stage(part.failed_gate)))
        if not values:
            tables = [self.figures.table(name, exclusions) for name in figures_read(criterion)]
            if all(table.statistic == "sql" and table.reason is None for table in tables):
                return ClaimResult(False, (f"The query names no {field}",)), []
            return ClaimResult(None, self._evaluate(criterion, exclusions).evidence), []
        results = {
            value: self._evaluate(criterion, exclusions, (field, value)) for value in sorted(values, key=natural)
        }
        tripped = [value for value, one in results.items() if one.truth]
        undecided = [value for value, one in results.items() if one.truth is None]
        quoted = [*tripped, *undecided][:_NAMED] or list(results)[:_NAMED]
        evidence = [f"Tried on each {field}: {len(tripped):,} of {len(results):,} tripped it"]
        if undecided:
            evidence[0] += f", and it is undecided for {listed(undecided)}"
        evidence += merged(line for value in quoted for line in results[value].evidence)
        missing = sum(one.missing for one in results.values())
        truth = some(one.truth for one in results.values())
        rows = tested_rows(results.values(), (results[value] for value in tripped or undecided))
        return ClaimResult(truth, tuple(evidence), missing, spans_bar=spanning(results.values()), rows=rows), tripped

    def _evaluate(self, claim: Claim, exclusions: Exclusions | None, only: Only = None) -> ClaimResult:
        if claim.figure is not None or claim.sql is not None:
            return self._bar_test(claim, exclusions).result(only)
        if claim.rule is not None:
            return self._evaluate_rule(claim.rule, claim.verdict, exclusions is not None)
        if claim.failed_gate is not None:
            return self._evaluate_gate(claim.failed_gate, only)
        if claim.failed_check is not None:
            events = (entry.event for entry in self._experiment.history)
            codes = [
                one.exit_code for one in events if isinstance(one, MaterialsChecked) and one.name == claim.failed_check
            ]
            line = f"The check {claim.failed_check} failed {sum(map(bool, codes))} of {len(codes)} times"
            return ClaimResult(any(codes) if codes else None, (line,))
        parts = [
            self._evaluate(part, exclusions, only) for part in (claim.all or claim.any or filter(None, [claim.not_]))
        ]
        truths = [part.truth for part in parts]
        truth = some(truths) if claim.any else negated(truths[0]) if claim.not_ else every(truths)
        return ClaimResult(
            truth,
            tuple(line for part in parts for line in part.evidence),
            max((part.missing for part in parts), default=0),
            any(part.hangs_on_void for part in parts),
            spanning(parts),
            tested_rows(parts, (part for part in parts if claim.not_ or part.truth == truth)),
        )

    def _evaluate_rule(self, name: str, wanted: Outcome | None, excluding: bool) -> ClaimResult:
        found = self._criterion(name) if name in self.design.criteria else self._prediction(name, excluding)
        truth = _TRUTH.get(found.verdict)
        if wanted is not None and (truth is not None or wanted not in _TRUTH):
            truth = found.verdict == wanted
        return ClaimResult(
            truth, (f"{name}: {found.verdict}",), found.missing, found.verdict == "void", found.spans_bar
        )

    def _evaluate_gate(self, stage: str, only: Only) -> ClaimResult:
        seats = self.design.seats_of(self.design.stage(stage))
        if only is not None and only[0] == "seat" and only[1] in seats:
            seats = [only[1]]
        judged = {seat: self._experiment.gates.get((stage, seat)) for seat in seats}
        lines = (
            f"{seat} has not finished {stage}"
            if one is None
            else f"{seat} passed {stage}"
            if one.passed
            else f"{seat} failed {stage}: {'; '.join(worded(self.design, one).missed)}"
            for seat, one in judged.items()
        )
        return ClaimResult(some(None if one is None else not one.passed for one in judged.values()), tuple(lines))

    def _table(self, name: str, exclusions: Exclusions | None) -> tuple[FigureTable, Exclusions]:
        """With all that was excluded from it."""
        gone = frozenset() if exclusions is None else exclusions | self.figures.exclusions(name)
        table = self.figures.table(name, exclusions)
        if exclusions is not None:
            self.tables[name, written_out(gone)] = table
        return table, gone

    def _bar_test(self, claim: Claim, exclusions: Exclusions | None) -> BarTest:
        if (key := (id(claim), exclusions)) not in self._bar_tests:
            if claim.figure is None:
                table, other, floor = self.figures.query(claim.sql or "", (), exclusions), None, None
                gone = other_gone = exclusions or frozenset()
            else:
                (table, gone), floor = self._table(claim.figure, exclusions), self.figures.floor_of(claim.figure)
                subtracted = claim.minus and self._table(claim.minus.figure or claim.figure, exclusions)
                other, other_gone = subtracted or (None, gone)
            self._bar_tests[key] = BarTest(
                claim, table, other, has_floor=floor is not None, exclusions=gone, other_exclusions=other_gone
            )
        return self._bar_tests[key]
