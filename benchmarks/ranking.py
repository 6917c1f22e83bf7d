"""What a ranking adds to a report, and how often its intervals hold the truth, on simulated votes."""

import json
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
from scipy.special import expit

from benchmarks import targets
from benchmarks.harness import EARMARK, measure, scratch, show, sized
from earmark.analysis.statistics.bradley_terry import Fit, Unrankable, Votes

ARMS, ITEMS, VOTES = 50, sized(2000, 100), sized(100_000, 5000)
SIZES = (5, 10, 20, 50, 200)
SAMPLES = sized(1000, 50)
STRENGTHS = np.array([0.6, 0.2, -0.2, -0.6])
KINDS = {"Independent": (0.0, 1), "An item's votes agree": (1.5, 1), "The same, in items of uneven size": (1.5, 6)}
FIGURES = {
    "No ranking": "",
    "A ranking": '[figures.ranking]\nstatistic = "bradley_terry"',
    "With both controls": '[figures.ranking]\nstatistic = "bradley_terry"\ncontrol = ["length", "position"]',
}


def run(peers: list[str], rounds: int) -> None:
    with scratch() as folder:
        seconds = _report_seconds(folder, rounds)
    rows = ([name, f"{one:.2f}", f"{one - seconds['No ranking']:.2f}"] for name, one in seconds.items())
    show(f"`earmark report` on {VOTES:,} votes between {ARMS} systems", ["Figure", "Seconds", "Added"], rows)
    for name in list(FIGURES)[1:]:
        targets.at_most(f"{name}: added to a report", seconds[name] - seconds["No ranking"], 2, "{:.2f} s")
    with ProcessPoolExecutor() as pool:
        running = {name: [pool.submit(coverage, n, SAMPLES, *kind) for n in SIZES] for name, kind in KINDS.items()}
        found = {name: [one.result()[0] for one in own] for name, own in running.items()}
    targets.at_least("Lowest coverage of a strength", min(map(min, found.values())), 0.93, "{:.1%}")
    show(
        f"Coverage of 95% intervals of four strengths, over {SAMPLES:,} samples",
        ["Votes", *(f"{n} items" for n in SIZES)],
        ([name, *(f"{one:.1%}" for one in own)] for name, own in found.items()),
    )


def _report_seconds(folder: Path, rounds: int) -> dict[str, float]:
    random, arms = np.random.default_rng(0), [f"system{n}" for n in range(ARMS)]
    lengths, strengths = random.integers(10, 100, (ITEMS, ARMS)), random.normal(0, 0.7, ARMS)
    items = [
        {"id": n} | {arm: "x" * size for arm, size in zip(arms, own, strict=True)} for n, own in enumerate(lengths)
    ]
    (folder / "items.json").write_text(json.dumps(items))
    first = random.integers(ARMS, size=VOTES)
    second = (first + random.integers(1, ARMS, VOTES)) % ARMS
    winner = np.where(random.random(VOTES) < expit(strengths[first] - strengths[second]), "first", "second")
    lines = (f"{n % ITEMS},{arms[first[n]]},{arms[second[n]]},{winner[n]}\n" for n in range(VOTES))
    (folder / "votes.csv").write_text("item,first,second,winner\n" + "".join(lines))
    ledgers = {name: ("--ledger", folder / f"{number}.sqlite") for number, name in enumerate(FIGURES)}
    for name, figure in FIGURES.items():
        design = ledgers[name][1].with_suffix("") / "design.toml"  # a folder each, since a freeze leaves a receipt
        design.parent.mkdir()
        design.write_text(
            'id = "votes"\nitems = "../items.json"\nbudget = { cap = 0 }\n'
            'stages = [{ name = "vote", instrument = "better", imported = true }]\n'
            f'instruments.better = {{ kind = "choice", arms = {json.dumps(arms)} }}\n{figure}'
        )
        measure(EARMARK, "freeze", design, *ledgers[name])
        measure(EARMARK, "import", "votes", folder / "votes.csv", "--source", "simulated", *ledgers[name])
    report = EARMARK, "report", "votes", "--out", folder / "report"
    timed = [{name: measure(*report, *ledger).seconds for name, ledger in ledgers.items()} for _ in range(rounds)]
    return {name: median(one[name] for one in timed) for name in FIGURES}


def coverage(items: int, samples: int, spread: float, largest: int) -> tuple[float, float]:
    """The share of intervals that hold the truth, and their median width.

    An item has 1 to `largest` votes on each pair in each order. Each arm's quality varies between items by
    `spread`, and the truth is then the fit to 20,000 items.
    """
    random = np.random.default_rng(items)
    truth = Fit(_sample(random, 20_000, spread, 1), {}).terms if spread else STRENGTHS
    held, widths = [], []
    for _ in range(samples):
        try:
            fit = Fit(_sample(random, items, spread, largest), {})
        except Unrankable:
            continue
        for arm, value in enumerate(truth):
            if ends := fit.uncertainty(arm, 0.025)[1][0]:
                held.append(ends[0] <= value <= ends[1])
                widths.append(ends[1] - ends[0])
    return float(np.mean(held)), float(np.median(widths))


def _sample(random: np.random.Generator, items: int, spread: float, largest: int) -> Votes:
    sides = np.nonzero(1 - np.eye(len(STRENGTHS)))
    rounds = np.repeat(np.arange(items), random.integers(1, largest + 1, items))
    item, (first, second) = np.repeat(rounds, len(sides[0])), (np.tile(side, len(rounds)) for side in sides)
    quality = STRENGTHS + random.normal(0, spread, (items, len(STRENGTHS)))
    won = random.random(len(item)) < expit(quality[item, first] - quality[item, second])
    return Votes("abcd", first, second, won.astype(float), np.ones(len(item)), item)
