"""Appending and replaying events, beside the eventsourcing library."""

from statistics import median

from benchmarks.harness import measure, python_for, scratch, show

ALONE, BATCHED = 5000, 64_000


def rates(name: str) -> tuple[float, float, float]:
    seconds = []
    for count, batch in ((ALONE, 1), (BATCHED, 64)):
        with scratch() as folder:
            *timed, total = measure(
                python_for(name), "-m", f"benchmarks.contestants.log_{name}", folder, count, batch
            ).reported
        if total != count * 3_367_500:
            raise RuntimeError(f"{name} replayed another total than it appended")
        seconds.append(timed)
    return ALONE / seconds[0][0], BATCHED / seconds[1][0], BATCHED / seconds[1][1]


def run(peers: list[str], rounds: int) -> None:
    names = ["earmark", *(["eventsourcing"] if "eventsourcing" in peers else [])]
    raced = [{name: rates(name) for name in names} for _ in range(rounds)]
    result = {name: [median(one[name][part] for one in raced) for part in range(3)] for name in names}
    rows = [
        (
            name,
            *(f"{rate:,.0f} ({ours / rate:.1f}x)" for rate, ours in zip(result[name], result["earmark"], strict=True)),
        )
        for name in names
    ]
    show(f"Events a second, median of {rounds}", ("", "Append, 1 a commit", "Append, 64 a commit", "Replay"), rows)
