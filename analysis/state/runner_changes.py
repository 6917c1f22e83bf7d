"""Where an experiment was carried on by other code than the code that froze it."""

from msgspec import Struct

from earmark.ledger.format.events import Amended, Runner, RunnerChanged, RunStarted
from earmark.ledger.rules.experiment import Experiment


class RunnerChange(Struct, frozen=True):
    event: int
    at: str
    before: Runner
    after: Runner

    def describe(self) -> str:
        before, after = (f"{one.version}+{one.source_hash[:12]}" for one in (self.before, self.after))
        return f"The runner changed after the freeze, at event {self.event:,}: from earmark {before} to {after}."


def last_runner(experiment: Experiment) -> Runner:
    changes = runner_changes(experiment)
    return changes[-1].after if changes else experiment.registrations[0].runner


def runner_changes(experiment: Experiment) -> list[RunnerChange]:
    changes, last = [], experiment.registrations[0].runner
    for entry in experiment.history:
        match entry.event:
            case RunStarted(runner=runner) | RunnerChanged(runner=runner):
                pass
            case Amended(registration=registration):
                runner = registration.runner
            case _:
                continue
        if runner != last:
            changes.append(RunnerChange(entry.number, entry.at, last, runner))
        last = runner
    return changes
