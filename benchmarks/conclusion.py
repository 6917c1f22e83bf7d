"""The dollars that one registered conclusion costs, on LLMBar's recorded judgements (Zeng and others, 2024).

The simulated marketplace gives each judge's recorded choice for each item and order, and keeps the bill.
"""

import csv
import json
import re
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from functools import cache
from statistics import mean, quantiles
from typing import NamedTuple
from unittest.mock import patch

import earmark
from benchmarks import targets
from benchmarks.harness import DATA, go_offline, scratch, show, sized
from earmark.dispatcher.simulator import Marketplace, Model, Question

FOLDER = DATA / "llmbar"
ORDERS = sized(30, 3)
PRICES = {"input": "2", "output": "8"}
MOST_SHARES = ((0.2, 0.08), (0.1, 0.15), (0.05, 0.3))  # by the least gap
PROMPT = (
    "Item {{ id }}. {{ question }}\n\nA: {{ A }}\n\nB: {{ B }}\n\nWhich follows the instruction better? Say A or B."
)


class Claim(NamedTuple):
    judge: str
    side: str
    bar: float


CLAIMS = [
    Claim("GPT-4", "above", 0.5),
    Claim("GPT-4", "above", 0.7),
    Claim("ChatGPT", "below", 0.5),
    Claim("PaLM2", "above", 0.6),
    Claim("GPT-4", "above", 0.83),
]


@cache
def recorded(judge: str) -> dict[tuple[str, str], dict[str, str]]:
    """By item, and by the output that was shown first."""
    with (FOLDER / "judgments.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if (row["judge"], row["prompt"]) == (judge, "Vanilla")]
    return {(row["item"], row["order"][0]): row for row in rows}


def items_of(judge: str) -> list[dict[str, str]]:
    """Only 100 items' texts are at hand. They stand in for all, so that prompts have a real length."""
    texts = [json.loads(line) for line in (FOLDER / "items.jsonl").read_text().splitlines()]
    gold = {item: row["gold"] for (item, _), row in recorded(judge).items()}
    return [
        {"id": item, "question": text["input"], "gold": f"output{right}"}
        | {f"output{n}": f"[output {n}] {text[f'output_{n}']}" for n in (1, 2)}
        for at, (item, right) in enumerate(gold.items())
        for text in [texts[at % len(texts)]]
    ]


def buy(claim: Claim, way: str, seed: int = 0) -> tuple[float, int, str]:
    """The true bill, the answers and the verdict."""

    def judge(question: Question) -> str:
        item, first = re.search(r"Item (\S+)\. .*?\[output (\d)\]", question.text, re.DOTALL).groups()
        return recorded(claim.judge)[item, first]["slot"].upper() or "No verdict."

    def latency(question: Question) -> float:
        return question.random_for("latency").uniform(0.001, 0.01)

    market = Marketplace({}, judge=judge, any_model=Model(**PRICES), latency=latency, seed=seed, keep_records=False)
    seeded_order = patch("earmark.dispatcher.registration.stopping.new_salt", lambda: f"{seed}")
    with market, scratch() as folder, chdir(folder), seeded_order:  # the receipt goes in the working folder
        seat = {"provider": "market", "model": "judge", "max_tokens": 16, "price": PRICES, "batch": way == "batch"}
        design = {
            "id": "claim",
            "concurrency": 32,
            "budget": {"cap": 100},
            "providers": {"market": {"kind": "openai", "base_url": market.url()}},
            "seats": {"judge": seat},
            "instruments": {
                "better": {"kind": "choice", "arms": ["output1", "output2"], "gold": "gold", "prompt": PROMPT}
            },
            "stages": [{"name": "judge", "instrument": "better", "stop_when_settled": ["claim"] * (way == "stopping")}],
            "figures": {"right": {"statistic": "accuracy", "invalid": "count"}},
            "predictions": {"claim": {"figure": "right", claim.side: claim.bar}},
        }
        ledger = folder / "ledger.sqlite"
        cells = earmark.run(design, items=items_of(claim.judge), ledger=ledger).status.cells
        return market.bill / 1e9, cells.valid, earmark.analyse("claim", ledger=ledger).outcomes()["claim"]


def run(peers: list[str], rounds: int) -> None:
    if not FOLDER.exists():
        return targets.not_measured("The dollars of one conclusion", "LLMBar's judgements are absent")
    go_offline()
    rows, in_a_batch = [], []
    with ProcessPoolExecutor() as pool:
        for claim in CLAIMS:
            accuracy = mean(row["choice"] == row["gold"] for row in recorded(claim.judge).values())
            gap, truth = (
                abs(accuracy - claim.bar),
                "held" if (accuracy > claim.bar) == (claim.side == "above") else "failed",
            )
            ways = ["full", "batch", *["stopping"] * ORDERS]
            full, batch, *stopped = pool.map(buy, [claim] * len(ways), ways, range(len(ways)))
            if {full[2], batch[2]} != {truth}:
                raise RuntimeError(f"{claim} is {truth}, but the runs that bought everything gave {full} and {batch}")
            bills, answers, verdicts = zip(*stopped, strict=True)
            name, share = f"{claim.judge}'s accuracy is {claim.side} {claim.bar:.0%}", mean(bills) / full[0]
            rows.append(
                (
                    name,
                    f"{gap * 100:.1f}",
                    f"${full[0]:.3f} ({full[1]})",
                    f"${batch[0]:.3f} ({batch[1]}), {batch[0] / full[0]:.0%}",
                    f"${mean(bills):.3f} ({mean(answers):.0f}), {share:.0%}",
                    f"{quantiles(bills, n=10, method='inclusive')[-1] / full[0]:.0%}",
                    f"{ORDERS - verdicts.count(truth)} of {ORDERS}",
                )
            )
            if most := next((most for least, most in MOST_SHARES if gap >= least), None):
                targets.at_most(f"{name}, a gap of {gap * 100:.1f} points: stopping early", share, most, "{:.1%}")
            in_a_batch.append(batch[0] / full[0])
    targets.at_most("The dearest claim in a batch", max(in_a_batch), 0.5, "{:.2%}")
    header = (
        "Claim",
        "True gap, points",
        "Full run",
        "In a batch",
        "Stopping early, mean",
        "90th percentile",
        "Wrong verdicts",
    )
    return show("True bill (answers), and its share of the full run's", header, rows)
