"""Each command, Python call and HTTP route, on small and large experiments."""

import earmark
from benchmarks import targets
from benchmarks.harness import EARMARK, OPTIONS, measure, scratch, show
from benchmarks.size_rows import time_everything
from earmark.dispatcher.daemon.protocol import PATHS

SIZES = (54, 10_000, 100_000)
MAX_RATIO = 1.5
STEADY = ("retry", "run, nearly finished", "pause", "resume", "close", "pause, the daemon's first use")
"""These should take at most MAX_RATIO times as long at the largest size as at the smallest."""
MAX_SECONDS = {
    "scores": 2,
    "amend, no prompt or parser": 1,
    "report": 3,
    "report, after amendments": 3,
    "diff, two experiments": 4,
    "diff, against a bundle": 4,
    "reconcile": 5,
    "GET /api/page/experiments/ID": 0.5,
}


def _label(name: str) -> str:
    code, comma, note = name.partition(",")
    return f"`{code}`{comma}{note}"


def _not_timed(names: list[str]) -> list[str]:
    """So that a new command cannot be left out unseen."""
    listed = measure(EARMARK, "--help").output.partition("Prepare:")[2].splitlines()
    commands = [line.split()[0] for line in listed if line.startswith("  ") and line[2] != " "]
    calls = [f"earmark.{name}()" for name in earmark.__all__ if name.islower() and callable(getattr(earmark, name))]
    routes = [f"POST {path.format(id='ID')}" for path in PATHS.values()]
    timed = {name.partition(",")[0] for name in names}
    return [f"`{name}`" for name in (*commands, *calls, *routes) if name not in timed]


def run(peers: list[str], rounds: int) -> None:
    sizes, columns = OPTIONS.cells or (SIZES[:1] if OPTIONS.quick else SIZES), []
    for cells in sizes:
        with scratch() as folder:
            columns.append(time_everything(folder, cells).rows)
    rows = []
    for name in columns[0]:
        found, label = [column[name] for column in columns], _label(name)
        seconds = ["FAILED" if one is None else f"{one[0]:.2f}" for one in found]
        rows.append((label, *seconds, f"{found[-1][1]:.0f}" if found[-1] else ""))
        if None in found:
            targets.not_measured(label, "it failed")
        elif name in STEADY:
            what = f"{label}: time at {sizes[-1]:,} cells over that at {sizes[0]:,}"
            targets.at_most(what, found[-1][0] / found[0][0], MAX_RATIO, "{:.2f}x")
        elif name in MAX_SECONDS:
            targets.at_most(f"{label} at {sizes[-1]:,} cells", found[-1][0], MAX_SECONDS[name], "{:.2f} s")
    header = ("", *(f"{cells:,} cells" for cells in sizes), f"MB at {sizes[-1]:,}")
    show("Seconds, one run each. A command's include the start of its process.", header, rows)
    print(f"\nNot timed here: {', '.join(_not_timed(list(columns[0])))}.")
