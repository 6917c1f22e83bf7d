"""Run many seeds: `python -m tests.simulation --seeds 10000 --jobs 2`. Replay one, step by step: `--seed N`."""

import json
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import click

from tests.simulation.batches import simulate_batches
from tests.simulation.pilots import simulate_pilots
from tests.simulation.simulation import simulate

FAILURES_SHOWN = 10


@click.command(help=__doc__)
@click.option("--seeds", type=click.IntRange(1), default=1000, show_default=True, help="How many to run.")
@click.option("--first", type=int, default=0, help="The seed to begin with.")
@click.option("--jobs", type=click.IntRange(1), default=1, help="Processes to run them in.")
@click.option("--seed", type=int, help="Replay this one, printing each step.")
@click.option("--batches", is_flag=True, help="Simulate seats that use batch APIs.")
@click.option("--pilots", is_flag=True, help="Simulate pilots and the freeze that follows them.")
@click.option("--json", "as_json", is_flag=True, help="Print the counts as JSON.")
def main(seeds, first, jobs, seed, batches, pilots, as_json):
    world = simulate_pilots if pilots else simulate_batches if batches else simulate
    if seed is not None:
        world(seed, trace=print)
        return
    counts, failures, started = Counter(), {}, time.perf_counter()
    numbers = range(first, first + seeds)
    with ProcessPoolExecutor(jobs) as pool:
        for number, (counted, failure) in zip(
            numbers, pool.map(partial(_try_seed, world), numbers, chunksize=20), strict=True
        ):
            counts += counted
            if failure:
                failures[number] = failure
    report = {"seeds": seeds, "failed": len(failures), "seconds": round(time.perf_counter() - started, 1)}
    for name, count in sorted(counts.items()):
        group, _, member = name.partition(".")
        if member:
            report.setdefault(group, {})[member] = count
        else:
            report[name] = count
    if as_json:
        click.echo(json.dumps(report | {"failures": failures}, indent=2))
    else:
        _print(report, failures, " --pilots" * pilots + " --batches" * batches)
    raise SystemExit(bool(failures))


def _try_seed(world, seed):
    """The counts, or else what went wrong."""
    try:
        return world(seed), ""
    except Exception as error:
        return Counter(), f"{type(error).__name__}: {error}"


def _print(report, failures, option):
    for name, value in report.items():
        click.echo(f"{name:<26}{sum(value.values()) if isinstance(value, dict) else value:>12,}")
        for member, count in value.items() if isinstance(value, dict) else ():
            click.echo(f"  {member:<24}{count:>12,}")
    for number, failure in list(failures.items())[:FAILURES_SHOWN]:
        click.echo(f"python -m tests.simulation{option} --seed {number}\n  {failure}")


if __name__ == "__main__":
    main()
