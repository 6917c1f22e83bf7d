"""Running a design's material checks. Only the user's own process does, from the design file in front of them."""

import os
import shlex
import subprocess
from pathlib import Path
from tempfile import TemporaryFile

from msgspec.structs import replace

from earmark.dispatcher.commands import CheckResult
from earmark.dispatcher.providers import adapter_for
from earmark.ledger.design import Design, MaterialCheck
from earmark.ledger.design.check_files import hash_check_files
from earmark.ledger.design.load import Submission

OUTPUT_KEPT_BYTES = 64_000
_COULD_NOT_RUN = 127
_TIMED_OUT = 124


def checked(submission: Submission, path: Path) -> tuple[Submission, tuple[CheckResult, ...]]:
    """Run the checks. A file that changes meanwhile is their output, so the submission no longer vouches for it."""
    results = run_checks(submission.design, path.parent)
    after = hash_check_files(submission.design.checks, path)
    unchanged = {
        check: {name: digest for name, digest in files.items() if after[check].get(name) == digest}
        for check, files in submission.check_files.items()
    }
    return replace(submission, check_files=unchanged), results


def run_checks(design: Design, folder: Path) -> tuple[CheckResult, ...]:
    if not design.checks:
        return ()
    # Their output is logged, so they are not given the keys that they could print.
    keys = {adapter_for(name, provider).key_variable for name, provider in design.providers.items()}
    environ = {name: value for name, value in os.environ.items() if name not in keys}
    return tuple(_run(check, folder, environ) for check in design.checks)


def _run(check: MaterialCheck, folder: Path, environ: dict[str, str]) -> CheckResult:
    with TemporaryFile() as output:  # not a pipe, which would hold all of it in memory
        try:
            finished = subprocess.run(
                shlex.split(check.command) if isinstance(check.command, str) else check.command,
                cwd=folder,
                env=environ,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                timeout=check.timeout,
            )
        except subprocess.TimeoutExpired:
            return CheckResult(check.name, _TIMED_OUT, f"it did not finish within {check.timeout:g} seconds")
        except (OSError, ValueError, IndexError) as error:
            return CheckResult(check.name, _COULD_NOT_RUN, f"it could not be started: {error}")
        output.seek(max(0, output.seek(0, os.SEEK_END) - OUTPUT_KEPT_BYTES))
        return CheckResult(check.name, finished.returncode, output.read(OUTPUT_KEPT_BYTES).decode(errors="replace"))
