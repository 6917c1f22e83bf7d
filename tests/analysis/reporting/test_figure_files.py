"""What goes into a paper: each figure as SVG, CSV and LaTeX, and the methods."""

import csv
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from earmark.analysis.reporting.blocks import TableBlock, TableCell
from earmark.analysis.reporting.latex import as_latex
from earmark.dispatcher.simulator import Marketplace
from tests.analysis.imported import Imported
from tests.support import KEY, Study, rates_four, seat

NAMES = [
    "=1+1",
    r"\undefined{x} $a_b^c$ & 5% #1 ~",
    "[1pt]*",
    "<script>&amp;",
    "caf\xe9 \u65e5\u672c \U0001f600",
    "x" * 150,
]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    items = [{"id": name, "text": "x"} for name in (*NAMES, *map(str, range(60)))]
    figures = {"by_item": {"by": ["item"], "title": NAMES[1]}, "few": {"by": ["item"], "where": {"item": NAMES}}}
    figures |= {"empty": {"statistic": "sql", "query": "SELECT value FROM scores WHERE 0"}, "gone": {}}
    with Marketplace(judge=rates_four) as market, pytest.MonkeyPatch.context() as patch:
        patch.setenv("MARKET_KEY", KEY)
        study = Study(tmp_path_factory.mktemp("files"), market, items=items, figures=figures, labels=["A label"])
        study.run()
    study.cli("report", study.id, "--out", study.folder / "out")
    study.amend(figures={"gone": None})
    study.cli("report", study.id, "--out", study.folder / "out")
    return study.folder / "out"


def test_each_registered_figure_has_three_files_in_which_text_stays_text(out):
    names = ("by_item", "empty", "few")
    assert sorted(path.name for path in (out / "tables").iterdir()) == [
        f"{n}.{e}" for n in names for e in ("csv", "tex")
    ]
    drawings = {path.stem: ElementTree.parse(path).getroot() for path in (out / "figures").iterdir()}
    assert sorted(drawings) == list(names)
    assert all(text in "".join(drawings["few"].itertext()) for text in (*NAMES[2:], "A label"))
    rows = {row["item"]: row for row in csv.DictReader((out / "tables" / "by_item.csv").read_text().splitlines())}
    assert len(rows) == 66 and (rows["'=1+1"]["value"], rows[NAMES[1]]["remarks"]) == ("4.0", "A label")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no `pdflatex` on the PATH")
@pytest.mark.parametrize("name", ["few", "paper"])
def test_the_latex_compiles_alone_and_in_a_paper_and_fits_the_page(out, tmp_path, name):
    shutil.copytree(out / "tables", tmp_path, dirs_exist_ok=True)
    inputs = r"\input{by_item}\input{empty}\input{few}"
    (tmp_path / "paper.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{inputs}\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", name]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0 and (tmp_path / f"{name}.pdf").exists(), done.stdout
    assert "Overfull" not in done.stdout and "too large" not in done.stdout, done.stdout


def methods(study):
    study.cli("report", study.id, "--out", study.folder / "out")
    return (study.folder / "out" / "report.md").read_text().partition("## Methods")[2]


def test_the_methods_say_what_was_run(tmp_path):
    with Marketplace(judge=lambda question: "no" if "number 3" in question.text else '{"clarity": 4.5}') as market:
        instruments = {"quality": {"step": 0.5, "derived": {"half": "clarity / 2"}}}
        study = Study(tmp_path, market, seats={"P1": seat(temperature=0.3)}, instruments=instruments)
        study.run()
    text = methods(study)

    for words in ("acme/judge", "temperature 0.3", "6 items", "steps of 0.5", "half = clarity / 2", "5 got a valid"):
        assert words in text


def test_the_methods_name_the_interval_of_each_figure(tmp_path):
    figures = {"mean": {}, "kappa": {"statistic": "fleiss_kappa"}, "total": {"statistic": "sum"}}
    text = methods(Imported(tmp_path, figures=figures).rate(a=[1, 2, 3, 4, 5, 6], b=[1, 2, 3, 4, 5, 5]))

    assert "Those of mean come from Gaffke's" in text and "Those of kappa come from random Dirichlet" in text
    assert "of total come" not in text and "bootstrap" not in text


def test_latex_keeps_a_name_whole_unless_its_column_wraps():
    def latex(name):
        return as_latex("f", "Title", TableBlock(["Seat"], [[TableCell(name)]], "<", 0), ["A reproducibility note"])

    assert "\nacme/judge.large.2026 " in latex("acme/judge.large.2026")
    assert "A reproducibility note" in latex("j")
    assert r"x\hspace{0pt}x" in latex("x" * 100)
