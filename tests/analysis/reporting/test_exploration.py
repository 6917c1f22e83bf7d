"""The tables that nobody registered."""

import pytest

from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.reporting.exploration import explore
from earmark.analysis.state.replay import Replay
from earmark.dispatcher.simulator import Marketplace
from earmark.ledger.store.reader import Log
from tests.support import Study, seat


@pytest.mark.parametrize(("step", "discrete"), [(1, {"clarity", "twice"}), (0, {"twice"})])
def test_equal_scores_are_counted_only_for_measures_that_go_in_steps(tmp_path, step, discrete):
    quality = {"step": step, "derived": {"twice": "2 * clarity", "inverse": "1 / clarity"}}
    with Marketplace(judge=lambda question: f'{{"clarity": {question.number % 7 + 1}}}') as market:
        study = Study(tmp_path, market, seats={"P2": seat()}, instruments={"quality": quality})
        study.run()
    with Log(study.ledger) as log:
        (found,) = explore(ScoreSet(Replay.of(log.chain(study.id))))
    keys = [row.key for row in found.agreement.rows]
    assert {measure for measure, name in keys if name == "fleiss_kappa"} == discrete
    assert {row.key[0] for row in found.pairs.rows} == discrete
    assert {measure for measure, name in keys if name == "alpha_interval"} == {"clarity", "twice", "inverse"}
    study.cli("report", study.id, "--out", tmp_path / "report")
