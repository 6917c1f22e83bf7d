"""`bin/bench`. Every figure is against the simulated marketplace on loopback."""

import multiprocessing
import os
import platform
import signal
import sys
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from sqlite3 import sqlite_version
from tempfile import TemporaryDirectory

import click

from benchmarks import targets
from benchmarks.harness import OPTIONS, PEERS

SECTIONS = [
    *("conclusion", "money", "calls", "gateway", "log", "sizes"),
    *("ranking", "stopping", "correction", "intervals", "million"),
]
MOST_SECONDS = 1800  # a section that takes longer has hung


def _section(name: str, file: Path, peers: list[str], rounds: int) -> None:
    os.setpgid(0, 0)  # so that its servers end with it
    os.environ[targets.FILE] = str(file)
    import_module(f"benchmarks.{name}").run(peers, rounds)


def _run_apart(name: str, file: Path, peers: list[str], rounds: int) -> None:
    """In a process of its own, so that a failure ends only this section."""
    print(f"\n## `{name}`")
    file.touch()
    started = time.perf_counter()
    process = multiprocessing.get_context("fork").Process(target=_section, args=(name, file, peers, rounds))
    process.start()
    try:
        process.join(MOST_SECONDS)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    if process.exitcode != 0:
        os.environ[targets.FILE] = str(file)
        targets.not_measured("Its other targets", "the section failed")
    print(f"\n`{name}` {'took' if process.exitcode == 0 else 'FAILED after'} {time.perf_counter() - started:.0f} s.")


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice([*SECTIONS, "simulation"]))
@click.option("--peers/--no-peers", default=True, help="Without them, only the SDK loops are compared.")
@click.option("--rounds", default=3, show_default=True, help="Races are repeated, and the median is shown.")
@click.option("--quick", is_flag=True, help="Small inputs, to try the benchmark itself. The figures mean little.")
@click.option("--cells", multiple=True, type=click.IntRange(54), help="A size for `sizes`. Repeat it for several.")
@click.option("--keep", is_flag=True, help="Keep the ledgers and designs, for a profiler.")
def main(sections: tuple[str, ...], peers: bool, rounds: int, quick: bool, cells: tuple[int, ...], keep: bool) -> None:
    """Measure earmark beside its peers, which are installed in environments of their own on first use.

    It prints Markdown, ends with the targets met and those missed, and exits 1 if there is a miss.

    \b
    conclusion  the dollars that one registered conclusion costs, on real judgements
    money       bills and answers under a cap, and after a crash
    calls       calls a second, memory, time to the first request and log size
    gateway     the daemon's gateway beside LiteLLM's proxy
    log         appending and replaying events
    sizes       each command, Python call and HTTP route at 54, 10,000 and 100,000 cells
    ranking     what ranking 50 systems adds to a report, and the coverage of its intervals
    stopping    the share of the bill that an early stop needs, and its wrong verdicts
    correction  what a judge adds to a few human labels
    intervals   how often 95% intervals hold the truth, on simulated scores
    million     audit, export, verify and the daemon's start with a million events
    simulation  10,000 seeds of the fault simulation; it runs only when named
    """
    sys.stdout.reconfigure(line_buffering=True)
    OPTIONS.quick, OPTIONS.cells, OPTIONS.keep = quick, cells, keep
    print(f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}, SQLite {sqlite_version}")
    started = time.perf_counter()
    with TemporaryDirectory() as folder:
        files = {name: Path(folder, name) for name in sections or SECTIONS}
        for name, file in files.items():
            _run_apart(name, file, list(PEERS) if peers else [], rounds)
        print(f"\n## Targets\n\nThe run took {(time.perf_counter() - started) / 60:.1f} minutes.")
        missed = targets.show_all("NOT at the targets' sizes" if quick or cells else "Every target", files)
    sys.exit(1 if missed else 0)


main(prog_name="bin/bench")
