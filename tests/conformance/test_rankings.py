"""The rankings of LLMFAO and PandaLM, from `freeze`, `import` and `report`."""

from collections import defaultdict
from math import exp

import pytest

from tests.analysis.imported import Imported
from tests.conformance.test_published_results import read, reported, rows
from tests.support import shared_data

LLMFAO, PANDALM = shared_data("llmfao"), shared_data("pandalm")


def test_pandalms_strengths_and_errors_clustered_by_prompt(tmp_path):
    expected = {
        "llama-7b": (0.6954, 0.1172),
        "pythia-6.9b": (0.0864, 0.1026),
        "bloom-7b": (-0.0128, 0.1072),
        "opt-7b": (-0.2143, 0.1034),
        "cerebras-gpt-6.7B": (-0.5546, 0.1119),
    }
    study = Imported(
        tmp_path,
        {"kind": "choice", "arms": sorted(expected)},
        items=[{"id": row["item"], "prompt": row["prompt"]} for row in read(PANDALM / "choices.csv")],
        covariates=["prompt"],
        analysis={"cluster": "prompt"},
        figures={"ranking": {"statistic": "bradley_terry"}},
    )
    people = [f"--judge-column=human{n}" for n in (1, 2, 3)]
    study.cli("import", study.id, PANDALM / "choices.csv", "--source", "PandaLM", "--winners", "1,2,0", *people)
    found = rows(reported(study), "ranking")
    assert [arm for (arm,) in found] == list(expected)
    for (arm,), row in found.items():
        assert (row["value"], row["standard_error"]) == pytest.approx(expected[arm], abs=5e-5)
        assert 1.96 < (row["interval"][1] - row["value"]) / row["standard_error"] < 2.06


def test_llmfaos_converged_scores_and_the_effects_of_length_and_position(tmp_path):
    systems = {row["system"]: row for row in read(LLMFAO / "published.csv")}
    pairs = {row["pair"]: row for row in read(LLMFAO / "pairs.csv")}
    texts, raters = defaultdict(dict), ("crowd", "gpt4", "gpt3")
    for row in pairs.values():
        for side in ("left", "right"):
            texts[row["prompt"]][systems[row[side]]["name"]] = "x" * int(row[f"{side}_chars"])
    study = Imported(
        tmp_path,
        {"kind": "choice", "arms": [row["name"] for row in systems.values()]},
        items=[{"id": prompt, **own} for prompt, own in texts.items()],
        stages=[{"name": rater, "instrument": "quality", "imported": True} for rater in raters],
        figures={"ranking": {"statistic": "bradley_terry", "by": ["stage"], "control": ["length", "position"]}},
    )
    votes = [("crowd", pairs[row["pair"]], row["score"]) for row in read(LLMFAO / "crowd.csv")]
    votes += [(rater, row, row[rater]) for rater in raters[1:] for row in pairs.values()]
    lines = [
        (by, of["prompt"], systems[of["left"]]["name"], systems[of["right"]]["name"], won) for by, of, won in votes
    ]
    study.add("stage,item,left,right,winner", lines, "--winners", "1,0,0.5")

    # The top score, the largest gap from the published ones, and the two effects. The published gpt4 had not converged.
    expected = {
        "crowd": (0.041218, 0.000003, 0.0888, 0.0901),
        "gpt4": (0.200231, 0.007311, -0.5663, -0.3486),
        "gpt3": (0.045341, 0.000003, 0.7402, 0.8924),
    }
    rankings = reported(study)["registered"]["figures"]["ranking"]["rankings"]
    for rater, ranking in zip(raters, rankings, strict=True):
        odds = {row["key"][0]: exp(row["value"]) for row in ranking["uncontrolled"]["rows"]}
        scores = {name: one / sum(odds.values()) for name, one in odds.items()}
        gap = max(abs(scores[row["name"]] - float(row[rater])) for row in systems.values())
        assert (max(scores.values()), gap) == pytest.approx(expected[rater][:2], abs=1e-6)
        assert [row["value"] for row in ranking["board"]["effects"]] == pytest.approx(expected[rater][2:], abs=5e-5)
