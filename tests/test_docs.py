"""The manual's commands exist, its links lead somewhere, and the tutorial does what it says."""

import re
import shlex
from pathlib import Path

import click
import pytest

from earmark.dispatcher.cli import earmark
from earmark.dispatcher.simulator import Fault, Marketplace, Model, on_calls
from tests.support import ROOT, Study, nanos

PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"```(\w+)\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_options_and_links_in_the_docs_exist(page):
    text = page.read_text()
    shell = [line for language, block in BLOCK.findall(text) if language == "sh" for line in block.splitlines()]
    for line in shell + re.findall(r"`([^`]+)`", BLOCK.sub("", text)):
        if used := re.search(r"(?:^|\(|bin/)earmark ([a-z]+)([^#|;)]*)", " ".join(line.split())):
            command = earmark.get_command(click.Context(earmark), used[1])
            assert command is not None, line
            assert set(re.findall(r"--[a-z-]+", used[2])) <= {"--help", *(o for p in command.params for o in p.opts)}, (
                line
            )
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_source_files_named_in_the_docs_exist(page):
    named = re.findall(r"`((?:src|ledger|analysis|dispatcher|tests)/[a-z_/]*(?:\.py)?)`", page.read_text())
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_tutorial_runs_as_written(tmp_path, monkeypatch, capsys):
    def judge(question):
        score = 2 if "Owing" in question.text or "requested" in question.text else 6
        return f"Clarity: {score}" if "small" in question.model else f'{{"clarity": {score}}}'

    monkeypatch.chdir(tmp_path)
    design = Path("notices.toml")
    with Marketplace({}, judge, on_calls({5: Fault.STALL}), any_model=Model("0.2", "0.8")) as market:
        study = Study(tmp_path / "unused", id="notices", ledger=tmp_path / "ledger.sqlite")
        monkeypatch.setenv("EARMARK_LEDGER", str(study.ledger))
        for language, block in BLOCK.findall((ROOT / "docs/tutorial.md").read_text()):
            if language == "csv":
                Path("notices.csv").write_text(block)
            elif language == "toml" and design.exists():
                design.write_text(
                    design.read_text().replace("[instruments.clarity]\n", f"[instruments.clarity]\n{block}")
                )
            elif language == "toml":
                simulated = f'[providers.market]\nbase_url = "{market.url("openrouter")}"\n'
                design.write_text(block.replace("[providers.market]\n", simulated))
            elif language == "python":
                exec(block, {})
            else:
                for line in block.splitlines():
                    follow(line, study, market)

    status = study.status()
    assert (status.state, status.cells.valid, status.amendments) == ("closed", 16, 1)
    assert nanos(status.spend.held) > 0
    assert nanos(status.spend.committed) >= market.bill
    assert capsys.readouterr().out.splitlines()[-1] == status.spend.committed
    assert "held" in Path("report/report.md").read_text().lower()


def follow(line, study, market):
    _, *arguments = shlex.split(line, comments=True)
    if "the machine dies" in line:
        with study.spawn(*arguments) as process:
            market.wait_for(5)
            process.kill()
    else:
        study.cli(*arguments, exit_code=3 if "exits 3" in line else 0)
