"""A published database holds its rows, and no trace of the SQLite that wrote it."""

import hashlib
import random
import sqlite3
from contextlib import closing

import pytest

from analysis.bundle.database import reproducible_database


def rows():
    """Enough pages for interior ones to split, and values that run over a page."""
    chance = random.Random(7)
    return [("\x05\x0d" * chance.randrange(chance.choice([40, 400, 4000])), chance.random()) for _ in range(8000)]


@pytest.mark.parametrize("secure_delete", ["ON", "OFF"])  # builds of SQLite differ in this
def test_the_same_rows_give_the_same_sound_file_with_any_sqlite(tmp_path, secure_delete):
    path, written = tmp_path / "rows.sqlite", rows()
    with reproducible_database(path) as connection:
        connection.execute(f"PRAGMA secure_delete = {secure_delete}")
        connection.execute("CREATE TABLE empty (a)")
        connection.execute("CREATE TABLE filled (a, b)")
        connection.executemany("INSERT INTO filled VALUES (?, ?)", written)
        connection.commit()

    # SQLite 3.37, 3.40, 3.45, 3.49 and 3.54 all give this.
    assert (
        hashlib.sha256(path.read_bytes()).hexdigest()
        == "e36c87926cd9c6eebbe8fde365e0ee6c68ee35ce7062cdc826c1d7572046e8b1"
    )
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert connection.execute("SELECT * FROM filled").fetchall() == written


def test_an_export_names_no_version_of_sqlite_in_its_database(harbour):
    assert (harbour.bundle / "projections.sqlite").read_bytes()[96:100] == bytes(4)
