"""The eventsourcing library on SQLite, in WAL mode with full sync. It has no hashes."""

import json
import sys
import time

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event


class Experiment(Aggregate):
    def __init__(self) -> None:
        self.total = 0

    @event("Reserved")
    def reserve(self, attempt: int, amount: int, cell: str) -> None:
        self.total += amount


folder, count, batch = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
application = Application(env={"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": f"{folder}/log.sqlite"})
with (
    application.factory.datastore.get_connection(commit=True) as connection,
    connection.transaction(commit=False) as cursor,
):
    cursor.execute("SELECT * FROM pragma_journal_mode, pragma_synchronous")
    if tuple(cursor.fetchone()) != ("wal", 2):
        sys.exit("this SQLite does not default to full sync, so the comparison would be unfair")
experiment = Experiment()
application.save(experiment)
started = time.perf_counter()
for first in range(0, count, batch):
    for number in range(first, first + batch):
        experiment.reserve(number, 3_367_500, f"rate/{number}/P1/p1/r1")
    application.save(experiment)
appended = time.perf_counter()
total = application.repository.get(experiment.id).total
print(json.dumps([appended - started, time.perf_counter() - appended, total]))
