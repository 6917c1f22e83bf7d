"""Derived measures. They are worked out whenever scores are read, so no reading or import can misstate one."""

from collections.abc import Iterator, Mapping
from decimal import Decimal, InvalidOperation
from fractions import Fraction

from msgspec import structs

from earmark.analysis.instruments.parsing import Score
from earmark.analysis.instruments.reader import ParsedAnswer, Reader
from earmark.ledger.design import Instrument, Value, exact
from earmark.ledger.design.base import MAX_DECIMAL_PLACES
from earmark.ledger.format.cells import Cell

Derived = tuple[str, int | Fraction | None, str | None]
"""A measure, and its value or why it has none."""

_LARGEST = 10**18


def field_number(given: object) -> Fraction | None:
    """What an item's field holds, if that is an ordinary number."""
    try:
        value = Decimal(str(int(given) if isinstance(given, bool) else given))
    except InvalidOperation:
        return None
    return Fraction(value) if value.is_finite() and abs(value.adjusted()) <= MAX_DECIMAL_PLACES else None


def derive(
    instrument: Instrument, scores: Mapping[str, Value | Fraction | None], fields: Mapping[str, object]
) -> Iterator[Derived]:
    scales = {*instrument.scales_of("", ()), *instrument.weighted_measures()}
    for measure, formula in instrument.formulas().items():
        given = {}
        for name in formula.names:
            own = scores.get(name)
            number = field_number(fields.get(name)) if name not in scales else None if own is None else exact(own)
            if number is None:
                yield measure, None, f"no score for {name}" if name in scales else f"the item's {name} is no number"
                break
            given[name] = Fraction(number)
        else:
            try:
                value = formula.value(given)
            except ZeroDivisionError:
                yield measure, None, "division by zero"
                continue
            if abs(value) > _LARGEST:
                yield measure, None, "the result is too large"
            else:
                yield measure, int(value) if value.denominator == 1 else value, None


def with_derived(reader: Reader, cell: Cell, reading: ParsedAnswer) -> ParsedAnswer:
    instrument = reader.design.instruments[cell.instrument]
    return add_derived(instrument, reading, reader.items[cell.item].covariates) if instrument.formulas() else reading


def add_derived(instrument: Instrument, reading: ParsedAnswer, fields: Mapping[str, object]) -> ParsedAnswer:
    """For a gate's checks. A measure without a value makes the check miss, so it is simply absent."""
    derived = derive(instrument, {score.measure: score.value for score in reading.scores}, fields)
    added = [Score(measure, value) for measure, value, _ in derived if value is not None]  # type: ignore[arg-type]
    return structs.replace(reading, scores=(*reading.scores, *added))
