"""Prompt templates: sandboxed Jinja2 that sees only the fields it names, and gives the same text every time."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateError, TemplateSyntaxError, UndefinedError, meta
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ledger.design import Instrument

MAX_PROMPT_CHARACTERS = 8_000_000


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        """The sandbox stops a template from reaching out, but not from filling the memory."""
        sizes = [len(side) if hasattr(side, "__len__") else abs(side) for side in (left, right)]
        if sizes[0] * sizes[1] > MAX_PROMPT_CHARACTERS or (operator == "**" and sizes[1] > 64):
            raise TemplateError(f"the result of `{operator}` is too large")
        return super().call_binop(context, operator, left, right)


def _not_null(value: object) -> object:
    if value is None:
        raise TemplateError("the prompt would show a null value")
    return value


_environment = _Environment(undefined=StrictUndefined, finalize=_not_null, keep_trailing_newline=True, autoescape=False)
_environment.globals.clear()
_environment.policies["json.dumps_kwargs"] = {"sort_keys": True, "default": str, "ensure_ascii": False}
del _environment.filters["random"]


@lru_cache(maxsize=256)
def _compile(source: str) -> tuple[Template, frozenset[str]]:
    try:
        return _environment.from_string(source), frozenset(meta.find_undeclared_variables(_environment.parse(source)))
    except TemplateSyntaxError as error:
        raise ValueError(f"line {error.lineno} of the template: {error.message}") from None
    except RecursionError:
        raise ValueError("the template is nested too deeply") from None


def check(source: str) -> None:
    """Raises ValueError with the line and cause."""
    _compile(source)


def named_fields(instrument: Instrument) -> frozenset[str]:
    """Empty for a template that does not compile; `check` gives the reason."""
    try:
        return _compile(instrument.system)[1] | _compile(instrument.prompt)[1]
    except ValueError:
        return frozenset()


def render(source: str, fields: Mapping[str, object]) -> str:
    """Raises ValueError with the cause. A null field counts as missing, so that no judge is ever shown "None"."""
    template, named = _compile(source)
    pieces, length = [], 0
    try:
        for piece in template.generate({name: fields[name] for name in named if fields.get(name) is not None}):
            pieces.append(piece)
            length += len(piece)
            if length > MAX_PROMPT_CHARACTERS:
                raise TemplateError(f"the prompt passes the limit of {MAX_PROMPT_CHARACTERS:,} characters")
    except UndefinedError as error:
        missing = [name for name in sorted(named) if error.message == f"{name!r} is undefined"]
        raise ValueError(f"it has no field {missing[0]!r}, which the prompt names" if missing else error) from None
    except Exception as error:  # a template is a small program, and can fail as any other does
        raise ValueError(str(error)) from None
    return "".join(pieces)
