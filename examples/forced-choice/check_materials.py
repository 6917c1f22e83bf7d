"""Exits 1 unless the arms are of matched length and exactly the registered segments carry a planted error."""

import csv
import sys
from pathlib import Path

TOLERANCE = 0.10
PLANTED = {"S2", "S4", "S6"}

problems = []
with Path("segments.csv").open(encoding="utf-8-sig", newline="") as file:
    for segment in csv.DictReader(file):
        name = segment["id"]
        for arm in ("smoothed", "awkward"):
            ratio = len(segment[arm]) / len(segment["close"])
            if abs(ratio - 1) > TOLERANCE:
                problems.append(f"{name}: {arm} is {ratio:.2f} times as long as close")
        if (segment["altered"] not in ("", segment["smoothed"])) != (name in PLANTED):
            problems.append(f"{name}: planted errors belong in {', '.join(sorted(PLANTED))}, and nowhere else")
print("\n".join(problems) or "the arms are matched")
sys.exit(bool(problems))
