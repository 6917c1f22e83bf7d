"""The eventsourcing library on SQLite, in WAL mode with full sync. It has no hashes.

Appending and reading use its event store alone, as earmark's do. The whole replay rebuilds the aggregate.
"""

import json
import sys
import time
from datetime import UTC, datetime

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


def reserved(number: int) -> Aggregate.Event:
    place = {"originator_id": experiment.id, "originator_version": number + 2, "timestamp": datetime.now(UTC)}
    return Experiment.Reserved(**place, attempt=number, amount=3_367_500, cell=f"rate/{number}/P1/p1/r1")


started = time.perf_counter()
for first in range(0, count, batch):
    application.events.put([reserved(number) for number in range(first, first + batch)])
appended = time.perf_counter()
total = sum(one.amount for one in application.events.get(experiment.id, gt=1))
read = time.perf_counter()
if application.repository.get(experiment.id).total != total:
    sys.exit("the aggregate has another total than its events")
print(json.dumps([appended - started, read - appended, time.perf_counter() - read, total]))
