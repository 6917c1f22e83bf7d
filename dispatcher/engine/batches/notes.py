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
    not_found: dict[int, str] = field(default_factory=dict)  # unconfirmed batches that a long search missed, and how
    provider_messages: dict[str, str] = field(default_factory=dict)
    trouble: str = ""  # why the last look at a batch failed
    blocked: str = ""  # why no more looks are taken

    def saw_all(self, experiment: Experiment) -> bool:
        return self.looked_at >= experiment.batches.open.keys()

    def decision_needed(self, experiment: Experiment) -> str:
        """Empty while some open batch is worth waiting for."""
        batches, name = experiment.batches.open, experiment.id
        if not batches or any(batch.provider_id or number not in self.not_found for number, batch in batches.items()):
            return ""
        batch = batches[min(batches)]
        return (
            f"the request to create batch {batch.number} got no answer, and {self.not_found[batch.number]}. It may "
            f"still appear and be billed, so earmark holds its {counted(batch.lines, 'line')} and sends none again. "
            f"`earmark collect {name}` looks again. To buy them anyway, at the risk of paying twice: "
            f"`earmark collect {name} --abandon`, then `earmark retry {name} --in-doubt`"
        )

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
