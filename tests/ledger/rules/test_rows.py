"""An index gives each row once and in order, however many of its moves have been written."""

from operator import attrgetter
from random import Random

import pytest

from earmark.ledger.format.cells import Cell
from earmark.ledger.rules import rows
from earmark.ledger.rules.tables import Cells
from earmark.ledger.store import projections
from tests.support import Study, seat


@pytest.mark.parametrize("seed", range(40))
def test_no_cell_is_missed_while_two_stored_rows_share_a_place(monkeypatch, seed):
    random, cells = Random(seed), Cells(projections.TemporaryStore())
    monkeypatch.setattr(rows, "ROWS_IN_MEMORY", random.randint(2, 12))
    monkeypatch.setattr(projections, "_PAGE_ROWS", random.randint(1, 5))
    every = [Cell("rate", "", f"i{number}", "P1", 1, "", 1, "quality", "", 1) for number in range(30)]
    for _ in range(4):
        wanted = random.sample(every, random.randint(5, 30))
        cells.register(wanted.__iter__)
        assert list(cells.records()) == wanted
        assert [row.cell for row in cells.by("unanswered")] == wanted
        assert list(map(attrgetter("place"), cells.every_row())) == list(range(1, cells.registered + 1))


def test_an_amendment_that_moves_thousands_of_cells_counts_them_all(tmp_path):
    study = Study(tmp_path, items=3001, budget={"cap": "1000"})
    study.cli("freeze", study.path)
    study.amend(seats={"P2": seat(), "P3": seat()})
    assert study.status().cells.total == study.audit().cells.total == 3 * 3001
