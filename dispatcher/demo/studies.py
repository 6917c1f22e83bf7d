"""The demo's two studies: their judges, and what goes wrong."""

from contextlib import AbstractContextManager
from pathlib import Path

from earmark import analysis
from earmark.analysis.verdicts.stopping.results import Stop
from earmark.dispatcher.rehearsal import Judge, Rehearsal, Task, open_rehearsal
from earmark.dispatcher.simulator import Fault

_FIRST = Path(__file__).with_name("design.toml")
_FAULTS = {
    "compare/water/large/p1BA/r1": Fault.BILLED_504,
    "compare/bins/medium/p1AB/r1": Fault.RATE_LIMIT,
    "rate:padded/pool/small/p1/r1": Fault.TRUNCATED,
}

_SECOND = Path(__file__).with_name("early_stop.toml")
_SUMS = [
    {"id": f"{a}+{b}", "sum": f"{a} + {b}", "right": str(a + b), "wrong": str(a + b + 10), "truth": "right"}
    for a in range(11, 31)
    for b in range(41, 61)
]


def _judge(picks_plain: float | None, plain_bonus: float) -> Judge:
    """One with no `picks_plain` always names the first slot."""

    def judge(task: Task) -> str:
        chance = task.question.random_for(task.cell.id)
        if task.shown and picks_plain is None:
            return "A"
        if task.shown:
            return task.reply(lambda _: "plain" if chance.random() < (picks_plain or 0) else "padded")
        shift = plain_bonus / 2 if task.cell.condition == "plain" else -plain_bonus / 2
        shift += chance.gauss(0, 0.4)
        return task.reply(lambda score: min(7, max(1, round((int(score.value) + 4.6) / 2 + shift))))

    return judge


def _fault(task: Task) -> Fault | None:
    return _FAULTS.get(task.cell.id) if task.tries == 1 else None


def open_first(ledger: Path) -> AbstractContextManager[Rehearsal]:
    judges = {"large": _judge(0.95, 2.6), "medium": _judge(0.85, 1.6), "small": _judge(None, -0.2)}
    return open_rehearsal(_FIRST, scratch=ledger.resolve(), judges=judges, faults=_fault)


def _judge_of_sums(task: Task) -> str:
    is_right = task.question.random_for(task.cell.id).random() < 0.88
    return task.reply(lambda _: "right" if is_right else "wrong")


def run_second(folder: Path) -> Stop:
    """It stops once its answer is clear. Its ledger and its report are left in the folder."""
    ledger = (folder / "ledger.sqlite").resolve()
    with open_rehearsal(_SECOND, items=_SUMS, scratch=ledger, judges={"judge": _judge_of_sums}) as rehearsal:
        rehearsal.run()
    analysis.audit(rehearsal.id, ledger=ledger)
    analysis.report(rehearsal.id, folder, ledger=ledger)
    return analysis.analyse(rehearsal.id, ledger=ledger).stops[0]
