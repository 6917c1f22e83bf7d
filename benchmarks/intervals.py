"""How often the default 95% intervals hold the truth, on simulated scores."""

import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from benchmarks import coverage, targets
from benchmarks.coverage import DEFAULT, ORDINARY, PANELS, SHARES, SKEWED, Tally
from benchmarks.harness import show, sized
from earmark.analysis.statistics.bounded_mean import interval_of_mean
from earmark.analysis.statistics.judges import agreement_of
from earmark.analysis.statistics.ratings import Ratings

SIZES = (5, 7, 20, 50, 100, 500)
MEAN_SAMPLES = sized(1000, 50)
AGREEMENT_SIZES = (5, 20, 100, 500)
AGREEMENT_SAMPLES = sized(200, 10)
MANY_ITEMS = 250_000


def run(peers: list[str], rounds: int) -> None:
    header = [f"n = {n}" for n in SIZES]
    shares = ([f"{share:.0%}", *(f"{coverage.of_share(share, n).coverage:.1%}" for n in SIZES)] for share in SHARES)
    show("Coverage of a share, exactly", ["Share", *header], shares)
    lowest = min(coverage.of_share(share, n).coverage for share in SHARES for n in SIZES)
    targets.at_least("Lowest coverage of a share", lowest, 0.93, "{:.1%}")

    scales = {name: (scale, 1) for name, scale in (ORDINARY | SKEWED).items()}
    scales["at the ceiling, in clusters of 1 to 10"] = SKEWED["1 to 7, at the ceiling"], 10
    means, covered, ordinary_widths = [], [], []
    for name, (scale, largest) in scales.items():
        found = {n: coverage.of_mean(scale, n, MEAN_SAMPLES, largest) for n in SIZES}
        covered += [one.coverage for one in found.values()]
        ordinary_widths += [found[n].width for n in (100, 500) if name in ORDINARY]
        widths = [f"{found[n].width:.2f}" if largest == 1 else "" for n in (100, 500)]
        means.append([name, *(f"{one.coverage:.1%}" for one in found.values()), *widths])
    show(
        f"Coverage of a mean, over {MEAN_SAMPLES:,} samples",
        ["Scale", *header, "Width over t's at 100", "at 500"],
        means,
    )
    targets.at_least("Lowest coverage of a mean", min(covered), 0.93, "{:.1%}")
    targets.at_most("Width over Student's t, ordinary scales from 100 items", max(ordinary_widths), 1.1, "{:.2f}x")

    studies = {name: partial(coverage.of_agreement, panel) for name, panel in PANELS.items()}
    studies["at the ceiling, scale not declared"] = _undeclared
    studies["score against length"] = coverage.of_correlation
    with ProcessPoolExecutor() as pool:
        running = {
            name: [pool.submit(study, n, AGREEMENT_SAMPLES) for n in AGREEMENT_SIZES] for name, study in studies.items()
        }
        cases = {name: [one.result() for one in own] for name, own in running.items()}
    show(
        f"Coverage of agreement and correlation, over {AGREEMENT_SAMPLES} samples: all statistics (the worst one)",
        ["Judges", *(f"n = {n}" for n in AGREEMENT_SIZES)],
        ([name, *map(_all_and_worst, own)] for name, own in cases.items()),
    )
    lowest = min(one.coverage for own in cases.values() for found in own for one in found.values())
    what = f"Lowest coverage of any agreement or correlation, {AGREEMENT_SAMPLES} samples each"
    targets.at_least(what, lowest, 0.93, "{:.1%}")
    show(f"Seconds at {MANY_ITEMS:,} items", ["Interval", "Seconds"], _timings())


def _undeclared(items: int, samples: int) -> dict[str, Tally]:
    return coverage.of_agreement(PANELS["1 to 7, at the ceiling"], items, samples, False)


def _all_and_worst(found: dict[str, Tally]) -> str:
    covered = [one.coverage for one in found.values()]
    return f"{np.average(covered, weights=[one.given for one in found.values()]):.1%} ({min(covered):.1%})"


def _timings() -> list[tuple[str, str]]:
    random = np.random.default_rng(0)
    scores = random.integers(1, 8, (MANY_ITEMS, 3)).tolist()
    ratings = Ratings.from_rows(
        (str(item), str(at), one) for item, own in enumerate(scores) for at, one in enumerate(own)
    )
    start = time.process_time()
    interval_of_mean(random.random(MANY_ITEMS), np.ones(MANY_ITEMS), (0, 1), DEFAULT)
    middle = time.process_time()
    agreement_of(ratings, DEFAULT)
    return [
        ("A mean of distinct values", f"{middle - start:.2f}"),
        ("All agreement of three judges", f"{time.process_time() - middle:.2f}"),
    ]
