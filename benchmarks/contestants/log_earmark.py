"""earmark's log: typed events, hash-chained, and the chain checked on reading."""

import json
import sys
import time
from pathlib import Path

from earmark.dispatcher.clock import Clock
from earmark.ledger.format.chain import timestamp
from earmark.ledger.format.events import Reserved
from earmark.ledger.store.writer import LogWriter

folder, count, batch = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
clock = Clock()
with LogWriter(folder / "log.sqlite") as log:
    started = time.perf_counter()
    for first in range(0, count, batch):
        for number in range(first, first + batch):
            log.append("bench", Reserved(number, 3_367_500, f"rate/{number}/P1/p1/r1"), timestamp(clock.now()))
        log.commit()
    appended = time.perf_counter()
    total = sum(entry.event.amount for entry in log.entries("bench"))
    print(json.dumps([appended - started, time.perf_counter() - appended, total]))
