"""The demo's judges, and what goes wrong."""

from earmark.dispatcher.rehearsal import Judge, Task
from earmark.dispatcher.simulator import Fault

_FAULTS = {
    "compare/water/large/p1BA/r1": Fault.BILLED_504,
    "compare/bins/medium/p1AB/r1": Fault.RATE_LIMIT,
    "rate:padded/pool/small/p1/r1": Fault.TRUNCATED,
}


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


JUDGES = {"large": _judge(0.95, 2.6), "medium": _judge(0.85, 1.6), "small": _judge(None, -0.2)}


def faults(task: Task) -> Fault | None:
    return _FAULTS.get(task.cell.id) if task.tries == 1 else None
