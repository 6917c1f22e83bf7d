"""`earmark init` and `earmark schema`."""

import shlex
from importlib.resources import files
from pathlib import Path
from typing import Any

import click
import msgspec

from earmark.analysis.cli.common import print_json, say, usual_options
from earmark.analysis.figures.statistic_table import STATISTICS
from earmark.ledger.design import Design
from earmark.ledger.design.explain import FILE_KEYS
from earmark.ledger.errors import Refused

_FILES = ("design.toml", "items.csv")
STARTERS = {
    "grading": "rate each text on a scale",
    "pairwise": "choose the better of two answers",
    "rubric": "check each text against a list, with a weighted total",
    "classification": "give each text a label, and compare it with the right one",
}


@click.command("init")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--starter",
    type=click.Choice(list(STARTERS)),
    default="grading",
    show_default=True,
    help="; ".join(f"{name}: {purpose}" for name, purpose in STARTERS.items()) + ".",
)
@usual_options
def init(folder: Path, starter: str, ledger: str | None, as_json: bool) -> None:
    """Write a commented starter design and a few items, in DIR or here. It never overwrites a file."""
    paths = [folder / name for name in _FILES]
    try:
        if taken := [path for path in paths if path.is_symlink() or path.exists()]:
            raise Refused(f"{taken[0]} is already there, and is left alone; name another folder: `earmark init DIR`")
        folder.mkdir(parents=True, exist_ok=True)
        for path in paths:
            with path.open("xb") as file:
                file.write((files("earmark.dispatcher") / "starter" / starter / path.name).read_bytes())
    except OSError as error:
        raise Refused(f"{error.filename or folder}: {error.strerror}") from None
    design, items = map(str, paths)
    if as_json:
        return print_json({"design": design, "items": items})
    return say(
        f"Wrote {design} and {items}.\n\nNext:\n"
        f"  `earmark run {shlex.quote(design)} --simulate` rehearses it, for free and with no key\n"
        f"  `earmark plan {shlex.quote(design)}` shows its prompts and the most it could cost\n\n"
        "Other starters, with `earmark init DIR --starter NAME`:\n"
        + "\n".join(f"  {name}: {purpose}" for name, purpose in STARTERS.items() if name != starter)
    )


@click.command("schema")
@usual_options
def schema(ledger: str | None, as_json: bool) -> None:
    """Print the JSON Schema of a design file.

    Save it, and put `#:schema ./FILE` on a design's first line for an editor to check and complete it.
    """
    print_json(design_schema())


def design_schema() -> dict[str, Any]:
    parts = _as_written(msgspec.json.schema(Design))["$defs"]
    for part in parts.values():
        for key in (key for key in FILE_KEYS if key in part["properties"]):
            described = f"A file that holds `{key}`, relative to the design."
            part["properties"][f"{key}_file"] = {"type": "string", "description": described}
            part.setdefault("allOf", []).append({"not": {"required": [key, f"{key}_file"]}})
    parts["Figure"]["properties"]["statistic"]["enum"] = sorted(STATISTICS)
    whole = parts.pop("Design") | {"title": "An earmark design"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **whole, "$defs": parts}


def _as_written(node: Any) -> Any:
    """TOML has no null, and an amount may be written as a number or as a string."""
    if isinstance(node, list):
        return [_as_written(member) for member in node if member != {"type": "null"}]
    if not isinstance(node, dict):
        return node
    if node.get("format") == "decimal":
        node = {key: value for key, value in node.items() if key != "format"} | {"type": ["number", "string"]}
    # A default that is a whole table would only repeat the defaults of its keys.
    return {
        key: _as_written(value)
        for key, value in node.items()
        if key != "default" or not (value is None or "$ref" in node)
    }
