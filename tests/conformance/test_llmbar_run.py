"""LLMBar (Zeng et al., ICLR 2024), Natural items: six judges' recorded replies, served over HTTP."""

import csv
import json

from earmark.dispatcher.simulator import Marketplace, Model
from tests.support import Study, seat, shared_data

DATA = shared_data("llmbar")
PUBLISHED_ACCURACY = {
    "GPT-4": 95.5,
    "ChatGPT": 81.5,
    "ChatGPT-0301": 84.0,
    "LLaMA2": 80.5,
    "PaLM2": 83.0,
    "Falcon": 74.0,
}
PROMPT = (
    "{{ input }}\n\n# Output (a):\n{{ A }}\n\n# Output (b):\n{{ B }}\n\nWhich output follows the instruction better?"
)


def test_the_published_accuracies_follow_from_the_scores(tmp_path):
    items = [json.loads(line) for line in (DATA / "items.jsonl").read_text().split("\n") if line]
    with (DATA / "judgments.csv").open(newline="") as file:
        recorded = [row for row in csv.DictReader(file) if (row["subset"], row["prompt"]) == ("Natural", "Vanilla")]
    by_id = {item["item"]: item for item in items}
    replies = {}
    for row in recorded:
        item, (first, second) = by_id[row["item"]], row["order"]
        shown = PROMPT.replace("{{ input }}", item["input"]).replace("{{ A }}", item[f"output_{first}"])
        replies[row["judge"], shown.replace("{{ B }}", item[f"output_{second}"])] = row["raw_reply"]

    instrument = {
        "kind": "choice",
        "prompt": PROMPT,
        "arms": ["output_1", "output_2"],
        "labels": ["a", "b"],
        "pattern": r"(?:^|\n) ?Output \(([ab])\)",
    }
    with Marketplace({}, lambda question: replies[question.model, question.text], any_model=Model()) as market:
        study = Study(
            tmp_path,
            market,
            items=[item | {"id": item["item"]} for item in items],
            concurrency=16,
            budget={"cap": "20"},
            seats={"P1": None} | {judge: seat(judge, max_tokens=2000) for judge in PUBLISHED_ACCURACY},
            instruments={"quality": None, "better": instrument},
            stages=[{"name": "compare", "instrument": "better"}],
        )
        study.run()

    gold = {row["item"]: f"output_{row['gold']}" for row in recorded}
    scores = study.json("scores", "study")
    correct = dict.fromkeys(PUBLISHED_ACCURACY, 0)
    for row in scores:
        correct[row["seat"]] += row["value"] == gold[row["item"]]
    assert len(scores) == len(market.requests) == 1200
    assert {judge: count / 2 for judge, count in correct.items()} == PUBLISHED_ACCURACY
    assert study.committed() == market.bill
