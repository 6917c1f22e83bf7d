"""The long runs of `bin/bench stopping`: the real scheduler and ledger, with a simulated judge on a virtual clock."""

import os
import random
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import mean, quantiles
from tempfile import TemporaryDirectory

from benchmarks import targets
from benchmarks.harness import show
from earmark.analysis.statistics.betting import Draw, SideOfBar
from tests.stopping import share_of_bill, verdict_at_the_mean
from tests.support import KEY

GAPS = {"over 20": (0.2, 0.4, 0.08), "10 to 20": (0.1, 0.2, 0.15), "5 to 10": (0.05, 0.1, 0.30)}
RUNS = 30
FAULTY_RUNS = 200
ORDERS = 2000


def in_folder(function, *arguments):
    with TemporaryDirectory() as folder:
        return function(Path(folder), *arguments)


def errs_at_the_mean(seed, size=200):
    test = SideOfBar(0.5, size, 0.05)
    for item in random.Random(seed).sample(range(size), size):
        test.add(Draw(item % 2, item % 2))
    return test.above is True


def main():
    os.environ.update(MARKET_KEY=KEY, EARMARK_NO_PRICE_CHECK="1")
    rows = []
    with ProcessPoolExecutor() as pool:
        for name, (least, most, target) in GAPS.items():
            for scores, is_paired in (("a share against 0.5", False), ("a paired contrast against 0", True)):
                gaps = [least + (most - least) * (run + 0.5) / RUNS for run in range(RUNS)]
                runs = [pool.submit(in_folder, share_of_bill, gap, seed, is_paired) for seed, gap in enumerate(gaps)]
                shares, verdicts = zip(*(run.result() for run in runs), strict=True)
                case, wrong = f"A gap of {name} points, {scores}", RUNS - verdicts.count("held")
                rows.append((case, f"{mean(shares):.1%}", f"{quantiles(shares, n=10)[-1]:.1%}", wrong))
                targets.at_most(f"{case}: share of the bill", mean(shares), target, "{:.1%}")
        title = f"Share of the full bill: 800 items, 32 at once, {RUNS} runs with gaps spread evenly over each range"
        show(title, ("", "Mean", "90th percentile", "Wrong verdicts"), rows)
        alone = mean(pool.map(errs_at_the_mean, range(ORDERS), chunksize=100))
        runs = [pool.submit(in_folder, verdict_at_the_mean, seed) for seed in range(FAULTY_RUNS)]
        faulty = mean(run.result() == "held" for run in runs)
    wrong = {
        f"The test alone, {ORDERS:,} orders": alone,
        f"With slow replies, missing replies and crashes, {FAULTY_RUNS} runs": faulty,
    }
    show("With the bar at the true mean", ("", "Wrong verdicts"), ((case, f"{one:.1%}") for case, one in wrong.items()))
    for case, share in wrong.items():
        targets.at_most(f"{case}: wrong verdicts at the true mean", share, 0.05, "{:.1%}")


if __name__ == "__main__":
    main()
