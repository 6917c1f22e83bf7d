"""Times one command, Python call or HTTP request, and notes its place in the table. A failure stops nothing."""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import EARMARK, Daemon, measure

ONE = "/api/experiments/ID"
COMMAND, PYTHON, HTTP = WAYS = ("Command", "Python", "HTTP")
_PYTHON_CALL = """
import os, sys, time, earmark
os.chdir(sys.argv[1])
os.environ["EARMARK_LEDGER"] = os.path.abspath("ledger.sqlite")
getattr(earmark, sys.argv[2])
started = time.perf_counter()
eval(f"earmark.{sys.argv[2]}({sys.argv[3]})")
print(f"\\n{time.perf_counter() - started}")
"""


class Place(NamedTuple):
    way: str
    operation: str  # empty for a route that no command matches
    remark: str = ""  # what the operation's name does not say


def label(name: str) -> str:
    code, comma, note = name.partition(",")
    return f"`{code}`{comma}{note}"


@dataclass
class Timings:
    """By name, which is the code and then any note after a comma. `beside` puts a timing in another operation's row."""

    folder: Path
    rows: dict[str, tuple[float, float] | None] = field(default_factory=dict)  # seconds and MB; None if it failed
    places: dict[str, Place] = field(default_factory=dict)

    @property
    def ledger(self) -> Path:
        return self.folder / "ledger.sqlite"

    def add(self, name: str, place: Place, timed: Callable[[], tuple[float, float]]) -> None:
        assert name not in self.places, name
        assert not (place.operation and place[:2] in (other[:2] for other in self.places.values())), name
        self.places[name] = place
        try:
            self.rows[name] = timed()
        except (RuntimeError, OSError) as error:
            print(f"{name} FAILED: {error}", file=sys.stderr)
            self.rows[name] = None

    def untimed(self, *arguments: object) -> None:
        measure(EARMARK, *arguments, "--ledger", self.ledger)

    def command(self, name: str, *arguments: object, exit_codes: tuple[int, ...] = (0,), ledger: str = "") -> None:
        def timed() -> tuple[float, float]:
            words, file = name.partition(",")[0].split(), self.folder / ledger if ledger else self.ledger
            finished = measure(EARMARK, *words, *arguments, "--ledger", file, exit_codes=exit_codes)
            return finished.seconds, finished.peak_mb

        self.add(name, Place(COMMAND, name), timed)

    def python(self, name: str, arguments: str = "'bench'", beside: str = "") -> None:
        function, comma, note = name.partition(",")

        def timed() -> tuple[float, float]:
            finished = measure(sys.executable, "-c", _PYTHON_CALL, self.folder, function, arguments)
            return finished.reported, finished.peak_mb

        operation = beside or function
        remark = ", ".join(filter(None, [f"`{function}`" * (function != operation.partition(",")[0]), note.strip()]))
        self.add(f"earmark.{function}(){comma}{note}", Place(PYTHON, operation, remark), timed)

    def route(self, served: Daemon, name: str, body: object = None, of: str = "bench", beside: str = "") -> None:
        """A path under an experiment goes in the row of its last word."""
        (path, _, note), data = name.partition(","), None if body is None else json.dumps(body).encode()

        def timed() -> tuple[float, float]:
            started = time.perf_counter()
            served.request(path.replace("ID", of), data)
            return time.perf_counter() - started, served.resident_mb()

        method, verb = "GET" if body is None else "POST", path.partition(f"{ONE}/")[2]
        operation = beside or verb
        own = f"`{method} {path}`" * (verb != operation.partition(",")[0])
        self.add(f"{method} {name}", Place(HTTP, operation, ", ".join(filter(None, [own, note.strip()]))), timed)
