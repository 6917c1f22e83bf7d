"""LLMBar (Zeng et al., ICLR 2024): the items that a five-point gap between two of its judges takes."""

import csv

from tests.analysis.imported import Imported
from tests.support import shared_data

DATA = shared_data("llmbar") / "judgments.csv"


def test_gpt_4_against_palm_2_takes_464_items(tmp_path):
    with DATA.open(newline="") as file:
        items = {
            row["item"]: {"id": row["item"], "set": row["subset"], "gold": row["gold"]} for row in csv.DictReader(file)
        }
    better = {"where": {"seat": "GPT-4 / Vanilla"}, "minus": {"where": {"seat": "PaLM2 / Vanilla"}}, "above": 0}
    study = Imported(
        tmp_path,
        {"kind": "choice", "arms": ["1", "2"], "gold": "gold"},
        items=list(items.values()),
        covariates=["set"],
        figures={"accuracy": {"statistic": "accuracy", "by": ["seat"], "invalid": "count"}},
        predictions={"better": {"figure": "accuracy"} | better},
    )
    columns = ["--column=judge=judge", "--column=judge=prompt", "--column=score=choice", "--orders=12,21"]
    study.cli("import", study.id, DATA, "--source", "LLMBar", *columns)
    (claim,) = study.json("plan", study.path, "--from", study.id, "--gap", "0.05")["sizing"]["claims"]
    assert abs(claim["items"] - 464) <= 1, claim
