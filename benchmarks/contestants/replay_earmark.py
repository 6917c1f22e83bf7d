"""earmark's whole replay of a real run: every hash, every rule and every answer parsed. Prints events a second."""

import sys
import time

from earmark.analysis.state.replay import Replay
from earmark.ledger import Log

with Log(sys.argv[1]) as log:
    started = time.perf_counter()
    Replay.of(log.chain("bench"))
    seconds = time.perf_counter() - started
    print(sum(1 for _ in log.entries("bench")) / seconds)
