"""earmark from Python. The time includes writing the design, freezing it and every sync."""

from benchmarks.contestants.job import Job, Outcome, compete
from benchmarks.designs import write_design
from earmark import dispatcher


def work(job: Job) -> Outcome:
    design = write_design(
        job.folder,
        job.url,
        job.prompts,
        concurrency=job.concurrency,
        cap=job.cap or 10**6,
        output_price=job.output_price,
        seats=job.seats,
        passes=job.passes,
    )
    status = dispatcher.run(design, ledger=job.folder / "ledger.sqlite").status
    return Outcome(float(status.spend.committed), status.cells.valid)


compete(work)
