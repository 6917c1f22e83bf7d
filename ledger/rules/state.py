"""The small part of an experiment's state, which is stored whole with every commit. What grows is kept in rows."""

from dataclasses import dataclass, field
from typing import Any, get_args, get_origin, get_type_hints

import msgspec

from earmark.ledger.format import events
from earmark.ledger.format.chain import GENESIS
from earmark.ledger.rules.batches import Batches
from earmark.ledger.rules.spend import Spend
from earmark.ledger.rules.timeline import Interval


@dataclass(eq=False, repr=False)
class ExperimentState:
    """A field that is added here is stored, restored and audited with no other change."""

    head: bytes = GENESIS
    length: int = 0
    last_seq: int = 0
    last_at: str = ""
    simulated: bool = False
    format: int = 1  # of its freeze
    seats_with_cells: set[str] = field(default_factory=set)

    spend: Spend = field(default_factory=Spend)
    interval: Interval = field(default_factory=Interval)  # the latest; those that have ended are rows
    attempt_count: int = 0
    batches: Batches = field(default_factory=Batches)
    pilot_spend: dict[str, dict[str, int]] = field(default_factory=dict)  # by pilot and seat
    refused: dict[str, int] = field(default_factory=dict)  # calls to its gateway, by error code
    earliest_call_at: str | None = None
    # The last attempt with a reply, by registration, seat, and the model and provider that the reply names.
    replied: dict[tuple[int, str, str | None, str | None], int] = field(default_factory=dict)
    replies: dict[str | None, int] = field(default_factory=dict)  # valid or not, by stage; None is the gateway
    # By seat and model, the first snapshot or file that answered for it.
    first_names: dict[tuple[str, str], str] = field(default_factory=dict)

    paused: dict[str | None, events.Paused] = field(default_factory=dict)  # by seat; None is the whole experiment
    gates: dict[tuple[str, str], events.GateJudged] = field(default_factory=dict)  # by stage and seat
    halted: set[str] = field(default_factory=set)
    dropped_passes: dict[str, int] = field(default_factory=dict)
    settled: dict[str, int] = field(default_factory=dict)  # by stage, the clusters that were counted
    stopping_waived: bool = False
    skip_rounds: dict[events.SkipCause, int] = field(default_factory=dict)  # the event that began each cause's round
    running: bool = False
    closed: bool = False


class Fields:
    """A dataclass's fields as JSON values. A dict is a list of pairs, so any key will do, and a set is sorted."""

    def __init__(self, kind: type) -> None:
        self._hints = get_type_hints(kind)
        self._origins = [(name, get_origin(hint)) for name, hint in self._hints.items()]

    def dump(self, state: object) -> list[object]:
        values = vars(state)
        return [
            list(values[name].items()) if origin is dict else sorted(values[name]) if origin is set else values[name]
            for name, origin in self._origins
        ]

    def load(self, state: object, dumped: list[Any]) -> None:
        for (name, origin), value in zip(self._origins, dumped, strict=True):
            hint = self._hints[name]
            if origin is dict:
                key_type, value_type = get_args(hint)
                pairs = ((msgspec.convert(key, key_type), msgspec.convert(one, value_type)) for key, one in value)
                setattr(state, name, dict(pairs))
            else:
                setattr(state, name, msgspec.convert(value, hint, str_keys=True))
