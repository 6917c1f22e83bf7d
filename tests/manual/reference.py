"""The command reference and the Python reference, made from the code's own help."""

import inspect
import re

import click

import earmark
from earmark.analysis.verdicts.results import Results
from earmark.dispatcher import cli, commands
from tests.support import ROOT

_COMMANDS = """# Command reference

This page is generated from `earmark COMMAND --help` by `python -m tests.manual`.
[Concepts](concepts.md) explains the words.

`DESIGN` is a design's file, `ID` is the `id` in it, and `BUNDLE` is a folder or zip file that `earmark export` wrote.

| Common option | Meaning |
|---|---|
| `--ledger FILE` | The ledger. The default is `$EARMARK_LEDGER`, or else one file in your data folder. |
| `--json` | Print JSON. {without_json} |

| Exit code | Meaning |
|---|---|
| 0 | Done |
| 1 | A check failed |
| 2 | Refused, with nothing spent |
| 3 | The run left cells without a valid answer |
| 141 | The reader closed the pipe |

For shell completion:

```sh
eval "$(_EARMARK_COMPLETE=bash_source earmark)"   # ~/.bashrc
eval "$(_EARMARK_COMPLETE=zsh_source earmark)"    # ~/.zshrc, after compinit
_EARMARK_COMPLETE=fish_source earmark | source    # ~/.config/fish/config.fish
```
"""
_PYTHON = """# Python reference

This page is generated from the code by `python -m tests.manual`. It lists every name that `import earmark` gives.
[From Python and notebooks](python.md) shows them in use.

`name` is an experiment's id, and `source` is an id or a bundle's path. `ledger` is a ledger's path: the default is
`$EARMARK_LEDGER`, or else one file in your data folder. `as_of` is an event's number or a UTC time.
`Rows` is a list of dicts, and `ReportFiles` is a dict of paths by file name.
"""


def pages():
    return {ROOT / "docs/commands.md": commands_page(), ROOT / "docs/python-reference.md": python_page()}


def commands_page():
    root = click.Context(cli.earmark, info_name="earmark")
    found = {name: cli.earmark.get_command(root, name) for name in cli.earmark.list_commands(root)}
    lacking = [f"`{name}`" for name, one in found.items() if not any("--json" in p.opts for p in one.params)]
    parts = [_COMMANDS.format(without_json=f"Not for {', '.join(lacking)}." if lacking else "")]
    for title, section in cli.COMMANDS.items():
        parts.append(f"## {title}\n")
        for name, _, _ in section:
            parts += _command(click.Context(found[name], root, info_name=name, show_default=None))
    return "\n".join(parts)


def _command(context):
    command = context.command
    usage = [piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
    yield f"### {context.command_path.removeprefix('earmark ')}\n"
    yield f"`{' '.join([context.command_path, *usage])}`\n\n{_prose(command.help)}\n"
    options = [one for one in command.params if not {"--ledger", "--json"} & set(one.opts)]
    if records := [
        record for one in options if isinstance(one, click.Option) and (record := one.get_help_record(context))
    ]:
        yield _table(("Option", "Meaning"), [(f"`{flags}`", meaning) for flags, meaning in records])
    for name, inner in getattr(command, "commands", {}).items():
        yield from _command(click.Context(inner, context, info_name=name))


def python_page():
    public = {name: getattr(earmark, name) for name in sorted(earmark.__all__)}
    parts = [_PYTHON, "## Functions\n"]
    for name, one in public.items():
        if inspect.isfunction(one):
            parts.append(f"### {name}\n\n`earmark.{name}{_parameters(one)}`{_returns(one)}\n\n{_prose(one.__doc__)}\n")
    classes = [
        (f"`earmark.{name}`", _summary(one) or f"Has {_fields(one)}.")
        for name, one in public.items()
        if inspect.isclass(one)
    ]
    parts += ["## Classes and errors\n", _table(("Name", "Meaning"), classes)]
    results = [(f"`{one.__name__}`", _fields(one)) for one in _results(public.values())]
    parts += ["## What the functions return\n", _table(("Result", "Fields"), results)]
    parts.append("## Commands\n\n`earmark.perform` takes these, as in `earmark.perform(earmark.commands.Close(ID))`.\n")
    kinds = [one for one in vars(commands).values() if inspect.isclass(one) and issubclass(one, commands.Command)]
    rows = [(f"`{one.__name__}{_parameters(one)}`", _summary(one)) for one in kinds if one is not commands.Command]
    return "\n".join([*parts, _table(("Command", "Meaning"), rows)])


def _result_of(function):
    returned = inspect.signature(function).return_annotation
    return Results if returned == "Results" else returned


def _returns(function):
    return f" returns `{result.__name__}`." if inspect.isclass(result := _result_of(function)) else ""


def _results(public):
    found = {_result_of(one) for one in public if inspect.isfunction(one)}
    return sorted((one for one in found if inspect.isclass(one) and _fields(one)), key=lambda one: one.__name__)


def _fields(one):
    names = getattr(one, "__struct_fields__", None) or getattr(one, "__dataclass_fields__", ())
    return ", ".join(f"`{name}`" for name in names if not name.startswith("_"))


def _parameters(function):
    signature = inspect.signature(function)
    bare = [one.replace(annotation=one.empty) for one in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def _prose(help_text):
    return re.sub(r"\x08\n(.*?)(?=\n\n|\Z)", r"```\n\1\n```", inspect.cleandoc(help_text), flags=re.DOTALL)


def _summary(one):
    return inspect.cleandoc(one.__doc__ or "").split("\n\n")[0]


def _table(header, rows):
    cells = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in [header, ("---", "---"), *rows]]
    return "".join(f"| {' | '.join(row)} |\n" for row in cells)
