"""A replay keeps what an amendment cannot have changed, reads the rest again, and holds little for each cell."""

import tracemalloc

from earmark.analysis.instruments.reader import Reader
from earmark.analysis.state.replay import Replay
from earmark.dispatcher.simulator import Marketplace
from earmark.ledger.rules import rows
from earmark.ledger.store.reader import Log
from tests.support import Study, rates_four, seat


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


def test_a_replay_does_not_hold_its_cells_and_attempts_in_memory(tmp_path, monkeypatch):
    seats, stages = {f"P{n}": seat() for n in range(1, 6)}, [{"name": "rate", "instrument": "quality", "passes": 2}]
    with Marketplace(judge=rates_four) as market:
        study = Study(tmp_path, market, items=100, seats=seats, stages=stages, concurrency=32, budget={"cap": "100"})
        assert study.run().status.cells.valid == 1000
    # At this size the caches, which do not grow with the log, would be most of it.
    monkeypatch.setattr(rows, "ROWS_IN_MEMORY", 16)
    with Log(study.ledger) as log:
        Replay.of(log.chain(study.id))  # imports what it needs
        tracemalloc.start()
        try:
            replay = Replay.of(log.chain(study.id))
            held = tracemalloc.get_traced_memory()[0]
            del replay
            held -= tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()
    assert 0 < held < 200_000
