"""Jinja2's sandbox stops a template from reaching out, but not from filling the memory or running for ever.

So whatever a template builds is charged to an allowance, and whatever can be far larger than its inputs is charged
before it is built. Loops and calls look at the clock.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView, Sized
from contextvars import ContextVar
from decimal import Decimal
from functools import wraps
from time import thread_time
from typing import Any

from jinja2 import TemplateError, Undefined, nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

MAX_PROMPT_CHARACTERS = 8_000_000
MAX_BUILT_CHARACTERS = 10 * MAX_PROMPT_CHARACTERS
MAX_SECONDS = 5.0
MAX_DIGITS = 1000

_MEMBER_CHARACTERS = 32  # about what a member of a list costs in memory
_PADDING = {"batch", "center", "ljust", "rjust", "to_bytes", "zfill"}
_PER_CHARACTER = {"expandtabs", "tojson", "translate"}
_WIDTH = re.compile(r"[%{][^%{}a-z]*?([0-9]{3,})|[:.<>^=]([0-9]{3,})")
_WIDTH_FROM_ARGUMENT = re.compile(r"%[-+ #0-9.]{0,20}\*|:[^{}]{0,20}\{")


class _Allowance:
    def __init__(self) -> None:
        self._characters = MAX_BUILT_CHARACTERS
        self._deadline = 0.0  # set by the first charge: most templates make none, and this clock is slow to read

    def charge(self, characters: int = 0) -> None:
        self._characters -= characters
        if self._characters < 0:
            raise TemplateError(f"the template builds more than the limit of {MAX_BUILT_CHARACTERS:,} characters")
        now = thread_time()
        self._deadline = self._deadline or now + MAX_SECONDS
        if now > self._deadline:
            raise TemplateError(f"the template takes more than the limit of {MAX_SECONDS:g} seconds for one prompt")


_current: ContextVar[_Allowance] = ContextVar("allowance")


def start_allowance() -> None:
    """Before each compilation or rendering."""
    _current.set(_Allowance())


def _size(value: object) -> int:
    """About its length as text. A list that holds another twice counts it twice, so the walk gives up in time."""
    size, unvisited = 0, [value]
    while unvisited and size <= MAX_BUILT_CHARACTERS:
        part = unvisited.pop()
        if isinstance(part, str | bytes):
            size += len(part)
        elif isinstance(part, int | Decimal):
            size += _digits(part.bit_length() * 3 // 10 if isinstance(part, int) else abs(part.adjusted())) + 1
        elif isinstance(part, list | tuple | set | dict | MappingView):
            size += _MEMBER_CHARACTERS * len(part)
            unvisited += [*part, *part.values()] if isinstance(part, dict) else part  # type: ignore[arg-type]
    return size


def _digits(count: int) -> int:
    if count > MAX_DIGITS:
        raise TemplateError(f"a number passes the limit of {MAX_DIGITS:,} digits")
    return count


def charged(value: Any) -> Any:
    _current.get().charge(_size(value))
    return value


def _charged_member(value: Any) -> Any:
    _current.get().charge(_MEMBER_CHARACTERS + _size(value))
    return value


def _timed(members: Iterable[Any]) -> Iterator[Any]:
    allowance = _current.get()
    for member in members:
        allowance.charge()
        yield member


def _growth(name: str, subject: Any, arguments: list[Any]) -> int:
    """How much a filter or method of this name may add to its subject."""
    number = max((abs(one) for one in arguments if isinstance(one, int)), default=0)
    text = sum(_size(one) for one in arguments if not isinstance(one, int))
    if name in _PADDING:
        return number * (_MEMBER_CHARACTERS + text if name == "batch" else 1)
    if name in _PER_CHARACTER:
        return _size(subject) * max(number, text)
    match name:
        case "round":
            return _digits(number)
        case "slice":
            return number * (2 * _MEMBER_CHARACTERS + text)
        case "join":
            return len(subject) * _size(arguments[0]) if arguments else 0
        case "replace":
            return sum(str(subject).count(str(old)) for old in arguments[:1]) * text
        case "indent":
            return len(str(subject).splitlines()) * max(number, text)
        case "wordwrap":  # it copies the rest of a long word for each line that it breaks off
            return len(subject) * text + sum(len(word) ** 2 for word in str(subject).split()) // 1000
        case "sum" if any(isinstance(one, list | tuple) for one in arguments):
            return len(subject) * _size(subject)
        case "format" | "format_map":
            form = str(subject)
            widths = [int("".join(found)[:12]) for found in _WIDTH.findall(form)]
            widths += [number] if _WIDTH_FROM_ARGUMENT.search(form) else []
            return (form.count("%") + form.count("{")) * max([text, *widths])
    return 0


def metered_filter(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    subject = int(hasattr(function, "jinja_pass_arg"))  # some filters take Jinja2's own state first

    @wraps(function)
    def metered(*given: Any, **named: Any) -> Any:
        _current.get().charge(_growth(name, given[subject], [*given[subject + 1 :], *named.values()]))
        result = function(*given, **named)
        return list(map(_charged_member, result)) if isinstance(result, Iterator) else charged(result)

    return metered


class MeteredEnvironment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"+", "*", "**", "%"})

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.filters = {name: metered_filter(name, function) for name, function in self.filters.items()}
        self.filters |= {"_charged": charged, "_joined": charged, "_timed": _timed}

    def metered(self, tree: nodes.Template) -> nodes.Template:
        """Adds the checks for which the sandbox has no hook."""

        def through(name: str, node: Any) -> nodes.Filter:
            return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)

        for node in list(tree.find_all((nodes.For, nodes.Concat, nodes.Assign))):
            if isinstance(node, nodes.For):
                node.iter = through("_timed", node.iter)
            elif isinstance(node, nodes.Concat):
                node.nodes = [through("_joined", part) for part in node.nodes]
            elif isinstance(node, nodes.Assign) and not isinstance(node.node, nodes.Name | nodes.Getattr):
                node.node = through("_charged", node.node)
        return tree

    @staticmethod
    def concat(pieces: Iterable[str]) -> str:
        """Ends a macro or a block that is kept in a variable."""
        pieces = list(pieces)
        _current.get().charge(sum(map(len, pieces)))
        return "".join(pieces)

    def call(self, context: Context, function: Any, /, *given: Any, **named: Any) -> Any:
        method = getattr(function, "__wrapped__", function)  # the sandbox wraps str.format
        arguments = [*given, *(value for key, value in named.items() if key not in ("_loop_vars", "_block_vars"))]
        if not isinstance(function, Undefined):
            name, subject = getattr(method, "__name__", ""), getattr(method, "__self__", None)
            if name == "join" and arguments:  # the method takes the filter's arguments the other way round
                subject, arguments = arguments[0], [subject]
            _current.get().charge(_growth(name, subject, arguments))
        return charged(super().call(context, function, *given, **named))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        growth = 0
        if operator == "%" and isinstance(left, str):
            values = right.values() if isinstance(right, Mapping) else right if isinstance(right, tuple) else [right]
            growth = _growth("format", left, list(values))
        elif operator == "**" and isinstance(left, int) and isinstance(right, int) and right > 0:
            growth = _digits(max(0, left.bit_length() - 1) * right * 3 // 10)
        elif operator == "*" and isinstance(left, int) != isinstance(right, int):
            times, repeated = (left, right) if isinstance(left, int) else (right, left)
            growth = max(0, times) * _size(repeated) if isinstance(repeated, Sized) else 0
        _current.get().charge(growth)
        return charged(super().call_binop(context, operator, left, right))
