"""The command reference and the Python reference, made from the code's own help."""

import inspect
import re
from collections import Counter

import click

import earmark
from earmark.dispatcher import cli, commands
from tests.support import ROOT

_COMMANDS = """# Command reference

This page lists every command and option, and `earmark COMMAND --help` says more. `python -m tests.manual` generates it.
`DESIGN` is a design's file, `ID` is the `id` in it, and `BUNDLE` is a folder or zip file that `earmark export` wrote.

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

## Shared options

Every command takes `--ledger FILE`, whose default is `$EARMARK_LEDGER`, or else one file in your data folder.
Every command but `serve` takes `--json`. The options below apply where a command's usage line shows them.
"""
_PYTHON = """# Python reference

This page lists every name that `import earmark` gives. `help(earmark.run)` says more about a function, and
`help(result)` lists a result's fields. `python -m tests.manual` generates the page.

`name` is an experiment's id, and `source` is an id or a bundle's path. `ledger` is a ledger's path: the default is
`$EARMARK_LEDGER`, or else one file in your data folder. `as_of` is an event's number or a UTC time.
`Rows` is a list of dicts, and `ReportFiles` is a dict of paths by file name.
"""
_ALMOST_EVERYWHERE = ("--ledger", "--json")


def pages():
    return {ROOT / "docs/commands.md": commands_page(), ROOT / "docs/python-reference.md": python_page()}


def commands_page():
    root = click.Context(cli.earmark, info_name="earmark")
    found = {
        name: click.Context(cli.earmark.get_command(root, name), root, info_name=name)
        for name in cli.earmark.list_commands(root)
    }
    uses = Counter((flags, meaning) for context in found.values() for flags, meaning, _ in _options(context))
    shared = [option for option, count in uses.items() if count > 1]
    parts = [_COMMANDS, _list(shared)]
    for title, section in cli.COMMANDS.items():
        parts.append(f"## {title}\n")
        for name, _, _ in section:
            parts += _command(found[name], shared)
    return "\n".join(parts)


def _options(context):
    """The flags, the meaning, and whether it is required."""
    for one in context.command.params:
        listed = isinstance(one, click.Option) and one.opts[0] not in _ALMOST_EVERYWHERE
        if listed and (record := one.get_help_record(context)):
            yield record[0], re.sub(r"\s*\[required\]$", "", record[1]), one.required


def _command(context, shared):
    usage = [context.command_path, *context.command.collect_usage_pieces(context)]
    usage.remove("[OPTIONS]")
    own = []
    for flags, meaning, required in _options(context):
        if required:
            usage.append(flags)
        elif (flags, meaning) in shared:
            usage.append(f"[{flags.split()[0]}]")
        if (flags, meaning) not in shared:
            own.append((flags, meaning))
    yield f"### {context.info_name}\n\n`{' '.join(usage)}`: {_summary(context.command.help)}\n"
    if own:
        yield _list(own)


def python_page():
    public = {f"earmark.{name}": getattr(earmark, name) for name in sorted(earmark.__all__)}
    functions = [(name + _signature(one), one.__doc__) for name, one in public.items() if inspect.isfunction(one)]
    classes = [(name, one.__doc__ or _fields(one)) for name, one in public.items() if inspect.isclass(one)]
    kinds = [
        (name + _signature(one), one.__doc__)
        for name, one in vars(commands).items()
        if inspect.isclass(one) and issubclass(one, commands.Command) and one is not commands.Command
    ]
    parts = [_PYTHON, "## Functions\n", _list(functions), "## Classes and errors\n", _list(classes)]
    parts.append("## Commands\n\n`earmark.perform` takes these, as in `earmark.perform(earmark.commands.Close(ID))`.\n")
    return "\n".join([*parts, _list(kinds)])


def _fields(struct):
    return f"Has {', '.join(f'`{name}`' for name in struct.__struct_fields__)}."


def _signature(function):
    signature = inspect.signature(function)
    bare = [one.replace(annotation=one.empty) for one in signature.parameters.values()]
    result = signature.return_annotation
    named = inspect.isfunction(function) and isinstance(result, type | str)
    returns = f" -> {getattr(result, '__name__', result)}" if named else ""
    return f"{signature.replace(parameters=bare, return_annotation=signature.empty)}{returns}"


def _summary(help_text):
    return " ".join(inspect.cleandoc(help_text).split("\n\n")[0].split())


def _list(entries):
    return "".join(f"- `{name}`: {_summary(meaning)}\n" for name, meaning in entries)
