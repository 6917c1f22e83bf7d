"""The design: what a user writes in TOML, as immutable typed values."""

from ledger.design.base import Bar, Part, as_label
from ledger.design.instruments import Annotation, Choice, Condition, Evidence, Instrument, Measure, Rating
from ledger.design.seats import Accounting, Budget, Failures, Price, Provider, Reasoning, Seat
from ledger.design.stages import CRITIC_STAGE, Blinding, Critic, FixtureCheck, MaterialCheck, Reuse, Stage
from ledger.design.whole import Design

__all__ = [
    "CRITIC_STAGE",
    "Accounting",
    "Annotation",
    "Bar",
    "Blinding",
    "Budget",
    "Choice",
    "Condition",
    "Critic",
    "Design",
    "Evidence",
    "Failures",
    "FixtureCheck",
    "Instrument",
    "MaterialCheck",
    "Measure",
    "Part",
    "Price",
    "Provider",
    "Rating",
    "Reasoning",
    "Reuse",
    "Seat",
    "Stage",
    "as_label",
]
