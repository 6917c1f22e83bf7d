"""The reference pages leave out no command, option or public name."""

import re

import click

import earmark
from earmark.dispatcher import cli
from tests.support import ROOT


def test_each_command_shows_exactly_its_options():
    _, *sections = (ROOT / "docs/commands.md").read_text().split("### ")
    root = click.Context(cli.earmark)
    for name, section in zip(cli.earmark.list_commands(root), sections, strict=True):
        usage = section.split("`")[1]
        shown = {*re.findall(r"--[a-z-]+", usage), *re.findall(r"^- `(--[a-z-]+)", section, re.MULTILINE)}
        shown |= {"--ledger"} if name == "serve" else {"--ledger", "--json"}  # as the page's opening says
        options = [one for one in cli.earmark.get_command(root, name).params if isinstance(one, click.Option)]
        assert usage.split()[:2] == ["earmark", name]
        assert shown == {one.opts[0] for one in options if not one.hidden or "--ledger" in one.opts}, name


def test_every_public_name_is_listed():
    listed = re.findall(r"earmark\.(\w+)", (ROOT / "docs/python-reference.md").read_text())
    assert set(earmark.__all__) <= set(listed)
