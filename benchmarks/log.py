"""Appending and replaying events, beside the eventsourcing library: store with store, and whole with whole."""

import sys
from pathlib import Path
from statistics import median

from benchmarks import targets
from benchmarks.designs import write_design
from benchmarks.harness import EARMARK, measure, passages, python_for, scratch, show, sized, varied_marketplace

ALONE, BATCHED = sized(3000, 100), sized(40_000, 1280)


def rates(name: str, ledger: Path) -> list[float]:
    seconds = []
    for count, batch in ((ALONE, 1), (BATCHED, 64)):
        with scratch() as folder:
            command = python_for(name), "-m", f"benchmarks.contestants.log_{name}", folder, count, batch
            *timed, total = measure(*command).reported
        if total != count * 3_367_500:
            raise RuntimeError(f"{name} read another total than it appended")
        seconds.append(timed)
    found = [ALONE / seconds[0][0], *(BATCHED / one for one in seconds[1])]
    if name == "earmark":
        found.append(measure(sys.executable, "-m", "benchmarks.contestants.replay_earmark", ledger).reported)
    return found


def run(peers: list[str], rounds: int) -> None:
    names = ["earmark", *(["eventsourcing"] if "eventsourcing" in peers else [])]
    with varied_marketplace() as market, scratch() as folder:
        texts, ledger = passages(BATCHED // 40, 1000), folder / "ledger.sqlite"  # ten cells each, of four events
        design = write_design(folder, market.url, texts, seats=5, passes=2, max_tokens=32, study="analysed")
        measure(EARMARK, "run", design, "--ledger", ledger)
        raced = [{name: rates(name, ledger) for name in names} for _ in range(rounds)]
    result = {name: [median(one[name][part] for one in raced) for part in range(4)] for name in names}
    rows = [("earmark", *(f"{rate:,.0f}" for rate in result["earmark"]))]
    for name in names[1:]:
        leads = [ours / rate for ours, rate in zip(result["earmark"], result[name], strict=True)]
        rows.append((name, *(f"{rate:,.0f} ({lead:.1f}x)" for rate, lead in zip(result[name], leads, strict=True))))
        targets.at_least("Whole replay, over eventsourcing's", leads[-1], 2, "{:.2f}x")
    header = ("", "Append, 1 a commit", "Append, 64 a commit", "Read and decode", "Whole replay")
    show("Events a second. In brackets, earmark's speed over the peer's.", header, rows)
