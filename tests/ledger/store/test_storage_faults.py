"""A ledger that is read-only, misplaced or not ours, and an output that nobody reads, lose nothing."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from earmark.dispatcher.simulator import Marketplace
from earmark.ledger.errors import EarmarkError
from earmark.ledger.rules import rows
from earmark.ledger.store.projections import TemporaryStore
from earmark.ledger.store.writer import LogWriter
from tests.support import EARMARK, Study, rates_four

NOBODY = 65534
# Root ignores permissions. The one capability kept lets it read, since Python may be installed in root's home.
AS_NOBODY = [
    *("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"),
    *("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"),
]


@pytest.fixture
def market():
    with Marketplace(judge=rates_four) as market:
        yield market


@pytest.fixture
def study(market):
    """Frozen, in a folder that an ordinary user can reach."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        study = Study(Path(folder) / "study", market, items=2)
        study.cli("freeze", study.path)
        yield study


@pytest.fixture
def as_user(study):
    prefix = AS_NOBODY if os.geteuid() == 0 else []
    if prefix and not (shutil.which("setpriv") and subprocess.run([*prefix, "true"]).returncode == 0):
        pytest.skip("root cannot become an ordinary user here")

    def run(*arguments, exit_code=0):
        for path in (study.folder, *study.folder.iterdir()) if prefix else ():
            os.chown(path, NOBODY, NOBODY)
        command = [*prefix, EARMARK, *map(str, arguments), "--ledger", str(study.ledger)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert done.returncode == exit_code and "Traceback" not in done.stderr, done.stderr
        return done

    return run


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("read_only", ["folder", "file", "folder and files"])
def test_a_read_only_ledger_is_read_and_buys_nothing(study, market, as_user, read_only):
    before, head = study.ledger.read_bytes(), study.status().head
    if "file" in read_only:
        for path in study.folder.iterdir() if "files" in read_only else [study.ledger]:
            path.chmod(0o400)
    study.folder.chmod(0o500 if "folder" in read_only else 0o700)

    assert head in as_user("status", "study", "--json").stdout
    as_user("audit", "study")
    refusal = as_user("run", "study", exit_code=2).stderr
    assert str(study.ledger) in refusal and "read-only" in refusal
    assert (market.requests, study.ledger.read_bytes()) == ([], before)

    study.folder.chmod(0o700)
    study.ledger.chmod(0o600)
    if "files" in read_only:
        Path(f"{study.ledger}.lock").chmod(0o600)
    as_user("run", "study")


def test_a_read_only_copy_made_during_a_run_shows_what_is_only_in_its_wal(study, as_user):
    original, study.folder = study.ledger, study.folder.with_name("copy")
    with closing(sqlite3.connect(original)) as holding_the_wal_open:
        holding_the_wal_open.execute("SELECT count(*) FROM events").fetchall()
        head = study.run().status.head
        shutil.copytree(original.parent, study.folder)
    study.ledger = study.folder / original.name
    for path in (*study.folder.iterdir(), study.folder):
        path.chmod(0o500)
    assert head in as_user("status", "study", "--json").stdout


@pytest.mark.parametrize("command", ["report", "export", "backup", "demo"])
def test_a_read_only_destination_is_named(study, as_user, command):
    study.run()
    builder = study.folder / "builder"
    builder.mkdir(mode=0o500)
    arguments = {"backup": [], "demo": ["--out"]}.get(command, ["study", "--out"])
    if command == "demo":
        study.ledger = builder / "out" / "ledger.sqlite"
    assert str(builder) in as_user(command, *arguments, builder / "out", exit_code=2).stderr
    assert not any(builder.iterdir())


@pytest.mark.parametrize("command", ["audit", "export", "verify"])
def test_a_replay_with_no_room_for_its_temporary_rows_says_so(study, monkeypatch, command):
    study.run()
    bundle, out = study.folder / "bundle", study.folder / "out"
    study.cli("export", "study", "--out", bundle)
    write = TemporaryStore.write

    def write_to_a_full_disk(store, *arguments):
        store.connection.execute("PRAGMA max_page_count = 1")
        write(store, *arguments)

    monkeypatch.setattr(rows, "ROWS_IN_MEMORY", 1)
    monkeypatch.setattr(TemporaryStore, "write", write_to_a_full_disk)
    arguments = {"audit": ["study"], "export": ["study", "--out", out], "verify": [bundle]}[command]
    refusal = study.cli(command, *arguments, exit_code=2).stderr
    assert "is full" in refusal and "TMPDIR" in refusal and not out.exists()


def test_verify_names_a_temporary_folder_with_no_room_for_its_fresh_files(study, monkeypatch):
    study.run()
    study.cli("export", "study", "--out", bundle := study.folder / "bundle")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := study.folder / "scratch"))
    refusal = study.cli("verify", bundle, exit_code=2).stderr
    assert f"the temporary folder {scratch} cannot be written" in refusal


