"""How many connections fit in the process's limit on open files."""

import sys

_WANTED = 10_240 if sys.platform == "darwin" else 65_536  # macOS may refuse more, whatever its hard limit says
_KEPT_FOR_FILES = 64  # the ledger, its readers, temporary files and the event loop


def connection_limit() -> int:
    """For each direction: to providers, and from callers. It first raises the soft limit as far as is allowed."""
    if sys.platform == "win32":
        return _WANTED
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return _WANTED
    files = max(soft, _WANTED if hard == resource.RLIM_INFINITY else min(hard, _WANTED))
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    return max(4, (files - _KEPT_FOR_FILES) // 2)
