"""The items of a large file wait on disk, and register exactly what they would from memory."""

import msgspec
import pytest

from earmark import dispatcher
from earmark.dispatcher.daemon.client import _encode
from earmark.dispatcher.registration.draft import make_draft
from earmark.ledger.design import item_tables
from earmark.ledger.design.load import Submission, read_design
from earmark.ledger.design.stored_items import StoredItems
from earmark.ledger.errors import Refused
from tests.support import Study, flat, per_call

FILES = {
    "ids.jsonl": '{"Text": "one", "id": 7, "kind": "a", "x": 0.10}\n{"id": 8, "text": "two", "kind": "b"}\n',
    "numbered.json": '[{"text": "one", "kind": "a"}, {"text": "two", "kind": "b"}]',
    "sheet.csv": "ID,text,kind\n p ,one,a\nq,two,b\n",
}


def every_file_is_large(monkeypatch):
    monkeypatch.setattr(item_tables, "LARGE_FILE_BYTES", 0)


def drafted(submission):
    draft = make_draft(submission, {})
    prompts = [(cell.id, draft.contents.read(cell.prompt)) for cell in draft.cells]
    return draft.source.items_digest, prompts, [draft.contents.read(one.texts) for one in draft.items.values()]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("stage", [{}, {"where": {"kind": "b"}}, {"once_per": ["kind"]}])
def test_stored_items_register_what_lists_do(tmp_path, monkeypatch, name, stage):
    (tmp_path / name).write_text(FILES[name])
    study = Study(tmp_path, seats={"P1": per_call("0.01")}, stages=[{"name": "rate", "instrument": "quality", **stage}])
    listed = read_design(study.path, tmp_path / name)
    every_file_is_large(monkeypatch)
    stored = read_design(study.path, tmp_path / name)

    assert isinstance(stored.items[name], StoredItems)
    assert drafted(stored) == drafted(listed)
    assert _encode(stored) == _encode(listed)
    assert len(msgspec.json.decode(_encode(stored), type=Submission).items[name]) == 2


def test_a_large_file_is_piloted_run_and_checked_like_any_other(tmp_path, monkeypatch):
    every_file_is_large(monkeypatch)
    with flat("0.01") as market:
        study = Study(tmp_path, market, seats={"P1": per_call("0.01")})
        assert len(dispatcher.run(study.path, pilot=2, ledger=study.ledger).pilot.items) == 2
        assert study.run().status.cells.valid == 6
    study.write_items([{"id": 1, "text": "one"}, {"id": "1", "text": "two"}])
    with pytest.raises(Refused, match="line 2: duplicate item id '1'"):
        read_design(study.path)
