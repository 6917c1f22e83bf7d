"""The options that say how a table of ratings is laid out, for `Layout.from_options`."""

from collections.abc import Callable
from typing import Any

import click

from earmark.ledger.tables.layout import ROLES

_OPTIONS = (
    click.option(
        "--column", "columns", multiple=True, metavar="ROLE=NAME", help=f"The column for: {', '.join(ROLES)}."
    ),
    click.option("--set", "fixed", multiple=True, metavar="ROLE=VALUE", help="A value that the whole file shares."),
    click.option(
        "--judge-column", "judge_columns", multiple=True, metavar="NAME", help="A column of one judge's scores."
    ),
    click.option("--orders", default="AB,BA", show_default=True, help="The table's words for a choice's two orders."),
)


def layout_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
