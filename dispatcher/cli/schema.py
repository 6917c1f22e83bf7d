"""`earmark schema`."""

from typing import Any

import click
import msgspec

from earmark.analysis.cli.common import json_option, ledger_option, print_json
from earmark.analysis.figures.statistic_table import STATISTICS
from earmark.ledger.design import Design
from earmark.ledger.design.load import FILE_KEYS


@click.command("schema")
@ledger_option
@json_option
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
