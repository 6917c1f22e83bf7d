"""What is done again and again does not go back over all that came before."""

from unittest.mock import patch

from earmark.analysis.state.replay import Replay
from earmark.dispatcher.daemon.auth import scores_are_hidden
from earmark.dispatcher.simulator import Fault, Marketplace, on_calls
from earmark.ledger.rules.experiment import Experiment
from earmark.ledger.rules.tariff import Tariff
from earmark.ledger.store.reader import Log
from tests.support import Study, rates_four


def watching(kind, method):
    return patch.object(kind, method, autospec=True, side_effect=getattr(kind, method))


def test_a_run_and_the_page_pass_over_answered_cells(tmp_path):
    with Marketplace(judge=rates_four, faults=on_calls({6: Fault.BILLED_504})) as market:
        study = Study(tmp_path, market)
        (missing,) = study.run().missing
        with watching(Experiment, "wants_attempt") as asked, Log(study.ledger) as log:
            study.run()
            assert scores_are_hidden(Replay.of(log.chain("study")))
    assert {call.args[1] for call in asked.call_args_list} == set(missing.cells)


def test_an_amendment_looks_back_only_as_far_as_it_is_stricter(tmp_path):
    study, amendments = Study(tmp_path, items=1), 12
    study.cli("freeze", study.path)
    for number in range(amendments):
        study.amend(budget={"headroom": str(number % 2)})
    with watching(Tariff, "tightened") as tightened, Log(study.ledger) as log:
        Replay.of(log.chain("study"))
    assert tightened.call_count <= 2 * amendments
