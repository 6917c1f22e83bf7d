"""`earmark backup`."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import click

from earmark.analysis.cli.common import print_json, say, usual_options
from earmark.analysis.text import counted
from earmark.ledger.errors import Refused
from earmark.ledger.store.copy_detection import forget_home
from earmark.ledger.store.reader import Log, StorageBoundary


@click.command("backup")
@click.argument("path", type=click.Path(dir_okay=False, path_type=Path))
@usual_options
def backup(path: Path, ledger: str | None, as_json: bool) -> None:
    """Copy the ledger as it stands at one moment, even while it is being written, to a new file.

    The copy holds raw replies and account data, so only its owner can read it. It knows that it is a copy, and
    sends nothing for an experiment until `earmark resume ID`.
    """
    if path.exists():
        raise Refused(f"{path} already exists, and a backup overwrites nothing; choose another name")
    with Log(ledger) as log, StorageBoundary(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        # Under another name until it is whole, so that a full disk leaves nothing that looks like a backup.
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
            draft = Path(folder) / "ledger"
            draft.touch(mode=0o600)
            with closing(sqlite3.connect(draft, isolation_level=None)) as copy:
                log.connection.backup(copy)
                forget_home(copy)
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.rename(path)
        events = log.last_seq()
    if as_json:
        return print_json({"path": str(path), "events": events})
    return say(f"{counted(events, 'event')} copied to {path}")
