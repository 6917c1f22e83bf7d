"""The design: what a user writes in TOML, as immutable typed values."""

from earmark.ledger.design.analysis import Analysis, Claim, Criterion, Figure, Prediction, Where
from earmark.ledger.design.base import Bar, Part, as_label
from earmark.ledger.design.instruments import (
    TIE,
    Annotation,
    Choice,
    Classification,
    Evidence,
    Instrument,
    Measure,
    Rating,
)
from earmark.ledger.design.model import Design
from earmark.ledger.design.seats import Accounting, Price, Provider, Reasoning, Seat
from earmark.ledger.design.stages import CRITIC_STAGE, FixtureCheck, MaterialCheck, Reuse, Stage
from earmark.ledger.design.values import Scale, Value, exact

__all__ = [
    "CRITIC_STAGE",
    "TIE",
    "Accounting",
    "Analysis",
    "Annotation",
    "Bar",
    "Choice",
    "Claim",
    "Classification",
    "Criterion",
    "Design",
    "Evidence",
    "Figure",
    "FixtureCheck",
    "Instrument",
    "MaterialCheck",
    "Measure",
    "Part",
    "Prediction",
    "Price",
    "Provider",
    "Rating",
    "Reasoning",
    "Reuse",
    "Scale",
    "Seat",
    "Stage",
    "Value",
    "Where",
    "as_label",
    "exact",
]
