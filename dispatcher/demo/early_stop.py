"""The demo's second study, which stops once its answer is clear."""

from pathlib import Path

from earmark import analysis
from earmark.analysis.verdicts.stopping.results import Stop
from earmark.dispatcher.rehearsal import Task, open_rehearsal

_DESIGN = Path(__file__).with_name("early_stop.toml")
_SUMS = [
    {"id": f"{a}+{b}", "sum": f"{a} + {b}", "right": str(a + b), "wrong": str(a + b + 10), "truth": "right"}
    for a in range(11, 31)
    for b in range(41, 61)
]


def _judge(task: Task) -> str:
    is_right = task.question.random_for(task.cell.id).random() < 0.88
    return task.reply(lambda _: "right" if is_right else "wrong")


def run(folder: Path) -> Stop:
    """Leaves its ledger and its report in the folder."""
    ledger = (folder / "ledger.sqlite").resolve()
    with open_rehearsal(_DESIGN, items=_SUMS, scratch=ledger, judges={"judge": _judge}) as rehearsal:
        rehearsal.run()
    analysis.audit(rehearsal.id, ledger=ledger)
    analysis.report(rehearsal.id, folder, ledger=ledger)
    return analysis.analyse(rehearsal.id, ledger=ledger).stops[0]
