"""The marketplace's own account of what arrived and what it charged."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from earmark.dispatcher.simulator.faults import Fault
from earmark.dispatcher.simulator.question import Question

NANOS_A_DOLLAR = 10**9


def dollars(nanos: int, places: int = 9) -> str:
    """Exact, provided that `nanos` has no digit beyond `places`."""
    whole, fraction = divmod(nanos, NANOS_A_DOLLAR)
    return f"{whole}.{f'{fraction:09d}'[:places]}"


@dataclass(slots=True)
class Arrival:
    """A chat request that arrived, whether or not it was accepted."""

    question: Question
    headers: Mapping[str, str]  # names in lower case
    path: str
    fault: Fault | None = None


@dataclass(slots=True)
class Charge:
    request_id: str
    model: str
    text: str  # the question's
    nanos: int
    fault: Fault | None = None
    disclosed: bool = True  # the request id was sent to the caller
    kind: str = "openai"
    provider: str = ""
    created: float = 0.0
    prompt_tokens: int = 0
    output_tokens: int = 0  # reasoning included
    direct_nanos: int = 0  # Surplus: the price without the discount
    lookups: int = 0

    @property
    def created_at(self) -> str:
        return datetime.fromtimestamp(self.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass
class Account:
    """With `itemised` off only totals are kept, and one small entry for each distinct prompt."""

    itemised: bool = True
    nanos: int = 0
    calls: int = 0
    paid_twice: int = 0
    charges: dict[str, Charge] = field(default_factory=dict)
    _times_paid: Counter[int] = field(default_factory=Counter)

    def add(self, charge: Charge) -> None:
        self.nanos += charge.nanos
        self.calls += 1
        prompt = hash((charge.model, charge.text))
        self._times_paid[prompt] += 1
        self.paid_twice += self._times_paid[prompt] == 2
        if self.itemised:
            self.charges[charge.request_id] = charge
