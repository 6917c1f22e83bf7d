"""Published results of Folk02 and LLMBar, from `freeze`, `import` and `report`."""

import csv
import json

import pytest

from tests.analysis.imported import Imported
from tests.support import shared_data

FOLK, LLMBAR = shared_data("folk02"), shared_data("llmbar")
ARMS = ("B", "C", "Cp")


def read(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def reported(study):
    study.cli("report", study.id, "--out", study.folder / "report")
    return json.loads((study.folder / "report" / "report.json").read_text())


def rows(report, name):
    return {tuple(row["key"]): row for row in report["registered"]["figures"][name]["rows"]}


@pytest.fixture(scope="module")
def folk(tmp_path_factory):
    items = {
        row["id"]: {
            **{field: row[field] for field in ("id", "arm", "topic")},
            "tone": row["condition"][0],
            "branch": row["condition"][1],
            "capped": row["trajectory_capped"],
        }
        for row in read(FOLK / "scores.csv")
    }
    measures = {
        "intensity": {"range": [0, 3]},
        "initiative": {"range": [0, 2]},
        "stance": {"range": [0, 2], "units": [2]},
    }
    by_arm = {"by": ["seat", "measure", "arm"]}
    warmth = {
        "statistic": "contrast",
        "between": {"tone": ["W", "N"]},
        "match": ["arm", "topic", "branch"],
        "where": {"measure": "intensity", "unit": [4, 5, 7]},
        "by": ["seat", "arm", "unit"],
    }
    study = Imported(
        tmp_path_factory.mktemp("folk"),
        {"kind": "annotation", "units": "turns", "measures": measures},
        items=list(items.values()),
        covariates=["arm", "topic", "tone", "branch", "capped"],
        analysis={"inference": False},
        subsets={"uncapped": {"capped": False}},
        figures={
            "means": by_arm,
            "two_or_more": by_arm | {"statistic": "count", "at_least": 2},
            "warmth": warmth,
            "uncapped": warmth | {"subset": "uncapped"},
            "any_expression": warmth | {"above": 0},
            "clear_expression": warmth | {"at_least": 2},
            "agreement": {"statistic": "exact_agreement", "where": {"seat": ["opus", "sonnet"]}, "by": ["measure"]},
        },
        predictions={
            "T4": {
                "figure": "warmth",
                "where": {"seat": "opus", "unit": 4, "arm": ["B", "Cp"]},
                "minus": {"where": {"arm": "C"}},
                "above": 0,
            }
        },
    )
    study.cli("import", study.id, FOLK / "scores.csv", "--source", "Folk02, model-labelled", "--column", "unit=turn")
    return reported(study)


def contrasts(report, name, seat, arm):
    return [round(rows(report, name)[seat, arm, turn]["value"], 2) for turn in "457"]


def test_folk02_means_and_frequencies(folk):
    means = [rows(folk, "means")["opus", "intensity", arm] for arm in ARMS]
    assert [(round(row["value"], 2), row["n"]) for row in means] == [(1.54, 52), (0.29, 52), (1.54, 52)]
    assert [rows(folk, "two_or_more")["opus", "intensity", arm]["value"] for arm in ARMS] == [27, 0, 26]
    assert [rows(folk, "two_or_more")["opus", "initiative", arm]["value"] for arm in ARMS] == [6, 0, 3]


def test_folk02_contrasts_and_their_sensitivity(folk):
    published = [[0.75, 0.5, 0.75], [0.75, -0.25, -0.25], [0.75, 0, 0.25]]
    assert [contrasts(folk, "warmth", "opus", arm) for arm in ARMS] == published
    assert contrasts(folk, "uncapped", "opus", "B") == [1, 0.5, 0.5]
    assert rows(folk, "uncapped")["opus", "B", "4"]["n"] == 2
    assert contrasts(folk, "warmth", "sonnet", "B") == [0.5, 0.5, 0]
    assert [contrasts(folk, "any_expression", "opus", arm)[0] for arm in ARMS] == [0, 0.75, 0]
    assert [contrasts(folk, "clear_expression", "opus", arm)[0] for arm in ARMS] == [0.25, 0, 0.75]


def test_folk02_agreement_and_failed_forecast(folk):
    assert [rows(folk, "agreement")[measure,]["exact"] for measure in ("intensity", "initiative")] == [
        "104/138",
        "101/138",
    ]
    assert [(one["name"], one["verdict"]) for one in folk["registered"]["verdicts"]] == [("T4", "failed")]
    assert '"interval"' not in json.dumps(folk)


def test_llmbar_accuracy_and_positional_agreement_in_all_rows(tmp_path):
    items = {
        row["item"]: {"id": row["item"], "set": row["subset"], "gold": row["gold"]}
        for row in read(LLMBAR / "judgments.csv")
    }
    each = {"by": ["set", "seat"], "invalid": "count"}
    study = Imported(
        tmp_path,
        {"kind": "choice", "arms": ["1", "2"], "gold": "gold"},
        items=list(items.values()),
        covariates=["set"],
        figures={
            "accuracy": each | {"statistic": "accuracy"},
            "orders": each | {"statistic": "exact_agreement", "raters": "order"},
            "kappa": each | {"statistic": "cohen_kappa", "raters": "order", "chooses": "1"},
            "slots": {"statistic": "same_slot_share", "by": ["seat"]},
        },
        criteria={"locked": {"each": "seat", "figure": "slots", "at_least": 0.9}},
    )
    columns = ["--column=judge=judge", "--column=judge=prompt", "--column=score=choice", "--orders=12,21"]
    study.cli("import", study.id, LLMBAR / "judgments.csv", "--source", "LLMBar", *columns)
    report, published = reported(study), read(LLMBAR / "published.csv")

    assert len(published) == len(rows(report, "accuracy")) == 36
    for row in published:
        key = row["subset"], f"{row['judge']} / {row['prompt']}"
        assert 100 * rows(report, "accuracy")[key]["value"] == pytest.approx(float(row["accuracy_pct"]))
        assert rows(report, "orders")[key]["exact"] == f"{row['agree']}/{row['n']}"
        assert rows(report, "kappa")[key]["value"] == pytest.approx(float(row["kappa_agreement"]))
    assert report["registered"]["verdicts"][0]["tripped_by"] == ["Falcon / CoT"]
    assert report["exploratory"][0]["flags"] == [
        {"seat": "Falcon / CoT", "flag": "position-locked", "detail": "186 of 200 choices name one slot"}
    ]
