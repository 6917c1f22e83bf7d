"""An item's values as a judge sees them: as the items file has them, never as Python would print them."""

from collections.abc import Callable, MappingView
from decimal import Decimal
from functools import wraps
from typing import Any

import msgspec
from jinja2 import Undefined
from jinja2.filters import make_attrgetter
from jinja2.runtime import Context

from earmark.ledger.design.template_limits import MeteredEnvironment, charged, metered_filter

# Each turns its subject into text with `str`.
_TEXT_FILTERS = "capitalize center e escape forceescape lower replace safe string striptags title trim upper"
_MOST_PLACES_WRITTEN_OUT = 100


def as_json(value: object, indent: int | None = None) -> str:
    return msgspec.json.format(msgspec.json.encode(_encodable(value)), indent=indent or 0).decode()


def as_text(value: Any) -> Any:
    """Text, whole numbers and Jinja2's own objects are left as they are."""
    return as_json(charged(value)) if isinstance(value, bool | Decimal | dict | list | tuple | MappingView) else value


def _encodable(value: Any) -> object:
    if isinstance(value, dict):
        return {str(key): _encodable(member) for key, member in value.items()}
    if isinstance(value, list | tuple | MappingView):
        return [_encodable(member) for member in value]  # type: ignore[union-attr]
    if isinstance(value, Decimal):  # `str` gives 1E-7 for 0.0000001
        return msgspec.Raw(f"{value:f}" if abs(value.adjusted()) <= _MOST_PLACES_WRITTEN_OUT else str(value))
    return str(value) if isinstance(value, str | Undefined) else value  # an undefined one raises, with its name


class _Object(dict[str, Any]):
    __repr__ = as_json

    def __getitem__(self, key: str) -> Any:
        return _formattable(super().__getitem__(key))


class _List(list[Any]):
    __repr__ = as_json


def _formattable(value: Any) -> Any:
    """A format can still index it, or round it."""
    if isinstance(value, dict):
        return _Object(value)
    return _List(value) if isinstance(value, list) else as_text(value) if isinstance(value, bool) else value


def _of_text(function: Callable[..., Any]) -> Callable[..., Any]:
    subject = int(hasattr(function, "jinja_pass_arg"))

    @wraps(function)
    def of_text(*given: Any, **named: Any) -> Any:
        return function(*given[:subject], as_text(given[subject]), *given[subject + 1 :], **named)

    return of_text


class FaithfulEnvironment(MeteredEnvironment):
    """Wherever a template turns a value into text, it is written as JSON."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.filters |= {name: _of_text(self.filters[name]) for name in _TEXT_FILTERS.split()}
        self.filters |= {
            "tojson": metered_filter("tojson", as_json),
            "join": metered_filter("join", self._join),
            "format": metered_filter("format", _format),
            "_joined": lambda value: charged(as_text(value)),
        }

    def _join(self, value: Any, d: str = "", attribute: str | int | None = None) -> str:
        members = value if attribute is None else map(make_attrgetter(self, attribute), value)
        return str(d).join("null" if member is None else str(as_text(member)) for member in members)

    def call(self, context: Context, function: Any, /, *given: Any, **named: Any) -> Any:
        if not isinstance(function, Undefined) and getattr(function, "__name__", "") in ("format", "format_map"):
            given = tuple(map(_formattable, given))
            named = {key: _formattable(value) for key, value in named.items()}
        return super().call(context, function, *given, **named)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "%" and isinstance(left, str):
            right = tuple(map(_formattable, right)) if isinstance(right, tuple) else _formattable(right)
        return super().call_binop(context, operator, left, right)


def _format(form: object, *given: object, **named: object) -> str:
    return str(form) % (_formattable(named) if named else tuple(map(_formattable, given)))
