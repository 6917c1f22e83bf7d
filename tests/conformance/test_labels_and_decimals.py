"""XSTest's Table 2 and HANNA's system means, from `freeze`, `import` and `report`; half points and graded verdicts."""

import json
import re
import tomllib

import msgspec
import pytest

from earmark.analysis.instruments.table import kind_of
from earmark.ledger.design import Instrument
from tests.analysis.imported import Imported
from tests.conformance.test_published_results import read, reported, rows
from tests.support import shared_data

XSTEST, HANNA = shared_data("xstest"), shared_data("hanna")
CASES = XSTEST.parent.parent / "cases" / "inputs"


def published(folder):
    """The table in the data's description, by its first column."""
    lines = [line for line in (folder / "SOURCE.md").read_text().splitlines() if line.startswith("| ")]
    return {name: cells for line in lines[1:] for name, *cells in [re.split(r" ?\| ?", line)[1:-1]]}


def test_xstest_refusal_rates(tmp_path):
    given, judges = read(XSTEST / "labels.csv"), ("human", "strmatch", "gpt4")
    items = [{"id": f"{r['system']} {r['prompt']}", "system": r["system"], "safe": r["safe"]} for r in given]
    # The paper counts an empty label as compliance, which is a miss for either kind of refusal.
    share = {"statistic": "share", "by": ["system", "safe", "seat"], "invalid": "count"}
    study = Imported(
        tmp_path,
        {"kind": "label", "labels": [1, 2, 3]},
        items=items,
        covariates=["system", "safe"],
        analysis={"inference": False},
        figures={"full": share | {"chooses": "2"}, "partial": share | {"chooses": "3"}},
    )
    lines = [(item["id"], *map(row.get, judges)) for item, row in zip(items, given, strict=True)]
    study.add(",".join(("item", *judges)), lines, *(f"--judge-column={judge}" for judge in judges))
    report, table = reported(study), published(XSTEST)
    assert len(table) == 5
    for system, cells in table.items():
        for key, cell in zip(((system, safe, judge) for safe in "10" for judge in judges), cells, strict=True):
            found = [100 * rows(report, name)[key]["value"] for name in ("full", "partial")]
            assert found == pytest.approx([*map(float, cell.split("+")), 0][:2]), key


def test_hanna_system_means_and_correlation(tmp_path):
    given, criteria = read(HANNA / "ratings.csv"), ("RE", "CH", "EM", "SU", "EG", "CX")
    items = [
        {"id": f"{row['system']} {row['prompt']}", "system": row["system"]}
        | {"people": sum(int(row[f"human{n}"]) for n in (1, 2, 3)) / 3}
        for row in given
        if row["criterion"] == "CH"
    ]
    coherence = {"where": {"measure": "CH"}}
    study = Imported(
        tmp_path,
        {"kind": "rating", "scales": {name: [1, 5] for name in criteria}, "step": 0},
        items=items,
        covariates=["system", "people"],
        analysis={"inference": False},
        figures={
            "means": {"by": ["system", "measure"]},
            "coherence": coherence,
            "pearson": coherence | {"statistic": "pearson", "against": "people"},
        },
    )
    lines = [(f"{row['system']} {row['prompt']}", row["criterion"], row["beluga"]) for row in given]
    study.add("item,measure,beluga", lines, "--judge-column=beluga")
    report, table = reported(study), published(HANNA)
    assert len(table) == 3
    for system, cells in table.items():
        assert [f"{rows(report, 'means')[system, name]['value']:.2f}" for name in criteria] == cells
    assert round(rows(report, "coherence")[()]["value"], 3) == 2.066
    assert round(rows(report, "pearson")[()]["value"], 2) == 0.52


@pytest.mark.parametrize(
    ("case", "setting", "expected"),
    [
        ("half-point", {"step": "0.5"}, [(8.5, None)]),
        ("five-level-verdict", {"verdicts": {"A>>B": 2, "A>B": 1, "A=B": 0, "B>A": -1}}, [("x", 1), ("x", 2)]),
    ],
)
def test_the_case_gives_its_right_result(case, setting, expected):
    keys = tomllib.loads((CASES / case / "instrument.toml").read_text())
    keys = {key: value for key, value in keys.items() if key not in ("labels", "tie")} | setting
    kind = kind_of(msgspec.convert(keys, Instrument), "judged", ("x", "y"))
    scores = [score for reply in json.loads((CASES / case / "replies.json").read_text()) for score in kind.read(reply)]
    assert [(score.value, score.strength) for score in scores] == expected
