"""The long run of the seeded fault simulation, which lives with the tests."""

import os
import subprocess

from benchmarks.harness import ROOT

SEEDS = 10_000


def run(peers: list[str], rounds: int) -> None:
    subprocess.run([ROOT / "bin/setup", "test"], check=True)
    arguments = ["--seeds", str(SEEDS), "--jobs", str(os.cpu_count())]
    subprocess.run([ROOT / ".venv/bin/python", "-m", "tests.simulation", *arguments], cwd=ROOT, check=True)
