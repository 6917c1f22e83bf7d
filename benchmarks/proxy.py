"""LiteLLM's proxy on loopback, in three set-ups. None has Postgres, whose Prisma engines are in no package."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import ROOT, environment, python_for

KEY = "sk-not-a-real-key-and-only-for-this-benchmark"
LABELS = {
    "no budget": "LiteLLM proxy, no budget",
    "stock": "LiteLLM proxy, stock",
    "reserving": "LiteLLM proxy, reserving (our stand-in for its Postgres set-up)",
}
NO_REDIS = "redis-server is not installed"


def redis_program() -> str | None:
    return shutil.which("redis-server", path=os.pathsep.join([str(ROOT / ".venv-redis/bin"), *os.get_exec_path()]))


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def _serving(command: list[object], log: Path, *ready: str, **variables: str) -> Iterator[subprocess.Popen[bytes]]:
    """Its own log says when it listens, so nothing is sent to a port that another program took."""
    with log.open("w") as file:
        settings = {"stdout": file, "stderr": file, "cwd": log.parent, "env": environment() | variables}
        process = subprocess.Popen(list(map(str, command)), **settings)
    try:
        deadline = time.monotonic() + 180
        while any(log.read_text().count(words) < ready.count(words) for words in ready):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.1)
        yield process
    finally:
        workers = subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True, check=False).stdout.split()
        process.kill()
        process.wait()
        for worker in workers:
            with suppress(ProcessLookupError):
                os.kill(int(worker), signal.SIGKILL)


@contextmanager
def redis(folder: Path) -> Iterator[int]:
    """Gives its port. It keeps nothing on disk, which is its fastest setting, and outlives a proxy's restart."""
    port = _free_port()
    command = [redis_program(), "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with _serving(command, folder / "redis.log", "Ready to accept connections"):
        yield port


def keep_counters(redis_port: int) -> None:
    """They expire within a minute, and here no database would restore them after a slow restart."""
    script = "for _, key in ipairs(redis.call('keys', '*')) do redis.call('persist', key) end"
    client = Path(redis_program()).with_name("redis-cli")
    subprocess.run(
        [client, "-h", "127.0.0.1", "-p", str(redis_port), "eval", script, "0"], check=True, capture_output=True
    )


@dataclass(frozen=True)
class Proxy:
    url: str
    process: subprocess.Popen[bytes]


@contextmanager
def proxy(
    folder: Path,
    set_up: str,
    market_url: str,
    redis_port: int = 0,
    *,
    cap: float = 10**6,
    input_price: float = 0,
    output_price: float = 12.0,
    workers: int = 1,
) -> Iterator[Proxy]:
    """Each kind of provider is served as a model of that name. Retries are off, since they would add to its bill."""
    origin = market_url.rsplit("/", 2)[0]
    prices = {"input_cost_per_token": input_price / 1e6, "output_cost_per_token": output_price / 1e6}
    ways = {
        "openai": {"model": "openai/judge-1", "api_base": f"{origin}/openai/v1"},
        "anthropic": {"model": "anthropic/judge-1", "api_base": f"{origin}/anthropic"},
    }
    router, general = {"num_retries": 0, "disable_cooldowns": True}, {"master_key": KEY, "disable_spend_logs": True}
    if set_up == "stock":
        budget = {"openai": {"budget_limit": cap, "time_period": "1d"}}
        router |= {"redis_host": "127.0.0.1", "redis_port": redis_port, "provider_budget_config": budget}
    if set_up == "reserving":
        shutil.copy(ROOT / "benchmarks/contestants/proxy_key.py", folder)
        general |= {
            "custom_auth": "proxy_key.authorise",
            "custom_auth_run_common_checks": True,
            "fail_closed_budget_enforcement": True,
            "coordination_redis": {"host": "127.0.0.1", "port": redis_port},
        }
    config = {
        "model_list": [
            {"model_name": kind, "litellm_params": way | prices | {"api_key": KEY, "max_retries": 0}}
            for kind, way in ways.items()
        ],
        "router_settings": router,
        "general_settings": general,
        "litellm_settings": {"telemetry": False},
    }
    (folder / "proxy.yaml").write_text(json.dumps(config))
    port, program = _free_port(), Path(python_for("proxy")).with_name("litellm")
    command = [program, "--config", "proxy.yaml", "--host", "127.0.0.1", "--port", port, "--num_workers", workers]
    command += ["--timeout_worker_healthcheck", 180] * (workers > 1)  # or a worker that is slow to start is killed
    ready = ["Uvicorn running on", *["Application startup complete"] * workers]
    with _serving(command, folder / "proxy.log", *ready, BENCH_CAP=str(cap), LITELLM_MODE="PRODUCTION") as process:
        yield Proxy(f"http://127.0.0.1:{port}/v1", process)
