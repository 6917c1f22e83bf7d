"""What the builder and the collector share: their notes, and how a line is named."""

from dataclasses import dataclass, field

from earmark.analysis.text import counted
from earmark.ledger.rules.batches import Batch
from earmark.ledger.rules.experiment import Experiment


@dataclass
class BatchNotes:
    """Of one experiment, for as long as this writer lives."""

    building: set[int] = field(default_factory=set)  # batches that the collector must leave alone
    ended_cells: list[str] = field(default_factory=list)  # whose lines ended with no usable reply
    most_lines: dict[str, int] = field(default_factory=dict)  # by seat, once its provider's queue has been too small
    looked_at: set[int] = field(default_factory=set)  # batches that were found to be still running
    provider_messages: dict[str, str] = field(default_factory=dict)
    trouble: str = ""  # why the last look at a batch failed
    blocked: str = ""  # why no more looks are taken

    def saw_all(self, experiment: Experiment) -> bool:
        return self.looked_at >= experiment.batches.open.keys()

    def describe(self, experiment: Experiment) -> str:
        out = [batch for batch in experiment.batches.open.values() if batch.number not in self.building]
        notes = [
            f"waiting for batch {batch.number} ({counted(batch.lines, 'line')} of seat {batch.seat})"
            if batch.provider_id
            else f"looking for batch {batch.number}, whose creation was not confirmed"
            for batch in out[:3]
        ]
        return "; ".join(filter(None, [*notes, f"and {len(out) - 3:,} more" * (len(out) > 3), self.trouble]))


def line_name(batch: Batch, attempt: int) -> str:
    return f"{batch.tag}-{attempt}"
