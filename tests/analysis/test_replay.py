"""A replay keeps what an amendment cannot have changed, and reads the rest again."""

from analysis.reading import Reader
from analysis.replay import Replay
from dispatcher.simulator import Marketplace
from ledger.log import Log
from tests.support import Study, rates_four


def test_replies_are_read_again_only_when_an_amendment_changes_how_they_are_read(tmp_path, monkeypatch):
    with Marketplace(judge=rates_four) as market:
        study = Study(tmp_path, market)
        study.run()
    read, reads = Reader.read, []
    monkeypatch.setattr(Reader, "read", lambda *arguments: reads.append(1) or read(*arguments))

    def replayed():
        reads.clear()
        with Log(study.ledger) as log:
            replay = Replay.of(log.chain(study.id))
        return len(reads), [reading.reason for _, reading in replay.readings()]

    study.amend(budget={"cap": "2.00"})
    assert replayed() == (6, [None] * 6)
    study.amend(instruments={"quality": {"scales": {"clarity": [1, 3]}}})
    assert replayed() == (12, ["clarity is outside 1 to 3"] * 6)
