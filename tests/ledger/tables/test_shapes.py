"""Items, ratings and bills in the shapes that benchmarks and tools write."""

import json
from datetime import datetime
from decimal import Decimal

import openpyxl
import pandas
import polars
import pytest

from earmark import Refused, read_design
from earmark.dispatcher.providers import read_bill
from earmark.ledger.tables.columns import ColumnNames
from earmark.ledger.tables.layout import Layout
from earmark.ledger.tables.objects import read_objects
from earmark.ledger.tables.ratings import read_ratings
from tests.support import Study

ROWS = [{"text": "a", "n": 1}, {"text": "b", "n": 2}]


def items_of(path, **changes):
    (items,) = read_design(Study(path.parent, **changes).edit(items=path.name).path).items.values()
    return items


def written(path, text):
    path.write_text(text)
    return path


@pytest.mark.parametrize(
    "document",
    [
        ROWS,
        ["a", "b"],
        {"canary": "x", "examples": ROWS},
        {"1": ROWS[0], "2": ROWS[1]},
        {"text": ["a", "b"], "n": [1, 2]},
        {"text": {"0": "a", "1": "b"}},
        {"columns": ["text"], "index": [0, 1], "data": [["a"], ["b"]]},
    ],
)
def test_json_in_the_usual_shapes(tmp_path, document):
    items = items_of(written(tmp_path / "a.json", json.dumps(document)))
    assert [(item["id"], item["text"]) for item in items] == [("1", "a"), ("2", "b")]


@pytest.mark.parametrize("text", ["text\na\nb\n", "My items\n\nlang;Text\nid;a\nen;b\n"])
def test_rows_without_an_id_are_numbered(tmp_path, text):
    items = items_of(written(tmp_path / "a.csv", text))
    assert [(item["id"], item["text"]) for item in items] == [("1", "a"), ("2", "b")]


@pytest.mark.parametrize(
    ("name", "text", "changes", "message"),
    [
        ("a.json", json.dumps({"train": ROWS, "test": ROWS}), {}, "'train', 'test' could each be meant"),
        ("a.json", json.dumps([{"id": 1, "text": "a"}, {"text": "b"}]), {}, "`id` must be"),
        ("a.csv", "qid,text\n1,a\n", {"item_id": "question"}, "the fields are 'qid', 'text'"),
        ("a.parquet", "no", {}, "cannot be read as Parquet"),
        ("a.xlsx", "no", {}, "cannot be read as an Excel workbook"),
    ],
)
def test_doubtful_items_are_refused(tmp_path, name, text, changes, message):
    with pytest.raises(Refused, match=message):
        items_of(written(tmp_path / name, text), **changes)


def test_parquet_keeps_its_types(tmp_path):
    rows = [{"id": 5, "text": "a", "turns": ["x"], "o": {"z": 0.1, "a": True}, "gap": None}]
    polars.DataFrame(rows).write_parquet(tmp_path / "a.parquet")
    assert items_of(tmp_path / "a.parquet") == [rows[0] | {"id": "5", "o": {"z": Decimal("0.1"), "a": True}}]


def test_a_workbook_is_read_from_the_sheet_that_has_the_fields(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes", "on the study"])
    sheet = book.create_sheet("Items")
    for row in (
        ["Title"],
        [],
        ["ID", "Text", "n", "on"],
        [3.0, "a\nb", 0.1 + 0.2, datetime.fromisoformat("2026-01-02")],
        [],
    ):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert items_of(tmp_path / "a.xlsx") == [{"id": "3", "text": "a\nb", "n": Decimal("0.3"), "on": "2026-01-02"}]
    book.copy_worksheet(sheet)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(Refused, match="could each be meant"):
        items_of(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("text", "layout", "measure"),
    [
        ("item,ann,bo\nt,4,5\n", Layout(judge_columns=["ann", "bo"]), None),
        ("id,rater,tone,other\nt,ann,4,1\nt,bo,5,1\n", Layout(), "tone"),
        ("item,seat,measure,value\nt,ann,x,4\nt,bo,x,5\nt,bo,y,1\n", Layout(), "x"),
        ("ResponseId,item,judge,score\nResponse ID,Which?,Who?,How?\nR1,t,ann,4\nR2,t,bo,5\n", Layout(), None),
        ("Respondent ID,item,judge,score\n,Response,Response,Response\n1,t,ann,4\n2,t,bo,5\n", Layout(), None),
        ('item,judge,score\nt,ann,"[{""rating"":4}]"\nt,bo,"[{""rating"":5}]"\n', Layout(), None),
    ],
)
def test_ratings_in_each_layout(tmp_path, text, layout, measure):
    path = written(tmp_path / "r.csv", text)
    assert read_ratings(path, layout, measure=measure).rows == [("t", "ann", 4), ("t", "bo", 5)]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("r.csv", "item,judge,measure,score\nt,a,x,4\nt,a,y,5\n", "Choose one with --measure"),
        ("r.csv", "item,judge,score,AssignmentStatus\nt,a,4,Rejected\n", "line 2: a rejected Mechanical Turk"),
        ("r.csv", "item,judge,score\nt,a,4\nTotal,a,4\n", "line 3: 'Total' looks like a summary"),
        ("r.csv", "Status,item,judge,score\nSurvey Preview,t,a,4\n", "a Qualtrics preview"),
        ("r.json", '[{"id": 1, "annotations": [], "data": {}}]', "Export JSON-MIN"),
    ],
)
def test_ratings_that_would_mislead_are_refused(tmp_path, name, text, message):
    with pytest.raises(Refused, match=message):
        read_ratings(written(tmp_path / name, text), Layout())


def test_a_bills_named_column_is_the_only_one_read_for_its_role(tmp_path):
    path = written(tmp_path / "b.csv", "Call,buyer_cost_usd,Paid\ng1,9,0.5\n")
    (row,) = read_bill(path, {"request_id": "call", "cost": "paid"})
    assert (row.request_id, row.cost) == ("g1", 500_000_000)
    with pytest.raises(Refused, match="--column"):
        read_bill(path)


def test_a_32_bit_float_reads_as_it_prints(tmp_path):
    narrow, wide = polars.Float32, 0.10000000149011612
    kinds = {"x": narrow, "xs": polars.List(narrow), "o": polars.Struct({"a": narrow, "b": polars.Float64})}
    rows = [{"text": "a", "x": 0.1, "xs": [0.7, None], "o": {"a": 0.3, "b": wide}}, {"text": "b"}]
    frame = polars.DataFrame(rows, schema_overrides=kinds)
    frame.write_parquet(tmp_path / "a.parquet")
    first, second = items_of(tmp_path / "a.parquet")
    assert (first["x"], first["xs"], second["x"]) == (Decimal("0.1"), [Decimal("0.7"), None], None)
    assert first["o"] == {"a": Decimal("0.3"), "b": Decimal(str(wide))}
    for given in (frame, pandas.DataFrame({"x": [0.1]}, dtype="float32")):
        assert read_objects(tmp_path, given, ColumnNames((), ())).rows[0].values["x"] == Decimal("0.1")


def test_a_parquet_column_of_bytes_is_refused_only_if_it_is_used(tmp_path):
    path = tmp_path / "a.parquet"
    polars.DataFrame([{"text": "a", "raw": b"\xff", "image": {"bytes": b"\x89", "path": "a.png"}}]).write_parquet(path)
    assert items_of(path) == [{"id": "1", "text": "a"}]
    polars.DataFrame([{"text": b"\xff"}]).write_parquet(path)
    with pytest.raises(Refused, match="row 1: field 'text': a bytes"):
        items_of(path)
