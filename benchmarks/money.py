"""Bills beside the answers that they bought, by the simulated marketplace's own account."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import caps, proxy, targets
from benchmarks.calls import LABELS
from benchmarks.caps import AT_ONCE, BILLED_504, CALLS, CAP, CASES, MARKET, OUTPUT_PRICE
from benchmarks.harness import (
    EARMARK,
    Market,
    contestant,
    environment,
    marketplace,
    measure,
    passages,
    python_for,
    scratch,
    show,
)

_CAN_RESUME = ("earmark", "inspect", "curator")
CATALOGUE_CAP = 20


def _command(name: str, market: Market, folder: Path, cap: float | None = None) -> list[str]:
    prompts = passages(CALLS, 200)
    return contestant(name, market, folder, prompts, concurrency=AT_ONCE, output_price=OUTPUT_PRICE, cap=cap)


def under_a_cap(name: str) -> tuple[float, int, float | None]:
    """The true bill, the answers, and what the contestant believes that it spent."""
    with marketplace(*MARKET, *BILLED_504) as market, scratch() as folder:
        own, bill = measure(*_command(name, market, folder, cap=CAP)).reported, market.bill()
    # One that gives no count is credited with every call that did not fail.
    answers = bill["calls"] - bill["calls"] // 10 if own["answers"] is None else own["answers"]
    return float(bill["total"]), answers, own["spent"]


def after_a_crash(name: str) -> list[tuple[str, float, int, int]]:
    """The label, the true bill, the answers, and the prompts that were paid for twice."""
    with marketplace(*MARKET) as market, scratch() as folder:

        def row(label: str) -> tuple[str, float, int, int]:
            answers = measure(*command).reported["answers"]
            return label, float(market.bill()["total"]), answers, market.bill()["paid_twice"]

        command, quiet = _command(name, market, folder), subprocess.DEVNULL
        with subprocess.Popen(command, env=environment(), stdout=quiet, stderr=quiet) as first:
            while market.bill()["calls"] < CALLS // 2 and first.poll() is None:
                time.sleep(0.005)
            first.kill()
        rows = [row(LABELS[name])]
        if name == "earmark":
            measure(
                EARMARK, "retry", "bench", "--in-doubt", "--reason=lost", "--ledger", folder / "timed/ledger.sqlite"
            )
            rows.append(row("earmark, then `retry --in-doubt`"))
        return rows


def _gateways(pool: ThreadPoolExecutor, peers: list[str]) -> None:
    names = ["earmark"]
    if "proxy" in peers and proxy.redis_program():
        python_for("proxy")  # installed once, before the threads start
        names += ["reserving", "stock"]
    elif "proxy" in peers:
        targets.not_measured("LiteLLM's proxy under a cap", proxy.NO_REDIS)
    running = {name: [pool.submit(caps.through_a_gateway, name, case) for case in CASES] for name in names}
    rows = []
    for name, own in running.items():
        rows.append([proxy.LABELS.get(name, "earmark's gateway")])
        for case, one in zip(CASES, own, strict=True):
            if error := one.exception():
                print(f"{rows[-1][0]} could not be run: {error}")
                targets.not_measured(f"{rows[-1][0]}: {case}", "it could not be run")
                rows[-1].append("could not be run")
                continue
            rows[-1].append("${:.2f} ({})".format(*one.result()))
            if name == "earmark":
                targets.at_most(f"The gateway's true bill: {case}", one.result()[0], CAP, "${:.2f}")
    show(f"Gateways under a ${CAP:.2f} cap, $0.05 a call, {AT_ONCE} at once: true bill (answers)", ("", *CASES), rows)


def _libraries(pool: ThreadPoolExecutor, peers: list[str]) -> None:
    names = ["earmark", *(name for name in ("inspect", "litellm", "curator") if name in peers), "openai"]
    capped = dict(zip(names, pool.map(under_a_cap, names), strict=True))
    show(
        f"Libraries: {CALLS} calls at $0.05, {AT_ONCE} at once, a ${CAP:.2f} cap, and every tenth call a billed 504",
        ("", "True bill", "Answers", "Its own figure"),
        (
            (LABELS[name], f"${bill:.2f}", answers, "none" if spent is None else f"${spent:.2f}")
            for name, (bill, answers, spent) in capped.items()
        ),
    )
    targets.at_most("A run's true bill, with billed failures", capped["earmark"][0], CAP, "${:.2f}")
    rows = [row for own in pool.map(after_a_crash, [name for name in names if name in _CAN_RESUME]) for row in own]
    show(
        f"{CALLS} calls with no cap, killed halfway and resumed",
        ("", "True bill", "Answers", "Paid twice"),
        ((label, f"${bill:.2f}", *counts) for label, bill, *counts in rows),
    )
    targets.at_most("Paid twice after `kill -9` and resume", rows[0][3], 0, "{}")


def run(peers: list[str], rounds: int) -> None:
    bought = {model: caps.at_catalogue_prices(model, CATALOGUE_CAP) for model in caps.CATALOGUE}
    rows = ((model, f"${bill:.2f}", answers) for model, (bill, answers) in bought.items())
    show(f"earmark under a ${CATALOGUE_CAP} cap at catalogue prices", ("Priced as", "True bill", "Answers"), rows)
    for model, (bill, _) in bought.items():
        targets.record(f"What a $20 cap buys of {model}", "$19 to $20", f"${bill:.2f}", 19 <= bill <= CATALOGUE_CAP)
    with ThreadPoolExecutor(2) as pool:  # nothing here is timed
        _gateways(pool, peers)
        _libraries(pool, peers)