def test_a_folder_is_not_a_ledger(study, market):
    folder = study.ledger = study.folder / "data"
    folder.mkdir()
    before = contents(study.folder)
    assert "is a directory" in study.cli("run", study.path, exit_code=2).stderr
    for call in (study.run, study.status):  # as with EARMARK_LEDGER, which the command line's check never sees
        with pytest.raises(EarmarkError, match="is a folder"):
            call()
    assert (market.requests, contents(study.folder), contents(folder)) == ([], before, {})


def test_a_symbolic_link_is_the_same_ledger_under_the_same_lock(study, market):
    real, study.ledger = study.ledger, study.folder.with_name("link.sqlite")
    study.ledger.symlink_to(real)
    with LogWriter(real):
        assert "one writer at a time" in study.cli("run", "study", exit_code=2).stderr
    study.cli("run", "study")
    assert study.ledger.is_symlink()
    study.ledger = real
    assert study.committed() == market.bill > 0


def test_a_link_that_leads_to_itself_is_named(study, market):
    study.ledger = study.folder / "loop.sqlite"
    study.ledger.symlink_to(study.ledger)
    for command in (["run", study.path], ["status"]):
        assert "loop.sqlite" in study.cli(*command, exit_code=2).stderr
    assert market.requests == [] and study.ledger.is_symlink()


@pytest.mark.parametrize("statement", ["CREATE TABLE events (what)", "PRAGMA application_id = 7"])
def test_another_program_s_database_is_left_as_it_is(study, market, statement):
    study.ledger = study.folder / "theirs.sqlite"
    with closing(sqlite3.connect(study.ledger)) as theirs:
        theirs.execute(statement)
    before = study.ledger.read_bytes()
    for command in (["run", study.path], ["status"], ["audit", "study"], ["budget", "set", "day", "1"]):
        assert "not an earmark ledger" in study.cli(*command, exit_code=2).stderr
    assert (market.requests, study.ledger.read_bytes()) == ([], before)


@pytest.mark.parametrize("arguments", [["run", "study"], ["run", "study", "--json"]])
def test_a_run_whose_output_nobody_reads_is_recorded_whole(study, market, arguments):
    reading, writing = os.pipe()
    os.close(reading)
    process = study.spawn(*arguments, stdout=writing, stderr=writing)
    os.close(writing)
    process.wait(60)
    assert study.status().cells.valid == 2
    assert study.committed() == market.bill


@pytest.mark.parametrize("arguments", [["log", "study"], ["scores", "study", "--csv"], ["status", "--json"]])
def test_a_closed_pipe_is_quiet_and_a_full_output_is_named(study, arguments):
    reading, writing = os.pipe()
    os.close(reading)
    process = study.spawn(*arguments, stdout=writing)
    os.close(writing)
    assert (process.communicate(timeout=60)[1], process.returncode) == ("", 141)

    with Path("/dev/full").open("w") as full:
        process = study.spawn(*arguments, stdout=full)
    assert (process.communicate(timeout=60)[1], process.returncode) == ("earmark: No space left on device\n", 2)
