"""What stopping early saves and how often it errs. The study lives with the tests."""

import subprocess

from benchmarks.harness import ROOT


def run(peers: list[str], rounds: int) -> None:
    subprocess.run([ROOT / "bin/setup", "test"], check=True)
    subprocess.run([ROOT / ".venv/bin/python", "-m", "tests.simulation.stopping"], cwd=ROOT, check=True)
