"""Designs and items given as Python values, and results as tables and in a notebook."""

import copy
import csv
import io
import json
import sys
from decimal import Decimal
from types import SimpleNamespace

import numpy
import pandas
import polars
import pytest

import earmark
from tests.support import ROOT, Study, flat

ITEMS = [
    {"id": 7, "text": "<script>a</script>", "model": "m1", "price": 9.5, "tags": ["x"], "sold": True},
    {"id": 8, "text": "=b", "model": "m2", "price": None, "tags": ["y", "z"], "sold": False},
]
FORMS = {
    "list": lambda: copy.deepcopy(ITEMS),
    "iterator": lambda: iter(ITEMS),
    "pandas": lambda: pandas.DataFrame(ITEMS),
    "pandas with an index": lambda: pandas.DataFrame(ITEMS).set_index("id").convert_dtypes(),
    "numpy values": lambda: [one | {"id": numpy.int64(one["id"]), "tags": numpy.array(one["tags"])} for one in ITEMS],
    "polars": lambda: polars.DataFrame(ITEMS),
    "columns": lambda: {key: [one[key] for one in ITEMS] for key in ITEMS[0]},
}


@pytest.fixture
def market():
    with flat("0.0001") as market:
        yield market


@pytest.fixture
def study(tmp_path, market, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Study(tmp_path, market, items=ITEMS, figures={"mean": {"statistic": "mean", "by": ["seat"]}})


@pytest.mark.parametrize("form", FORMS)
def test_items_from_python_have_the_digest_of_their_file(study, form):
    digest = earmark.read_design(study.path).source().items_digest
    assert earmark.read_design(study.path, FORMS[form]()).source().items_digest == digest
    assert earmark.read_design(study.design | {"items": FORMS[form]()}).source().items_digest == digest


def test_one_design_in_any_form_is_bought_once(study, market):
    given = study.design | {"items": copy.deepcopy(ITEMS), "budget": {"cap": 1.0}}
    assert earmark.run(given, ledger=study.ledger).complete
    assert given["items"] == ITEMS
    read = earmark.read_design(study.path)
    for design in (study.path, study.design, read.design, read):
        assert earmark.run(design, ledger=study.ledger).status.attempts == 2
    with pytest.raises(earmark.Refused, match="may be bought again"):
        earmark.run(given, ledger="other.sqlite")
    more = [*ITEMS, {"id": 9, "text": "c"}]
    with pytest.raises(earmark.Refused, match=r"in the items.*earmark\.amend"):
        earmark.run(given, items=more, ledger=study.ledger)
    assert earmark.plan(given, items=more, ledger=study.ledger).to_send == 1
    earmark.amend(given, items=more, reason="one more", ledger=study.ledger)
    assert earmark.run(given, items=more, ledger=study.ledger).status.attempts == 3


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([{"text": b"x"}], "row 1: field 'text': a bytes is not text"),
        ([{"id": 1, "text": "a"}, {"id": "1", "text": "b"}], "row 2: duplicate item id"),
        ([{"text": float("inf")}], "not an ordinary number"),
        (pandas.DataFrame({"text": ["a", None]}), "item '2'.*no field 'text'"),
        ({"train": iter(())}, r"dataset\['train'\]"),
        ([], "holds no items"),
        (5, "not a int"),
    ],
)
def test_bad_items_are_refused_with_their_place(study, items, message):
    with pytest.raises(earmark.Refused, match=message):
        earmark.plan(study.design, items=items, ledger=study.ledger)


def test_scores_carry_the_item_the_reply_and_the_cost(study):
    study.run()
    row = min(study.scores(fields=True, reply=True, cost=True), key=lambda row: row["item"])
    assert (row["item"], row["price"], row["item_model"], row["model"]) == (7, 9.5, "m1", "acme/judge")
    assert (row["reply"], row["cost"], row["cost_basis"]) == ('{"clarity": 4}', Decimal("0.0001"), "billed")
    assert polars.DataFrame(study.scores(cost=True))["cost"].sum() == Decimal(study.status().spend.committed)
    assert {row["item"]: row["cost"] for row in study.json("scores", study.id, "--cost")} == {7: "0.0001", 8: "0.0001"}
    printed = csv.DictReader(io.StringIO(study.cli("scores", study.id, "--fields", "--csv").stdout))
    assert {(row["text"], row["tags"]) for row in printed} >= {("'=b", '["y","z"]')}
    assert "m2" in study.cli("scores", study.id, "--field", "model", "--reply").stdout
    assert study.scores(as_frozen=True, reply=True, cost=True) == study.scores(reply=True, cost=True)
    with pytest.raises(earmark.Refused, match="no item has a field 'txt'"):
        study.scores(fields=["txt"])


def test_the_scores_of_one_call_share_its_cost(tmp_path):
    with flat("0.0001", lambda _: json.dumps(dict.fromkeys("abc", 1))) as market:
        scales = {"clarity": None} | {name: [1, 2] for name in "abc"}
        study = Study(tmp_path, market, items=1, instruments={"quality": {"scales": scales}})
        study.run()
    assert sum(row["cost"] for row in study.scores(cost=True)) == Decimal("0.0001")


def test_a_figure_is_a_tidy_table(study):
    study.run()
    (row,) = earmark.figure(study.id, "mean", ledger=study.ledger)
    assert (row["seat"], row["value"], row["n"], row["missing"]) == ("P1", 4, 2, 0)


def test_a_notebook_shows_progress_and_results_with_texts_escaped(study, monkeypatch):
    drawn = []

    def display(bundle, **_):
        drawn.append(bundle["text/html"])
        return SimpleNamespace(update=display)

    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=None)))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    study.edit(labels=["<script>label"])
    where = {"ledger": study.ledger}
    escaped = [earmark.plan(study.design, **where), earmark.rehearse(study.design, items=ITEMS, **where), study.run()]
    escaped += [study.scores(fields=True), earmark.report(study.id, "out", **where)]
    for result in escaped:
        assert "<script" not in result._repr_html_() and "&lt;script" in result._repr_html_()
    assert "mean (mean)" in earmark.analyse(study.id, **where)._repr_html_()
    assert "2 of 2 cells valid" in drawn[-1]


def test_the_manuals_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EARMARK_LEDGER", str(tmp_path / "ledger.sqlite"))
    names = {}
    exec((ROOT / "docs/python.md").read_text().split("```python")[1].split("```")[0], names)
    assert sorted(names["scores"]["item"]) == [1, 2]
    assert names["means"]["value"][0] == names["scores"]["value"].mean()
