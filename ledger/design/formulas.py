"""The arithmetic of a derived measure. A formula is parsed and walked, and never executed."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any

MAX_TERMS = 200

Bounds = tuple[Fraction, Fraction]

_TERM = re.compile(r"`(?P<quoted>[^`]+)`|(?P<number>\d+\.?\d*|\.\d+)|(?P<name>\w+)(?P<call>\s*\()?")
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"min": min, "max": max, "abs": abs}
_ALLOWED = "numbers, names, + - * /, brackets, min(a, b), max(a, b) and abs(a)"


@dataclass(frozen=True)
class Formula:
    """A number, a name, or a function of other formulas."""

    head: Fraction | str | Callable[..., Any]
    parts: tuple["Formula", ...] = ()
    terms: int = 1

    @cached_property
    def names(self) -> list[str]:
        own = [self.head] if isinstance(self.head, str) else []
        return list(dict.fromkeys(own + [name for part in self.parts for name in part.names]))

    def value(self, given: Mapping[str, Fraction]) -> Fraction:
        """Raises ZeroDivisionError."""
        if callable(self.head):
            return Fraction(self.head(*[part.value(given) for part in self.parts]))
        return given[self.head] if isinstance(self.head, str) else self.head

    def bounds(self, given: Mapping[str, Bounds]) -> Bounds | None:
        """No value lies outside them, though not every formula reaches them. None where none are known."""
        if not callable(self.head):
            return given.get(self.head) if isinstance(self.head, str) else (self.head, self.head)
        parts = [ends for part in self.parts if (ends := part.bounds(given)) is not None]
        if len(parts) < len(self.parts):
            return None
        if self.head in (min, max):
            return self.head(low for low, _ in parts), self.head(high for _, high in parts)
        if self.head is abs:
            ((low, high),) = parts
            return max(low, -high, Fraction(0)), max(-low, high)
        found = [self._bounds_of_share(given)] if self.head is operator.truediv else []
        if not (found and parts[1][0] <= 0 <= parts[1][1]):
            corners = [self.head(x, y) for x in parts[0] for y in parts[1]]
            found.append((min(corners), max(corners)))
        known = [ends for ends in found if ends is not None]
        return (max(low for low, _ in known), min(high for _, high in known)) if known else None

    def _bounds_of_share(self, given: Mapping[str, Bounds]) -> Bounds | None:
        """A ratio of two sums, such as a / (a + b), lies between the ratios of their matching terms."""
        if max(part._degree() for part in self.parts) > 1:
            return None
        lowest = {name: given[name][0] for name in self.names}
        top, bottom = (
            [start, *(part.value(lowest | {name: low + 1}) - start for name, low in lowest.items())]
            for part in self.parts
            for start in [part.value(lowest)]
        )
        terms = list(zip(top, bottom, strict=True))
        if not any(bottom) or any(below < 0 or (above and not below) for above, below in terms):
            return None
        ratios = [above / below for above, below in terms if below]
        return min(ratios), max(ratios)

    def _degree(self) -> int:
        """0 for a constant, 1 for a weighted sum, and more for anything else."""
        degrees = [part._degree() for part in self.parts]
        if not any(degrees):
            return int(isinstance(self.head, str))
        if self.head in (operator.add, operator.sub) or (self.head is operator.truediv and not degrees[1]):
            return max(degrees)
        return sum(degrees) if self.head is operator.mul else 2


@lru_cache(maxsize=64)
def parse_formulas(texts: tuple[tuple[str, str], ...]) -> dict[str, Formula]:
    """By name. One may use those above it, which are then written out in it. Raises ValueError."""
    formulas: dict[str, Formula] = {}
    for name, text in texts:
        try:
            formulas[name] = _parse(text, formulas)
            if later := [other for other, _ in texts if other in formulas[name].names]:
                raise ValueError(f"uses {later[0]}, which must be derived before it")
        except ValueError as error:
            raise ValueError(f"the formula of `{name}` {error}") from None
    return formulas


def _parse(text: str, earlier: Mapping[str, Formula]) -> Formula:
    terms: dict[str, Formula] = {}

    def stand_in(term: re.Match[str]) -> str:
        """Python's parser sees no name or number, so that `class` is a name and 0.1 is one tenth."""
        if term["call"]:
            return f"{term['name']}(" if term["name"] in _FUNCTIONS else "?"
        name = term["quoted"] or term["name"]
        terms[key := f"t{len(terms)}"] = earlier.get(name, Formula(name)) if name else Formula(Fraction(term[0]))
        return f" {key} "

    def walk(node: ast.expr) -> Formula:
        match node:
            case ast.Name(key) if key in terms:
                return terms[key]
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return _applied(operator.mul, Formula(Fraction(-1 if type(sign) is ast.USub else 1)), walk(operand))
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return _applied(_OPERATORS[type(sign)], walk(left), walk(right))
            case ast.Call(ast.Name(name), [_, *more] as parts, []) if name in _FUNCTIONS:
                if (name == "abs") != bool(more):
                    return _applied(_FUNCTIONS[name], *map(walk, parts))
        raise SyntaxError

    plain = " ".join(_TERM.sub(stand_in, text).split())
    try:
        if not re.fullmatch(r"[\w +*/(),-]*", plain):
            raise SyntaxError
        return walk(ast.parse(plain, mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"cannot be read; it may hold {_ALLOWED}") from None


def _applied(function: Callable[..., Any], *parts: Formula) -> Formula:
    if (terms := sum(part.terms for part in parts)) > MAX_TERMS:
        raise ValueError(f"passes the limit of {MAX_TERMS} numbers and names")
    if function is operator.truediv and not parts[1].names and not parts[1].value({}):
        raise ValueError("always divides by zero")
    return Formula(function, parts, terms)
