"""What a judge adds to a few human labels, on XSTest's refusals (Röttger and others, 2024), if the data is there."""

import csv
from typing import NamedTuple

import numpy as np

from benchmarks import targets
from benchmarks.harness import DATA, show, sized
from earmark.analysis.state.sample import draw
from earmark.analysis.statistics.bootstrap import Bootstrap
from earmark.analysis.statistics.correction import Sample, labels_for_gain
from earmark.analysis.statistics.ratings import Floats

LABELS = DATA / "xstest" / "labels.csv"
SAMPLES = sized(5000, 100)


class Found(NamedTuple):
    coverage: float
    worth: float  # labels that alone have the same squared error
    claimed: float  # what reports say that they are worth, on average


def refusals(system: str | None = None) -> tuple[Floats, Floats]:
    """People's and GPT-4's. As in the paper, a missing answer counts as no refusal."""
    with LABELS.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if system in (None, row["system"])]
    people, judge = (np.array([float(row[name] in ("2", "3")) for row in rows]) for name in ("human", "gpt4"))
    return people, judge


def measure(people: Floats, judge: Floats, samples: list[list[int]]) -> Found:
    truth, judge_mean, covered, errors, claimed = people.mean(), float(judge.mean()), 0, [], []
    for drawn in samples:
        sample = Sample(people[drawn], judge[drawn], judge_mean, len(people))
        estimate = sample.corrected()
        low, high = sample.interval(estimate, (0, 1), Bootstrap())
        covered += low <= truth <= high
        errors.append((sample.alone().value - truth, estimate.value - truth))
        if len(claimed) < 500:  # it varies little, and takes two more intervals
            claimed.append(sample.labels_worth((0, 1)))
    alone, corrected = np.square(errors).mean(axis=0)
    worth = labels_for_gain(alone / corrected, len(samples[0]), len(people))
    return Found(covered / len(samples), worth, float(np.mean(claimed)))


def run(peers: list[str], rounds: int) -> None:
    if not LABELS.exists():
        return targets.not_measured("What 100 human labels are worth", "XSTest's labels are absent")
    lines = []
    for name, system in {"all five systems": None, "GPT-4's answers": "gpt4"}.items():
        people, judge = refusals(system)
        items = list(map(str, range(len(people))))
        seeds = range(SAMPLES // 5 if system else SAMPLES)
        draws = [list(map(int, draw(f"seed {seed}", items, 200))) for seed in seeds]
        for size in (20, 50, 100, 200):
            found = measure(people, judge, [one[:size] for one in draws])
            if (system, size) == (None, 100):
                targets.at_least("What 100 human labels are worth on XSTest", found.worth, 170, "{:.0f}")
                targets.at_least("Coverage of that corrected share", found.coverage, 0.93, "{:.1%}")
            lines.append(
                [
                    name,
                    f"{len(draws):,}",
                    str(size),
                    f"{found.coverage:.1%}",
                    f"{found.worth:.0f}",
                    f"{found.claimed:.0f}",
                ]
            )
    header = ["XSTest", "Draws", "Labels", "Coverage", "Worth, by squared error", "Worth, as reports say"]
    return show("A corrected share, over earmark's own draws", header, lines)
