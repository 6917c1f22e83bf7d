"""What can go wrong with a call, and plans for when it does."""

from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum, auto

from earmark.dispatcher.simulator.question import Question


class Fault(StrEnum):
    """Every fault is billed except RATE_LIMIT, NO_CREDIT and BAD_KEY."""

    RATE_LIMIT = auto()
    NO_CREDIT = auto()
    BAD_KEY = auto()
    BILLED_504 = auto()
    STALL = auto()  # no answer until the marketplace is released
    CUT = auto()  # the connection is cut, before the headers or in the body
    ERROR_IN_200 = auto()
    TRUNCATED = auto()  # a length finish that used the whole limit
    MISSING_USAGE = auto()
    MISSING_CHARGE = auto()  # token counts, but no cost
    WRONG_MODEL = auto()
    WRONG_PROVIDER = auto()
    OVERRUN = auto()  # billed and reported far above what the request allowed
    ENDLESS = auto()  # a body that never ends
    GARBAGE = auto()  # a 200 that is not JSON
    OWN_KEY = auto()  # OpenRouter: a cost of zero, with the real charge upstream
    SLOW = auto()  # a padded 200; Surplus moves its x-si headers into the body


FaultPlan = Callable[[Question], Fault | None]


def every(period: int, fault: Fault) -> FaultPlan:
    """Fault the calls numbered `period`, twice that, and so on."""
    if period < 1:
        raise ValueError(f"a fault's period must be at least 1, not {period}")
    return lambda question: None if question.number % period else fault


def on_calls(faults: Mapping[int, Fault]) -> FaultPlan:
    """Fault the calls with these arrival numbers, counted from 1."""
    return lambda question: faults.get(question.number)


def at_random(rate: float, faults: Fault | Iterable[Fault]) -> FaultPlan:
    """Fault this share of calls. A seed picks the same questions in whatever order they arrive."""
    choices = [faults] if isinstance(faults, Fault) else sorted(faults)

    def plan(question: Question) -> Fault | None:
        random = question.random_for("fault")
        return random.choice(choices) if random.random() < rate else None

    return plan
