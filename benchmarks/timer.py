"""Runs a command with its output in two files, and prints its seconds, peak megabytes and exit code."""

import os
import sys
import time

output, errors, *command = sys.argv[1:]
files = [
    (os.POSIX_SPAWN_OPEN, number, path, os.O_WRONLY | os.O_CREAT, 0o600) for number, path in ((1, output), (2, errors))
]
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ, file_actions=files), 0)
bytes_per_unit = 1 if sys.platform == "darwin" else 1024
print([time.perf_counter() - started, usage.ru_maxrss * bytes_per_unit / 1e6, os.waitstatus_to_exitcode(status)])
