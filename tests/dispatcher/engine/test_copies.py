"""A copy of a ledger buys nothing until the user resumes it, and the original is never taken for one."""

import os
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from earmark import dispatcher
from earmark.dispatcher import commands
from earmark.dispatcher.simulator import Fault, Marketplace, on_calls
from earmark.ledger.errors import Refused
from earmark.ledger.rules.tables import TABLES
from tests.serving import HELLO, gateway_study, serving, until
from tests.support import Study, flat, rates_four


def as_written_by_0_1_0(ledger):
    with closing(sqlite3.connect(ledger, isolation_level=None)) as connection:
        for table in ("home", "state", *(table.name for table in TABLES)):
            connection.execute(f"DROP TABLE {table}")
    for suffix in ("home", "mark"):
        Path(f"{ledger}.{suffix}").unlink()


def by_backup(study, to):
    study.cli("backup", to)


def by_cp(study, to):
    shutil.copy2(study.ledger, to)


def by_cp_of_the_folder(study, to):
    shutil.copytree(study.ledger.parent, to.parent, dirs_exist_ok=True)


def by_backup_of_0_1_0(study, to):
    as_written_by_0_1_0(study.ledger)
    with closing(sqlite3.connect(study.ledger)) as source, closing(sqlite3.connect(to)) as copy:
        source.backup(copy)


def elsewhere(copy, original):
    return copy


def over_the_file(copy, original):
    return shutil.copyfile(copy, original)


def over_the_folder(copy, original):
    shutil.copytree(copy.parent, original.parent, dirs_exist_ok=True, copy_function=shutil.copyfile)
    return original


def as_rsync_would(copy, original):
    """Only the files that differ are written, and they keep their times."""
    time.sleep(0.05)
    for file in copy.parent.iterdir():
        if file.read_bytes() != (there := original.with_name(file.name)).read_bytes():
            shutil.copy2(file, there)
    return original


@pytest.mark.parametrize(
    ("make", "restore"),
    [
        *(
            (make, restore)
            for make in (by_backup, by_cp, by_cp_of_the_folder, by_backup_of_0_1_0)
            for restore in (elsewhere, over_the_file)
        ),
        (by_cp_of_the_folder, over_the_folder),
        (by_cp_of_the_folder, as_rsync_would),
    ],
)
def test_a_copy_sends_nothing_until_it_is_resumed(tmp_path, make, restore):
    with flat("0.001") as market:
        study = Study(tmp_path, market, ledger=tmp_path / "live/ledger.sqlite")
        study.cli("freeze", study.path)
        (copy := tmp_path / "saved/ledger.sqlite").parent.mkdir()
        make(study, copy)
        study.cli("run", "study")
        study.ledger = restore(copy, study.ledger)

        study.cli("pause", "study")  # which must not hide the warning
        for _ in range(2):
            refusal = study.cli("run", "study", exit_code=2).output
            assert "6 cells with no reply here may be bought again" in refusal
            assert "earmark resume study" in refusal
        told = study.perform(commands.Resume("study", start=True)).message
        assert "$1.00 left of the cap" in told
        assert len(market.charges) == 6

        study.cli("run", "study")
        assert len(market.charges) == 12
        assert study.committed() == market.bill // 2


def test_a_daemon_carries_on_a_crashed_run_but_not_its_backup(tmp_path):
    with Marketplace(judge=rates_four, faults=on_calls({3: Fault.STALL})) as market:
        study = Study(tmp_path, market, concurrency=1)
        with study.spawn("run", study.path) as run:
            market.wait_for(3)
            study.cli("backup", copy := tmp_path / "saved/ledger.sqlite")
            run.kill()
        with serving(study.ledger):
            until(lambda: study.status().cells.valid == 5)
        bill, study.ledger = market.bill, copy

        with serving(copy) as daemon:
            assert "4 cells" in until(lambda: daemon.logs("nothing is sent"))[0]["why"]
            assert "is a copy" in study.cli("retry", "study", "--in-doubt", exit_code=2).output
            assert daemon.api.post("/api/experiments/study/start").status_code == 400
        assert (study.status().state, study.audit().attempts, market.bill) == ("paused", 3, bill)


def test_a_copy_of_a_gateway_refuses_calls_until_it_is_resumed(tmp_path):
    with flat("0.001") as market:
        study = gateway_study(tmp_path, market)
        key = dispatcher.open_gateway(study.path, ledger=study.ledger).api_key
        study.ledger = shutil.copy(study.ledger, tmp_path / "copy.sqlite")
        with serving(study.ledger) as daemon, daemon.client(key) as script:
            assert "is a copy" in script.post("/v1/chat/completions", json=HELLO).text
            with pytest.raises(Refused, match="is a copy"):
                dispatcher.open_gateway(study.path, ledger=study.ledger)
            assert market.bill == 0
            study.cli("resume", "study")
            assert script.post("/v1/chat/completions", json=HELLO).status_code == 200


def power_cut(study):
    """The mark is never synced, so its last writes may be lost."""
    Path(f"{study.ledger}.mark").write_bytes(bytes(8))


def folder_renamed(study):
    study.ledger = study.ledger.parent.rename(study.folder / "renamed") / study.ledger.name


@pytest.mark.parametrize(
    "upset",
    [
        power_cut,
        folder_renamed,
        lambda study: [file.chmod(0o660) for file in study.ledger.parent.iterdir()],
        lambda study: as_written_by_0_1_0(study.ledger),
        lambda study: study.cli("backup", study.folder / "copy"),
        lambda study: os.utime(study.ledger),
    ],
)
def test_the_original_is_not_taken_for_a_copy(tmp_path, upset):
    with flat("0.001") as market:
        study = Study(tmp_path, market, ledger=tmp_path / "live/ledger.sqlite")
        study.cli("freeze", study.path)
        upset(study)
        assert study.run().complete
        assert study.run().complete
        assert not study.events("paused")
