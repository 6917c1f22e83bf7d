"""Files and prompts as users wrote them in public bug reports."""

import json

import pytest
from click.testing import CliRunner

import earmark
from earmark.analysis.cli.agreement import agreement
from earmark.dispatcher.providers import read_bill
from tests.support import ROOT, Study

CASES = ROOT.parent / "shared" / "cases" / "inputs"
pytestmark = pytest.mark.skipif(not CASES.exists(), reason="../shared/cases/inputs is absent")


def study_of(case, folder, **changes):
    (items,) = (CASES / case).glob("items.*")
    prompt = (CASES / case / "prompt.txt").read_text()
    study = Study(folder, instruments={"quality": {"prompt": prompt}}, **changes)
    return study.edit(items=str(items))


def first_prompt(study):
    return earmark.plan(study.path, ledger=study.ledger).prompts["rate"][0].content


@pytest.mark.parametrize(
    ("case", "changes", "ids"),
    [("items-no-id", {}, ["1", "2"]), ("items-question-id", {"item_id": "question_id"}, ["81", "82"])],
)
def test_items_without_a_column_called_id(tmp_path, case, changes, ids):
    (items,) = earmark.read_design(study_of(case, tmp_path, **changes).path).items.values()
    assert [item["id"] for item in items] == ids


def test_a_workbook(tmp_path):
    assert first_prompt(study_of("items-xlsx", tmp_path)).startswith("#0#")


def test_tojson_shows_the_items_own_content(tmp_path):
    assert first_prompt(study_of("tojson-quotes-decimals", tmp_path)).endswith('{"sold": true, "price": 9.5}')


def test_a_leftover_placeholder_is_refused(tmp_path):
    with pytest.raises(earmark.Refused, match=r"line 1 of the template has \{question\}"):
        first_prompt(study_of("single-brace-placeholder", tmp_path))


@pytest.mark.parametrize(
    ("file", "options", "missing"),
    [
        ("qualtrics-header-rows/r.csv", "--item Q2 --judge Q1 --score Q3", 0),
        ("agreement-wide/r.csv", "--judge-column ann --judge-column bo", 0),
        ("label-studio-missing-key/r.json", "--item id --judge annotator --score fair", 1),
    ],
)
def test_agreement_finds_three_items_and_two_judges(file, options, missing):
    result = json.loads(CliRunner().invoke(agreement, [str(CASES / file), *options.split(), "--json"]).stdout)
    assert (result["items"], result["judges"], result["missing_scores"]) == (3, 2, missing)


def test_litellms_spend_logs():
    assert sum(row.cost for row in read_bill(CASES / "bill-litellm" / "spend.json")) == 30_100_000
