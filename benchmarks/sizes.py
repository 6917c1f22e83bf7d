"""Each command, Python call and HTTP route, on small and large experiments."""

from pathlib import Path

import anyio

import earmark
from benchmarks import targets
from benchmarks.harness import EARMARK, OPTIONS, measure, scratch, show
from benchmarks.size_rows import time_everything
from benchmarks.timings import ONE, WAYS, Timings, label
from earmark.dispatcher.daemon import gateway, server
from earmark.dispatcher.daemon.address import Address
from earmark.dispatcher.engine.service import open_dispatcher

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


async def _routes(ledger: Path) -> list[str]:
    """From the daemon's own tables."""
    async with open_dispatcher(ledger, {}) as dispatcher:
        owned = server.owner_routes(dispatcher, Address("", "", 0), anyio.Event())
    routes = [f"{method} {route.path.format(id='ID')}" for route in owned for method in route.methods - {"HEAD"}]
    return [*routes, f"GET {gateway.MODELS_PATH}", *(f"POST {path}" for path in gateway.ROUTES)]


def _not_timed(names: list[str]) -> list[str]:
    """So that nothing new can be left out unseen."""
    listed = measure(EARMARK, "--help").output.partition("Prepare:")[2].splitlines()
    commands = [line.split()[0] for line in listed if line.startswith("  ") and line[2] != " "]
    calls = [f"earmark.{name}()" for name in earmark.__all__ if name.islower() and callable(getattr(earmark, name))]
    with scratch() as folder:
        routes = anyio.run(_routes, folder / "ledger.sqlite")
    timed = {name.partition(",")[0].partition("?")[0] for name in names}
    return [f"`{name}`" for name in (*commands, *calls, *routes) if name not in timed]


def _show(sizes: tuple[int, ...], columns: list[Timings]) -> None:
    operations, routes = {}, []
    for name, (way, operation, remark) in columns[0].places.items():
        found = [column.rows[name] for column in columns]
        figures = " / ".join("FAILED" if one is None else f"{one[0]:.2f}" for one in found)
        figures += f" ({found[-1][1]:.0f})" if found[-1] else ""
        if operation:
            operations.setdefault(operation, dict.fromkeys(WAYS, ""))[way] = f"{figures} {remark}".strip()
        else:
            routes.append((label(name), figures))
    title = f"Seconds at {' / '.join(f'{cells:,}' for cells in sizes)} cells, one run each, and in brackets the MB at "
    title += f"{sizes[-1]:,}. Unless a name is given, the Python call and the route under `{ONE}/` have the same name "
    title += "as the operation."
    show(title, ("Operation", *WAYS), [(label(name), *operations[name].values()) for name in sorted(operations)])
    show("The other routes, in the same form.", ("Route", "Seconds (MB)"), routes)


def run(peers: list[str], rounds: int) -> None:
    sizes, columns = OPTIONS.cells or (SIZES[:1] if OPTIONS.quick else SIZES), []
    for cells in sizes:
        with scratch() as folder:
            columns.append(time_everything(folder, cells))
    for name in columns[0].rows:
        found = [column.rows[name] for column in columns]
        if None in found:
            targets.not_measured(label(name), "it failed")
        elif name in STEADY:
            what = f"{label(name)}: time at {sizes[-1]:,} cells over that at {sizes[0]:,}"
            targets.at_most(what, found[-1][0] / found[0][0], MAX_RATIO, "{:.2f}x")
        elif name in MAX_SECONDS:
            targets.at_most(f"{label(name)} at {sizes[-1]:,} cells", found[-1][0], MAX_SECONDS[name], "{:.2f} s")
    _show(sizes, columns)
    left_out = _not_timed(list(columns[0].rows))
    targets.record("Commands, Python calls and routes not timed", "none", ", ".join(left_out) or "none", not left_out)
