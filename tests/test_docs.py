"""The manual's commands exist, its links lead somewhere, and its task pages do what they say."""

import json
import re
import shlex
from pathlib import Path

import click
import pytest

from earmark.dispatcher.cli import earmark
from earmark.dispatcher.simulator import Fault, Marketplace, Model, on_calls
from tests.manual import reference
from tests.manual.task_pages import BLOCK, PAID_PART, TASKS, files_of, follow, steady
from tests.support import KEY, ROOT, Study, nanos

PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted((ROOT / "docs").rglob("*.md"))]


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


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_the_reference_pages_match_the_code():
    for path, text in reference.pages().items():
        assert path.read_text() == text, "`python -m tests.manual` rewrites it"


@pytest.mark.parametrize("page", TASKS, ids=lambda page: page.stem)
def test_a_task_page_prints_what_it_shows(page, tmp_path):
    outputs = follow(page, tmp_path)
    assert outputs and "simulated.**" in page.read_text()
    for prose, shown, printed in outputs:
        assert steady(printed, prose) == steady(shown, prose), "`python -m tests.manual` rewrites it"
    if check := CLAIMS.get(page.stem):
        check(json.loads((tmp_path / "report/report.json").read_text())["registered"]["figures"])


def the_control_removes_the_lead_of_the_wordy_writer(figures):
    [ranking] = figures["ranking"]["rankings"]
    assert ranking["uncontrolled"]["rows"][0]["key"] == ["wordy"] != ranking["board"]["rows"][0]["key"]
    assert ranking["uncontrolled"]["gaps"][0]["interval"][0] > 0
    assert all(low < 0 < high for low, high in (row["interval"] for row in ranking["board"]["rows"]))


def people_correct_the_lenient_judge(figures):
    [row] = figures["share_right"]["rows"]
    assert row["correction"]["judge"] == pytest.approx(0.85)
    assert row["value"] == pytest.approx(0.7, abs=0.12)  # five standard errors, since each run draws its own sample


CLAIMS = {
    "compare-systems": the_control_removes_the_lead_of_the_wordy_writer,
    "check-a-judge": people_correct_the_lenient_judge,
}


def test_the_paid_study_runs_as_written(tmp_path, monkeypatch):
    def judge(question):
        return "Quality is 3, out of a possible 10" if "rust" in question.text else '{"quality": 8}'

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENROUTER_API_KEY", KEY)
    page = ROOT / "docs/tasks/grade-answers.md"
    for name, content in files_of(page).items():
        Path(name).write_text(content)
    design = Path("grading.toml")
    with Marketplace({}, judge, on_calls({5: Fault.STALL}), any_model=Model("0.2", "0.8")) as market:
        study = Study(tmp_path / "unused", id="grading", ledger=tmp_path / "ledger.sqlite")
        simulated = f'[providers.openrouter]\nkind = "openrouter"\nbase_url = "{market.url("openrouter")}"\n'
        design.write_text(design.read_text() + simulated)
        for language, block in BLOCK.findall(page.read_text().partition(PAID_PART)[2]):
            if language == "toml":
                assert (study.status().cells.valid, study.status().cells.invalid) == (7, 1)
                design.write_text(design.read_text().replace("[instruments.grade]\n", f"[instruments.grade]\n{block}"))
            else:
                for line in block.splitlines():
                    run_line(line, study, market)

    status = study.status()
    assert (status.state, status.cells.valid, status.amendments) == ("closed", 8, 1)
    assert nanos(status.spend.held) > 0
    assert nanos(status.spend.committed) >= market.bill
    assert "held" in Path("report/report.md").read_text().lower()


def run_line(line, study, market):
    _, *arguments = shlex.split(line, comments=True)
    if "the machine dies" in line:
        with study.spawn(*arguments) as process:
            market.wait_for(5)
            process.kill()
    else:
        study.cli(*arguments, exit_code=3 if "exits 3" in line else 0)
