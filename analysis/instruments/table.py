"""The one table of instrument kinds."""

from collections.abc import Mapping
from typing import Any

import msgspec

from earmark.analysis.instruments.annotation import AnnotationKind
from earmark.analysis.instruments.choice import ChoiceKind
from earmark.analysis.instruments.generation import GenerationKind
from earmark.analysis.instruments.kind import Kind
from earmark.analysis.instruments.label import LabelKind
from earmark.analysis.instruments.rating import RatingKind
from earmark.ledger.design import Annotation, Choice, Classification, Instrument, Rating
from earmark.ledger.design.instruments import Generation
from earmark.ledger.format import events
from earmark.ledger.format.cells import UnitFacts

KINDS: dict[type[Instrument], type[Kind[Any]]] = {
    Rating: RatingKind,
    Choice: ChoiceKind,
    Classification: LabelKind,
    Annotation: AnnotationKind,
    Generation: GenerationKind,
}


def kind_of(
    instrument: Instrument,
    name: str = "",
    shown: tuple[str, ...] = (),
    units: Mapping[UnitFacts, bool] | None = None,
    parser: int | None = None,
) -> Kind[Any]:
    return KINDS[type(instrument)](instrument, name, shown, units or {}, parser or events.PARSER)


def reply_schema(instrument: Instrument) -> dict[str, Any] | None:
    """For providers that enforce the form of a reply."""
    return kind_of(instrument).schema() if instrument.structured else None


def schema_bytes(instrument: Instrument) -> int:
    """Providers charge for it as prompt."""
    return 0 if (schema := reply_schema(instrument)) is None else len(msgspec.json.encode(schema))
