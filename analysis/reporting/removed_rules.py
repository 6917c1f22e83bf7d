"""Predictions and criteria that an amendment took out. They stay among the verdicts."""

from msgspec import Struct

from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.state.replay import Replay
from earmark.analysis.verdicts.evaluate import Verdict
from earmark.analysis.verdicts.results import Results, results_of
from earmark.ledger.design import Design
from earmark.ledger.format.events import Amended


class RemovedRule(Struct, frozen=True):
    amendment: int  # counted from 1
    was_frozen: bool  # then its verdict is that as frozen, and otherwise that when it was removed
    verdict: Verdict


def _rules(design: Design) -> set[str]:
    return {*design.predictions, *design.criteria}


def removed_rules(score_set: ScoreSet, as_frozen: Results) -> list[RemovedRule]:
    experiment = score_set.replay.experiment
    amendments = [entry for entry in experiment.history if isinstance(entry.event, Amended)]
    in_force = _rules(score_set.design)
    removed_by = {
        name: number
        for number, before in enumerate(experiment.registrations[:-1], 1)
        for name in _rules(before.design) - in_force
    }
    found = [RemovedRule(removed_by.pop(one.name), True, one) for one in as_frozen.verdicts if one.name in removed_by]
    for number in sorted(set(removed_by.values())):
        then = Replay.of(experiment.chain, amendments[number - 1].seq - 1)
        verdicts = results_of(ScoreSet(then, statistics=score_set.statistics)).verdicts
        found += [RemovedRule(number, False, one) for one in verdicts if removed_by.get(one.name) == number]
    return found
