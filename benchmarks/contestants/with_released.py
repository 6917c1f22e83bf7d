"""earmark 0.1.0, to show what later features cost a run."""

import sys
from pathlib import Path

from benchmarks.contestants.job import Job, Outcome, compete
from benchmarks.designs import write_design

# Its packages have the names of this checkout's folders.
sys.path = [place for place in sys.path if not Path(place, "benchmarks", "harness.py").exists()]

import dispatcher  # noqa: E402


def work(job: Job) -> Outcome:
    design = write_design(job.folder, job.url, job.prompts, concurrency=job.concurrency)
    # It would pause a seat that answers under a dated name, which the simulator gives no model that has a vendor.
    design.write_text(design.read_text().replace('"judge-1"', '"acme/judge-1"'))
    return Outcome(answers=dispatcher.run(design, ledger=job.folder / "ledger.sqlite").status.cells.valid)


compete(work)
