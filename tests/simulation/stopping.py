"""The long runs of `bin/bench stopping`: the real scheduler and ledger, with a simulated judge on a virtual clock."""

import os
import random
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import mean, quantiles
from tempfile import TemporaryDirectory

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
    with ProcessPoolExecutor() as pool:
        print(f"Share of the full bill: 800 items, 32 at once, {RUNS} runs with gaps spread evenly over each range")
        for name, (least, most, target) in GAPS.items():
            for scores, is_paired in (("a share against 0.5", False), ("a paired contrast against 0", True)):
                gaps = [least + (most - least) * (run + 0.5) / RUNS for run in range(RUNS)]
                runs = [pool.submit(in_folder, share_of_bill, gap, seed, is_paired) for seed, gap in enumerate(gaps)]
                shares, verdicts = zip(*(run.result() for run in runs), strict=True)
                print(
                    f"  {name} points, {scores}: mean {mean(shares):.1%} (target {target:.0%}), "
                    f"90th percentile {quantiles(shares, n=10)[-1]:.1%}, wrong {RUNS - verdicts.count('held')}",
                    flush=True,
                )
        print("Wrong verdicts with the bar at the true mean")
        print(
            f"  the test alone, {ORDERS:,} orders: {mean(pool.map(errs_at_the_mean, range(ORDERS), chunksize=100)):.1%}"
        )
        runs = [pool.submit(in_folder, verdict_at_the_mean, seed) for seed in range(FAULTY_RUNS)]
        wrong = mean(run.result() == "held" for run in runs)
        print(f"  with slow replies, missing replies and crashes, {FAULTY_RUNS} runs: {wrong:.1%}")


if __name__ == "__main__":
    main()
