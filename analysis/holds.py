"""Held money by class of attempt, and the command that settles each class."""

from collections import Counter
from collections.abc import Iterator

from analysis.text import counted
from ledger.attempt import Attempt, Phase
from ledger.experiment import Experiment
from ledger.money import usd

_CLASSES_SHOWN = 4


def held_attempts(experiment: Experiment) -> Iterator[Attempt]:
    """Those that have ended with nothing known of their cost."""
    return (one for one in experiment.attempts.records() if one.basis == "held" and one.phase is not Phase.IN_FLIGHT)


def resolve_steps(experiment: Experiment) -> list[str]:
    """The classes that hold most come first. A reply is in none: it was surely paid for."""
    amounts: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    for attempt in held_attempts(experiment):
        if attempt.phase is not Phase.RESPONDED:
            option = f"--cause {attempt.failure.cause}" if attempt.failure else "--in-doubt"
            amounts[option] += attempt.committed
            counts[option] += 1
    return [
        f"`earmark resolve {experiment.id} {option} --cost AMOUNT --reason TEXT` settles the {usd(amount)} held for "
        f"{counted(counts[option], 'call')}, once you know what each cost (0 if nothing); --dry-run shows it first"
        for option, amount in amounts.most_common(_CLASSES_SHOWN)
    ]
