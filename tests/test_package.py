"""The wheel is whole, and works outside the checkout."""

import ast
import re
import shutil
import subprocess
import sys
import tomllib
import venv
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.support import EARMARK, ROOT

PACKAGES = ("ledger", "analysis", "dispatcher")
NAMED_IN_OPTIONS = {"httptools"}  # uvicorn imports it


def source_files():
    paths = (path for package in PACKAGES for path in (ROOT / package).rglob("*"))
    paths = (*paths, *(ROOT / "src/earmark").glob("*.*"))
    return [path for path in paths if path.is_file() and "__pycache__" not in path.parts and path.name[0] != "."]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    (built,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"])
    return built


def test_the_wheel_holds_every_file_of_the_packages_and_no_other(wheel):
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == {
        "earmark/" + path.relative_to(ROOT).as_posix().removeprefix("src/earmark/") for path in source_files()
    }


def test_the_installed_wheel_runs_among_folders_named_like_its_packages(wheel, tmp_path):
    home, work = tmp_path / "an environment", tmp_path / "work"
    venv.create(home)
    python, earmark = home / "bin/python", home / "bin/earmark"
    pip = [sys.executable, "-m", "pip", "--python", python, "--quiet"]
    subprocess.run([*pip, "install", "--no-index", "--no-deps", "--no-compile", wheel], check=True)
    # It borrows the libraries. Python does not follow the link to the checkout that lies among them.
    (next(home.glob("lib/*/site-packages")) / "libraries.pth").write_text(
        "\n".join(one for one in sys.path if one.endswith("site-packages"))
    )
    where = subprocess.check_output([python, "-c", "import earmark; print(earmark.__file__)"], cwd=tmp_path)
    assert where.startswith(bytes(home))

    for package in PACKAGES:
        (work / package).mkdir(parents=True)
        (work / package / "__init__.py").write_text("raise SystemExit('the wrong package')")
    for command in (["demo"], ["init", "mine"], ["plan", "mine/design.toml"]):
        subprocess.run([earmark, *command], cwd=work, check=True, capture_output=True)
    assert "<svg" in (work / "earmark-demo/report.html").read_text()


def test_the_dependencies_are_the_libraries_that_are_imported():
    imported = set()
    for path in (path for path in source_files() if path.suffix == ".py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [one.name for one in node.names]
                imported.update(name.partition(".")[0] for name in names)
    owners = packages_distributions()
    used = {owners[name][0].lower().replace("_", "-") for name in imported - {*sys.stdlib_module_names, "earmark"}}
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {re.match(r"[\w-]+", line)[0] for line in listed} == used | NAMED_IN_OPTIONS


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("earmark rec", "plain,reconcile"), ("earmark retry --in", "plain,--in-doubt"), ("earmark run de", "file,de")],
)
def test_the_shell_is_offered_commands_and_their_options(monkeypatch, typed, offered):
    monkeypatch.setenv("_EARMARK_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", typed)
    monkeypatch.setenv("COMP_CWORD", str(typed.count(" ")))
    assert subprocess.check_output([EARMARK], text=True).split() == [offered]


def test_setting_up_with_too_old_a_python_says_so(tmp_path, monkeypatch):
    clone = Path(shutil.copytree(ROOT / "bin", tmp_path / "a clone/bin")).parent
    old = tmp_path / "python3"
    old.write_text('#!/bin/sh\n[ "$1" = --version ] && echo Python 3.9.2\n')
    old.chmod(0o755)
    monkeypatch.setenv("PYTHON", str(old))
    done = subprocess.run([clone / "bin/earmark", "demo"], capture_output=True, text=True)
    assert done.returncode == 2 and "3.11 or later" in done.stderr and "3.9.2" in done.stderr
    assert not (clone / ".venv").exists()
