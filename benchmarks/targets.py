"""Each section records its targets here, and the run ends with one table of them all."""

import json
import os
from pathlib import Path

from benchmarks.harness import show

FILE = "EARMARK_BENCH_TARGETS"  # names the file through which a section's process hands them back


def record(what: str, target: str, measured: str, is_met: bool) -> None:
    if path := os.environ.get(FILE):
        with Path(path).open("a") as file:
            file.write(json.dumps([what, target, measured, is_met]) + "\n")


def at_most(what: str, value: float, limit: float, form: str = "{:.2f}") -> None:
    record(what, f"at most {form.format(limit)}", form.format(value), bool(value <= limit))


def at_least(what: str, value: float, limit: float, form: str = "{:.2f}") -> None:
    record(what, f"at least {form.format(limit)}", form.format(value), bool(value >= limit))


def not_measured(what: str, why: str) -> None:
    record(what, "", f"not measured: {why}", False)


def show_all(title: str, files: dict[str, Path]) -> int:
    """Those met, then those missed. Gives the number of misses."""
    found = [(name, *json.loads(line)) for name, file in files.items() for line in file.read_text().splitlines()]
    missed = sum(not is_met for *_, is_met in found)
    print(f"\n{title}: {len(found) - missed} met, {missed} MISSED.")
    for wanted, mark in ((True, "met"), (False, "**MISSED**")):
        if rows := [(f"`{name}`", *texts, mark) for name, *texts, is_met in found if is_met == wanted]:
            show(f"Targets {mark}", ("Section", "What", "Target", "Measured", ""), rows)
    return missed
