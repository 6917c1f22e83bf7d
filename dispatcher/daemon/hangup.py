"""What a process needs in order to outlive its terminal."""

import os
import select
import signal
import sys
from pathlib import Path


def hangup_signals() -> list[signal.Signals]:
    """SIGHUP, unless `nohup` has asked that it be ignored."""
    if sys.platform == "win32" or signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:
        return []
    return [signal.SIGHUP]


def discard_closed_output() -> None:
    """Sends to the null device whichever of stdout and stderr has lost its terminal or its pipe's reader."""
    poll = select.poll()
    for descriptor in (1, 2):
        poll.register(descriptor, select.POLLOUT)
    with Path(os.devnull).open("wb") as null:
        for descriptor, state in poll.poll(0):
            if state & (select.POLLHUP | select.POLLERR):
                os.dup2(null.fileno(), descriptor)
