"""`earmark init`."""

import shlex
from importlib.resources import files
from pathlib import Path

import click

from earmark.analysis.cli.common import json_option, ledger_option, print_json, say
from earmark.ledger.errors import Refused

_FILES = ("design.toml", "items.csv")


@click.command("init")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
@ledger_option
@json_option
def init(folder: Path, ledger: str | None, as_json: bool) -> None:
    """Write a commented starter design and a few items, in DIR or here. It never overwrites a file."""
    paths = [folder / name for name in _FILES]
    try:
        if taken := [path for path in paths if path.is_symlink() or path.exists()]:
            raise Refused(f"{taken[0]} is already there, and is left alone; name another folder: `earmark init DIR`")
        folder.mkdir(parents=True, exist_ok=True)
        for path in paths:
            with path.open("xb") as file:
                file.write((files("earmark.dispatcher") / "starter" / path.name).read_bytes())
    except OSError as error:
        raise Refused(f"{error.filename or folder}: {error.strerror}") from None
    design, items = map(str, paths)
    if as_json:
        return print_json({"design": design, "items": items})
    return say(
        f"Wrote {design} and {items}.\n\nNext:\n"
        f"  `earmark run {shlex.quote(design)} --simulate` rehearses it, for free and with no key\n"
        f"  `earmark plan {shlex.quote(design)}` shows its prompts and the most it could cost"
    )
