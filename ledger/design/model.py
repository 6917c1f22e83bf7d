"""The design as one value, and where two designs differ."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, structs

from earmark.ledger.design.analysis import Analysis, Criterion, Figure, Prediction, Where
from earmark.ledger.design.base import Name, Part, Positive
from earmark.ledger.design.check_files import CheckFiles
from earmark.ledger.design.instruments import Condition, Instrument
from earmark.ledger.design.pairs import split_into_pairs
from earmark.ledger.design.seats import PROVIDER_KINDS, Budget, Failures, OnFailure, Provider, Seat, public_name
from earmark.ledger.design.stages import Blinding, Critic, MaterialCheck, Reuse, Stage
from earmark.ledger.design.values import Scale

MAX_CONCURRENCY = 1024
_REGISTERED = Meta(max_length=200)


class Design(Part, frozen=True, kw_only=True, dict=True):
    id: Name
    budget: Budget
    title: str = ""
    authors: tuple[str, ...] = ()
    license: str = ""
    protocol: str = ""
    forecasts: tuple[str, ...] = ()
    limits: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()

    items: str | None = None
    item_id: Annotated[str, Meta(min_length=1)] = "id"
    covariates: tuple[str, ...] = ()
    concurrency: Annotated[int, Meta(ge=1, le=MAX_CONCURRENCY)] = msgspec.field(default_factory=int)  # 0: not given

    providers: dict[Name, Provider] = {}
    seats: dict[Name, Seat] = {}
    instruments: dict[Name, Instrument] = {}
    parser: Positive | None = None  # by default the latest at the freeze, which amendments then keep
    conditions: dict[Name, Condition] = {}
    stages: tuple[Stage, ...] = ()

    blinding: Blinding = Blinding()
    failures: Failures = Failures()
    critic: Critic = Critic()
    checks: tuple[MaterialCheck, ...] = ()
    reuse: Reuse | None = None

    analysis: Analysis = Analysis()
    subsets: dict[Name, Where] = {}
    figures: Annotated[dict[Name, Figure], _REGISTERED] = {}
    predictions: Annotated[dict[Name, Prediction], _REGISTERED] = {}
    criteria: Annotated[dict[Name, Criterion], _REGISTERED] = {}

    def __post_init__(self) -> None:
        if not self.concurrency:  # a run is sequential unless it says, while a gateway's script sets its own pace
            structs.force_setattr(self, "concurrency", 1 if self.stages else MAX_CONCURRENCY)
        named = (seat.provider for seat in self.seats.values() if seat.provider not in self.providers)
        if implied := {kind: Provider(kind=kind) for kind in named if kind in PROVIDER_KINDS}:
            structs.force_setattr(self, "providers", self.providers | implied)

    def models(self) -> list[str]:
        """Each once, in the order of the seats."""
        return list(dict.fromkeys(seat.model for seat in self.seats.values()))

    def stage(self, name: str) -> Stage:
        return {stage.name: stage for stage in self.stages}[name]

    def seats_of(self, stage: Stage) -> list[str]:
        if stage.imported:
            return []
        if stage.seats is not None:
            return list(stage.seats)
        role = "writer" if self.generates(stage) else "judge"
        return [name for name, seat in self.seats.items() if seat.role == role]

    def generates(self, stage: Stage) -> bool:
        names = [one.instrument for name in stage.conditions if (one := self.conditions.get(name))] or [None]
        instruments = (self.instruments.get(name or stage.instrument or "") for name in names)
        return any(instrument and instrument.generates for instrument in instruments)

    def instruments_of(self, stage: Stage) -> dict[str, str]:
        """The name of the instrument under each of the stage's conditions. A stage without any has the one, ""."""
        if (key := (stage.instrument, stage.conditions)) not in self._instruments:
            asked = self.conditions_of(stage)
            self._instruments[key] = {name: one.instrument or stage.instrument or "" for name, one in asked}
        return self._instruments[key]

    @cached_property
    def _instruments(self) -> dict[object, dict[str, str]]:
        return {}

    def conditions_of(self, stage: Stage) -> Iterator[tuple[str, Condition]]:
        """Where a choice has more than two arms, there is one for each pair."""
        for name in stage.conditions or ("",):
            condition = self.conditions.get(name, Condition())
            instrument = self.instruments.get(condition.instrument or stage.instrument or "")
            yield from split_into_pairs(name, condition, instrument) or [(name, condition)]

    @cached_property
    def every_condition(self) -> dict[str, Condition]:
        """Those that are written, and then the pairs."""
        return self.conditions | {name: one for stage in self.stages for name, one in self.conditions_of(stage) if name}

    def arms_of(self, instrument: Instrument, condition: str) -> tuple[str, ...]:
        return (condition and self.every_condition[condition].arms) or instrument.arms or ()

    def scales_of(self, name: str, condition: str = "") -> dict[str, Scale]:
        """The scale of each measure of the named instrument."""
        instrument = self.instruments[name]
        return instrument.scales_of(name, self.arms_of(instrument, condition))

    def choosable(self, instrument: Instrument, condition: str) -> list[str]:
        """The categories that its scores can be. Empty if they are numbers."""
        scales = instrument.scales_of("", self.arms_of(instrument, condition))
        return [category for scale in scales.values() for category in scale.categories]

    def on_failure(self, seat: str) -> OnFailure:
        return self.seats[seat].on_failure or self.failures.on_failure

    def length_retry_tokens(self, seat: str) -> int | None:
        return self.seats[seat].length_retry_tokens or self.failures.length_retry_tokens

    def further_asks(self, instrument: str) -> int:
        """Only a judge is asked again. An unread critique must be answered, and a text may already have been shown."""
        one = self.instruments.get(instrument)
        return 0 if one is None or one.generates else self.failures.ask_again

    def fact_fields(self) -> list[str]:
        """The item fields that are published as facts, even when the texts are withheld."""
        fields = list(self.covariates)
        fields += [one.gold for one in self.instruments.values() if one.gold]
        fields += [field for one in self.instruments.values() for field in one.formula_fields()]
        fields += [field for stage in self.stages for field in (*stage.where, *stage.once_per)]
        fields += [self.blinding.author_field] if self.blinding.author_field else []
        return list(dict.fromkeys(fields))

    def wording(self) -> dict[str, str]:
        """What judges and the critic are told, and what they must not be, by its place in the design."""
        texts = {"critic.prompt": self.critic.prompt, "blinding.banned": "\n".join(self.blinding.banned)}
        for name, instrument in self.instruments.items():
            texts |= {f"instruments.{name}.prompt": instrument.prompt, f"instruments.{name}.system": instrument.system}
            for number, turn in enumerate(instrument.messages, 1):
                texts[f"instruments.{name}.messages.{number}.{turn.role}"] = turn.content
        for name, condition in self.conditions.items():
            texts |= {f"conditions.{name}.values.{key}": value for key, value in condition.values.items()}
        return {place: text for place, text in texts.items() if text}

    def public(self) -> "Design":
        """What is always published: the design without its wording, full addresses, or commands with local paths."""
        return structs.replace(
            self,
            protocol="",
            seats={
                name: structs.replace(one, aliases=tuple(map(public_name, one.aliases)))
                for name, one in self.seats.items()
            },
            providers={name: structs.replace(one, base_url=one.public_url) for name, one in self.providers.items()},
            instruments={
                name: structs.replace(one, prompt="", system="", messages=()) for name, one in self.instruments.items()
            },
            conditions={name: structs.replace(one, values={}) for name, one in self.conditions.items()},
            blinding=structs.replace(self.blinding, banned=()),
            critic=structs.replace(self.critic, prompt=""),
            checks=tuple(structs.replace(check, command="") for check in self.checks),
        )


def differences(before: Design, after: Design) -> dict[str, tuple[Any, Any]]:
    """The old and new value at each place where the designs differ."""
    return {place: (old, new) for place, old, new in _walk("", before, after)}


def _walk(place: str, before: object, after: object) -> Iterator[tuple[str, object, object]]:
    old, new = _members(place, before), _members(place, after)
    if old is None or new is None or type(before) is not type(after):
        if before != after:
            yield place, before, after
        return
    for key in old | new:
        yield from _walk(f"{place}.{key}".lstrip("."), old.get(key), new.get(key))
    order = [[key for key in one if key in old and key in new] for one in (old, new)]
    if place == "stages" and order[0] != order[1]:
        yield place, order[0], order[1]


def _members(place: str, value: object) -> dict[str, object] | None:
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if place == "stages" and isinstance(value, tuple):
        return {stage.name: stage for stage in value}
    return value if isinstance(value, dict) else None


class Source(Struct, frozen=True):
    """What the user submitted, whole. It is private, since comments and commands may say anything."""

    design: Design
    items_digest: str
    text: str
    check_files: CheckFiles = {}
