"""Prompt templates: sandboxed Jinja2 that sees only the fields it names, and gives the same text every time."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import islice

from jinja2 import StrictUndefined, Template, TemplateError, TemplateSyntaxError, Undefined, UndefinedError, meta

from earmark.ledger.design import Instrument
from earmark.ledger.design.shown_values import FaithfulEnvironment, as_text
from earmark.ledger.design.template_limits import MAX_PROMPT_CHARACTERS, MeteredEnvironment, charged, start_allowance
from earmark.ledger.tables.columns import fold_name

MAX_TOKENS = 20_000

# As other tools write a placeholder: {question}, {turns[0]}, {item.text!r}. LaTeX's \boxed{answer} is none.
_PLACEHOLDER = re.compile(r"(\\[A-Za-z]+)?(\{ ?(\w[\w -]{0,100}?)(?:\.\w+|\[[^\]\n]{1,100}\]){0,9}(?:![rs])? ?\})")


def _shown(value: object) -> object:
    if type(value) is str or isinstance(value, Undefined):
        return value
    if value is None:
        raise TemplateError("the prompt would show a null value")
    if callable(value):
        name = getattr(value, "__name__", "name")
        raise TemplateError(f'the prompt would show a function; write .{name}() to call it, or ["{name}"] for a field')
    return charged(value)


def _made(kind: type[MeteredEnvironment], finalize: Callable[[object], object]) -> MeteredEnvironment:
    environment = kind(
        undefined=StrictUndefined, finalize=finalize, keep_trailing_newline=True, autoescape=False, optimized=False
    )
    environment.globals.clear()
    for name in ("random", "pprint", "urlize"):  # the first differs each time, and the others' cost has no simple bound
        del environment.filters[name]
    return environment


_CURRENT = _made(FaithfulEnvironment, lambda value: value if type(value) is str else as_text(_shown(value)))
# A template that 0.1.0 froze must keep giving the prompts that were bought with it.
_FIRST_RELEASE = _made(MeteredEnvironment, _shown)
_FIRST_RELEASE.policies["json.dumps_kwargs"] = {"sort_keys": True, "default": str, "ensure_ascii": False}


@lru_cache(maxsize=256)
def _compile(source: str, environment: MeteredEnvironment = _CURRENT) -> tuple[Template, frozenset[str]]:
    try:
        if any(islice(environment.lex(source), MAX_TOKENS, None)):
            raise ValueError(f"the template's tags pass the limit of {MAX_TOKENS:,} words and signs")
        start_allowance()  # Jinja2 works out constants as it compiles
        tree = environment.metered(environment.parse(source))
        return environment.from_string(tree), frozenset(meta.find_undeclared_variables(tree))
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
        return frozenset().union(*(_compile(turn.content)[1] for turn in instrument.turns()))
    except ValueError:
        return frozenset()


@lru_cache(maxsize=256)
def _placeholders(source: str) -> list[tuple[int, str, str]]:
    """The line, text and name of each pair of single braces in the plain text, outside `raw` blocks."""
    found, is_raw = [], False
    for line, token, text in _CURRENT.lex(source):
        is_raw = token == "raw_begin" or (is_raw and token != "raw_end")
        if token == "data" and not is_raw:
            counted = 0
            for match in (match for match in _PLACEHOLDER.finditer(text) if not match[1]):
                line, counted = line + text.count("\n", counted, match.start()), match.start()
                found.append((line, match[2], match[3]))
    return list({name: (line, text, name) for line, text, name in reversed(found)}.values())[::-1]


def refuse_placeholders(source: str, fields: Iterable[str]) -> None:
    """Raises ValueError if the judge would be sent `{question}` in place of the question."""
    for line, text, name in _placeholders(source):
        if any(fold_name(field) == fold_name(name) for field in fields):
            meant = text[1:-1].strip().partition("!")[0].replace(name, re.sub("[ -]", "_", name), 1)
            raise ValueError(
                f"line {line} of the template has {text}, which would be sent as it stands. Write {{{{ {meant} }}}} to "
                f"show the field, or {{% raw %}}{text}{{% endraw %}} if the braces are meant"
            )


def render(source: str, fields: Mapping[str, object], *, as_first_release: bool = False) -> str:
    """Raises ValueError with the cause. A null field counts as missing, so that no judge is ever shown "None"."""
    template, named = _compile(source, _FIRST_RELEASE) if as_first_release else _compile(source)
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
