"""Prompt templates: sandboxed Jinja2 that sees only the fields it names, and gives the same text every time."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import islice

from jinja2 import StrictUndefined, Template, TemplateError, TemplateSyntaxError, Undefined, UndefinedError, meta

from earmark.ledger.design import Instrument
from earmark.ledger.design.template_limits import MAX_PROMPT_CHARACTERS, MeteredEnvironment, charged, start_allowance

MAX_TOKENS = 20_000


def _shown(value: object) -> object:
    if type(value) is str or isinstance(value, Undefined):
        return value
    if value is None:
        raise TemplateError("the prompt would show a null value")
    if callable(value):
        name = getattr(value, "__name__", "name")
        raise TemplateError(f'the prompt would show a function; write .{name}() to call it, or ["{name}"] for a field')
    return charged(value)


_environment = MeteredEnvironment(
    undefined=StrictUndefined, finalize=_shown, keep_trailing_newline=True, autoescape=False, optimized=False
)
_environment.globals.clear()
_environment.policies["json.dumps_kwargs"] = {"sort_keys": True, "default": str, "ensure_ascii": False}
for _name in ("random", "pprint", "urlize"):  # the first differs each time, and the others' cost has no simple bound
    del _environment.filters[_name]


@lru_cache(maxsize=256)
def _compile(source: str) -> tuple[Template, frozenset[str]]:
    try:
        if any(islice(_environment.lex(source), MAX_TOKENS, None)):
            raise ValueError(f"the template's tags pass the limit of {MAX_TOKENS:,} words and signs")
        start_allowance()  # Jinja2 works out constants as it compiles
        tree = _environment.metered(_environment.parse(source))
        return _environment.from_string(tree), frozenset(meta.find_undeclared_variables(tree))
    except TemplateSyntaxError as error:
        raise ValueError(f"line {error.lineno} of the template: {error.message}") from None
    except SyntaxError as error:  # in the Python that Jinja2 writes
        raise ValueError(f"the template cannot be compiled: {error.msg}") from None
    except (RecursionError, MemoryError):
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
    start_allowance()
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
