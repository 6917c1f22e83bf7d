"""`bin/bench`. Every figure is against the simulated marketplace on loopback."""

import os
import platform
from importlib import import_module
from sqlite3 import sqlite_version

import click

from benchmarks.harness import PEERS

SECTIONS = ["calls", "money", "log", "gateway", "sizes", "million", "intervals", "stopping", "ranking", "simulation"]


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS))
@click.option("--peers/--no-peers", default=True, help="Without them, only the bare SDK loop is compared.")
@click.option("--rounds", default=3, show_default=True, help="Races are repeated, and the median is shown.")
def main(sections: tuple[str, ...], peers: bool, rounds: int) -> None:
    """Measure earmark beside its peers, which are installed in environments of their own on first use.

    \b
    calls       calls a second, memory, start-up and log size
    money       overspend under a cap, and paying twice after a crash
    log         appending and replaying events
    gateway     the daemon's gateway: added latency, calls a second, memory
    sizes       each command, Python call and HTTP route at 54, 10,000 and 100,000 cells
    million     export, verify and the daemon's start with a million events
    intervals   how often 95% intervals hold the truth, on simulated scores
    ranking     what ranking 50 systems adds to a report, and the coverage of its intervals
    stopping    the share of the bill that an early stop needs, and its wrong verdicts
    simulation  10,000 seeds of the fault simulation
    """
    print(f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}, SQLite {sqlite_version}")
    for section in sections or SECTIONS:
        import_module(f"benchmarks.{section}").run(list(PEERS) if peers else [], rounds)


main(prog_name="bin/bench")
