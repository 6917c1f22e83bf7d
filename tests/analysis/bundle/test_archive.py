"""An export writes nothing that a check refuses."""

import pytest

from earmark import analysis
from earmark.analysis.bundle import container
from earmark.dispatcher.simulator import Marketplace
from earmark.ledger.errors import Refused
from tests.analysis.bundle.forging import claim_software
from tests.support import Study, rates_four


def test_a_bundle_that_shrinks_like_a_hostile_archive_verifies(tmp_path, monkeypatch):
    monkeypatch.setattr(container, "_SMALL_ARCHIVE_BYTES", 0)
    items = [{"id": "long", "text": "Fog.", "padding": "a" * 12 * 10**6}]
    with Marketplace(judge=rates_four) as market:
        study = Study(tmp_path, market, items=items)
        study.run()
    written = analysis.export(study.id, tmp_path / "out.zip", ledger=study.ledger)

    assert analysis.verify(tmp_path / "out.zip").head == written.head


@pytest.mark.parametrize(
    ("limit", "out", "advice"),
    [
        ("MAX_UNPACKED_BYTES", "out.zip", "to a folder"),
        ("MAX_FILES", "out.zip", "files"),
        ("MAX_FILES", "out", "files"),
    ],
)
def test_a_bundle_past_a_limit_is_not_written(harbour, tmp_path, monkeypatch, limit, out, advice):
    monkeypatch.setattr(container, limit, 20)

    with pytest.raises(Refused, match=advice):
        analysis.export(harbour.id, tmp_path / out, ledger=harbour.ledger)
    assert list(tmp_path.iterdir()) == []


def test_a_very_long_cell_of_a_table_is_compared(copy):
    path = copy / "spend.csv"
    path.write_bytes(path.read_bytes().replace(b"the provider's bill", b"a" * 200_000, 1))
    claim_software(copy, source="0")

    assert analysis.verify(copy).not_reproduced == ["spend.csv"]
