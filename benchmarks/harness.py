"""Processes, peers' environments and tables, for every section of the benchmark."""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

from benchmarks.designs import write_design

ROOT = Path(__file__).parent.parent
EARMARK = str(Path(sys.executable).with_name("earmark"))
ANSWER = '{"clarity": 4}'
DATA = ROOT.parent / "shared" / "data"

PEERS = {
    "curator": ["bespokelabs-curator==0.1.31"],
    "eventsourcing": ["eventsourcing==9.5.6"],
    "inspect": ["inspect-ai==0.3.299", "openai==3.77.0"],
    "litellm": ["litellm==1.115.1"],
    "proxy": ["litellm[proxy]==1.108.22"],
    "released": ["--constraint", "{root}/constraints.txt", "git+file://{root}@60d6420"],  # earmark 0.1.0
}
_QUIET_AND_OFFLINE = {
    "OPENAI_API_KEY": "not-a-real-key",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LITELLM_TELEMETRY": "False",
    "TELEMETRY_ENABLED": "false",
    "CURATOR_VIEWER": "0",
    "CURATOR_DISABLE_RICH_DISPLAY": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "EARMARK_NO_PRICE_CHECK": "1",
    "PYTHONPATH": str(ROOT),
}


@dataclass
class Options:
    quick: bool = False
    cells: tuple[int, ...] = ()
    keep: bool = False


OPTIONS = Options()


def sized(full: int, quick: int) -> int:
    return quick if OPTIONS.quick else full


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_mb: float
    output: str

    @property
    def reported(self) -> Any:
        return json.loads(self.output.rstrip().rpartition("\n")[2])


def python_for(name: str) -> str:
    """Each peer has an environment of its own, made on first use."""
    if name not in PEERS:
        return sys.executable
    folder = ROOT / f".venv-{name}"
    stamp, wanted = folder / "installed", " ".join(PEERS[name])
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing {wanted}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        arguments = [one.format(root=ROOT) for one in PEERS[name]]
        subprocess.run([folder / "bin/pip", "install", "--quiet", *arguments], check=True)
        stamp.write_text(wanted)
    return str(folder / "bin/python")


def environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")} | _QUIET_AND_OFFLINE


def go_offline() -> None:
    """For a section that runs earmark in its own process."""
    wanted = environment() | {"ANTHROPIC_API_KEY": "not-a-real-key"}
    os.environ.clear()
    os.environ.update(wanted)


def measure(*command: object, exit_codes: Sequence[int] = (0,)) -> Finished:
    """Through a small parent, since Linux counts the memory of whoever forked towards a child's peak."""
    with tempfile.TemporaryDirectory() as folder:
        output, errors = Path(folder, "output"), Path(folder, "errors")
        timer = [sys.executable, "-S", ROOT / "benchmarks/timer.py", output, errors, *map(str, command)]
        seconds, peak_mb, exit_code = json.loads(subprocess.check_output(timer, env=environment()))
        if exit_code not in exit_codes:
            said = errors.read_text()[-2000:] + output.read_text()[-1000:]
            raise RuntimeError(f"{' '.join(map(str, command))[:300]} exited {exit_code}:\n{said}")
        with output.open("rb") as file:
            file.seek(max(0, output.stat().st_size - 100_000))
            return Finished(seconds, peak_mb, file.read().decode(errors="replace"))


def contestant(name: str, market: "Market", folder: Path, prompts: list[str], **settings: object) -> list[str]:
    """Leaves the prompts in `folder`, and gives the command that sends them."""
    (folder / "prompts.json").write_text(json.dumps(prompts))
    settings |= {"url": market.url, "prompts": folder / "prompts.json", "folder": folder}
    return [python_for(name), "-m", f"benchmarks.contestants.with_{name}", json.dumps(settings, default=str)]


@dataclass(frozen=True)
class Market:
    url: str

    def url_of(self, kind: str) -> str:
        return f"{self.url.rsplit('/', 2)[0]}/{kind}/v1"

    def bill(self) -> dict[str, Any]:
        with urllib.request.urlopen(self.url.rsplit("/", 2)[0] + "/bill") as reply:
            return dict(json.load(reply))


@contextmanager
def _served(*arguments: object) -> Iterator[Market]:
    command = [sys.executable, "-m", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as server:
        try:
            yield Market(server.stdout.readline().strip())
        finally:
            server.kill()


def marketplace(*options: object) -> AbstractContextManager[Market]:
    return _served("earmark.dispatcher.simulator", "--answer", ANSWER, *options)


def varied_marketplace(fail_every: int = 0) -> AbstractContextManager[Market]:
    """Its judges rate three scales, and agree only roughly."""
    return _served("benchmarks.judge", fail_every)


@contextmanager
def scratch() -> Iterator[Path]:
    """In the checkout, because the system's temporary folder may be in memory, where a sync is free."""
    folder = Path(tempfile.mkdtemp(prefix=".bench-", dir=ROOT))
    try:
        yield folder
    finally:
        if OPTIONS.keep:
            print(f"Kept {folder}", file=sys.stderr)
        else:
            shutil.rmtree(folder)


def passages(count: int, size: int) -> list[str]:
    """Distinct texts of words drawn at random from English prose, which compress a little worse than prose."""
    words = [word for word in " ".join(topics.values()).split() if word.isascii() and word.isalpha()]
    chance = random.Random(size)
    return [f"{number} {' '.join(chance.choices(words, k=size // 4))}"[:size] for number in range(count)]


def usage(seconds: float, mb: float) -> str:
    return f"{seconds:.2f} s, {mb:.0f} MB"


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As a Markdown table."""
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, *rows)]
    print(f"\n{title}\n", lines[0], "|---" * len(header) + "|", *lines[1:], sep="\n", flush=True)


def open_gateway(folder: Path, url: str, name: str, **settings: Any) -> tuple[str, str]:
    """Its address and key."""
    design = write_design(folder, url, [], name=name, gateway=True, **settings)
    opened = json.loads(measure(EARMARK, "gateway", design, "--json", "--ledger", folder / "ledger.sqlite").output)
    return opened["base_url"], opened["api_key"]


@dataclass(frozen=True)
class Daemon:
    url: str
    token: str
    process: subprocess.Popen[str]
    ready_seconds: float

    def request(self, path: str, body: object = None) -> bytes:
        headers = {"authorization": f"Bearer {self.token}", "content-type": "application/json"}
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        try:
            with urllib.request.urlopen(urllib.request.Request(self.url + path, data, headers)) as reply:
                return bytes(reply.readline() if path.startswith("/api/events") else reply.read())
        except urllib.error.HTTPError as error:
            raise RuntimeError(f"{path} answered {error.code}: {error.read()[:1000]!r}") from None

    def resident_mb(self) -> float:
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.process.pid)])) * 1024 / 1e6


@contextmanager
def daemon(ledger: Path) -> Iterator[Daemon]:
    started = time.perf_counter()
    command = [EARMARK, "serve", "--port", "0", "--ledger", ledger]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, env=environment()
    ) as process:
        try:
            url = process.stdout.readline().strip()
            urllib.request.urlopen(f"{url}/healthz").close()
            token = json.loads(Path(f"{ledger}.daemon").read_text())["token"]
            yield Daemon(url, token, process, time.perf_counter() - started)
        finally:
            process.terminate()
