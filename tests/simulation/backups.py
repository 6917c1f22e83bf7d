"""Backups of the ledger, made at any moment, and put back in its place later."""

import copy
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random

from click.testing import CliRunner

from earmark.dispatcher.cli.backup import backup
from tests.simulation.account import Account


class Backups:
    def __init__(self, random: Random, counts: Counter, account: Account, ledger: Path):
        self.random, self.counts, self.account, self.ledger = random, counts, account, ledger
        self.made = []  # the file, whether earmark made it, and what the account knew then

    def make(self):
        """By earmark's own command, or by a tool that knows nothing of earmark."""
        path, by_earmark = self.ledger.with_name(f"backup-{len(self.made)}"), self.random.random() < 0.3
        if by_earmark:
            CliRunner().invoke(backup, [str(path), "--ledger", str(self.ledger)], catch_exceptions=False)
        else:
            with closing(sqlite3.connect(self.ledger)) as source, closing(sqlite3.connect(path)) as target:
                source.backup(target)
        self.made.append((path, by_earmark, copy.deepcopy(self.account.known)))

    def restore(self):
        """Any of them, even one from a history that an earlier restore gave up. No writer may be running."""
        path, by_earmark, known = self.random.choice(self.made)
        self.account.close()  # the last connection, so SQLite removes the -wal file
        self.ledger.write_bytes(path.read_bytes())
        self.account.go_back_to(copy.deepcopy(known), by_earmark)
        self.counts["faults.restored"] += 1
