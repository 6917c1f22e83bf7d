"""The wheel and the sdist are whole, install one name, and work outside the checkout."""

import ast
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import venv
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder

import earmark
from tests.support import EARMARK, ROOT

PACKAGES = ("ledger", "analysis", "dispatcher")
NAMED_IN_OPTIONS = {"httptools"}  # uvicorn imports it
SCRIPT = """
from earmark import analysis, dispatcher, ledger

assert dispatcher.commands.Pause and issubclass(ledger.Refused, Exception)
rehearsed = dispatcher.rehearse("mine/design.toml")
assert analysis.scores(ledger.read_design("mine/design.toml").design.id, ledger=rehearsed.ledger)
"""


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


def test_the_sdist_builds_the_same_wheel(wheel, tmp_path):
    (sdist,) = SdistBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with tarfile.open(sdist) as archive:
        assert all(member.isfile() for member in archive)  # links do not unpack everywhere
    shutil.unpack_archive(sdist, tmp_path / "unpacked")
    (source,) = (tmp_path / "unpacked").iterdir()
    (rebuilt,) = WheelBuilder(str(source)).build(directory=str(tmp_path), versions=["standard"])
    assert Path(rebuilt).read_bytes() == Path(wheel).read_bytes()


def test_the_installed_wheel_runs_beside_modules_named_like_its_packages(wheel, tmp_path):
    home, work = tmp_path / "an environment", tmp_path / "work"
    venv.create(home)
    python, program = home / "bin/python", home / "bin/earmark"
    pip = [sys.executable, "-m", "pip", "--python", python, "--quiet"]
    subprocess.run([*pip, "install", "--no-index", "--no-deps", "--no-compile", wheel], check=True)
    # It borrows the libraries. Python does not follow the link to the checkout that lies among them.
    (next(home.glob("lib/*/site-packages")) / "libraries.pth").write_text(
        "\n".join(one for one in sys.path if one.endswith("site-packages"))
    )
    where = subprocess.check_output([python, "-c", "import earmark; print(earmark.__file__)"], cwd=tmp_path)
    assert where.startswith(bytes(home))

    work.mkdir()
    for package in PACKAGES:
        (work / f"{package}.py").write_text("raise SystemExit('the wrong module')")
    (work / "script.py").write_text(SCRIPT)
    for command in (["demo"], ["init", "mine"], ["plan", "mine/design.toml"]):
        subprocess.run([program, *command], cwd=work, check=True, capture_output=True)
    assert "<svg" in (work / "earmark-demo/report.html").read_text()
    subprocess.run([python, "script.py"], cwd=work, check=True)
    subprocess.run([python, "-m", "earmark.dispatcher.simulator", "--help"], cwd=work, check=True, capture_output=True)


def test_importing_earmark_loads_no_library():
    code = "import sys; before = {*sys.modules}; import earmark; dir(earmark); print(*{*sys.modules} - before)"
    loaded = {
        name.partition(".")[0] for name in subprocess.check_output([sys.executable, "-c", code], text=True).split()
    }
    assert loaded - sys.stdlib_module_names == {"earmark"}


def test_a_writer_loads_no_slow_library_before_it_needs_one():
    code = "import sys, earmark.dispatcher.api, earmark.dispatcher.engine.service; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "msgspec" in loaded
    assert not {"aiohttp", "dateutil", "httpx", "numpy", "scipy", "sqlite_utils"}.intersection(loaded)


@pytest.mark.parametrize("package", [earmark, earmark.ledger, earmark.analysis, earmark.dispatcher])
def test_each_public_name_is_listed_and_is_what_a_type_checker_sees(package):
    checked = {"__name__": package.__name__}
    exec(Path(package.__file__).read_text().replace("if TYPE_CHECKING:", "if True:"), checked)
    for name in package.__all__:
        assert name in dir(package)
        assert getattr(package, name) is checked[name] is getattr(earmark, name)


def test_the_docs_name_only_what_earmark_has():
    text = "".join(path.read_text() for path in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    named = set(re.findall(r"(?<![\w/.-])earmark\.(\w+)[(.`]", text)) - {"service"}
    assert {"plan", "scores", "Refused"} <= named <= set(dir(earmark))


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
