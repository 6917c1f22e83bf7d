"""Whether a cell's next call would fit the limits as they stand now."""

from collections.abc import Iterable

from earmark.analysis.state.replay import Replay
from earmark.ledger.format.cells import Cell
from earmark.ledger.rules.spend import Limit


def worst_case_of(replay: Replay, cell: Cell, prompt_bytes: int | None = None) -> int:
    """Without `prompt_bytes`, a cell that shows generated text counts at its frozen bound."""
    experiment = replay.experiment
    tariff = experiment.tariffs[cell.seat].priced(replay.pricing_of(cell))
    return tariff.worst_case(prompt_bytes or cell.prompt_bytes, experiment.max_tokens(cell.id, cell.seat))


def limit_in_the_way(limits: Iterable[Limit], worst_case: int) -> Limit | None:
    """A seat's own cap comes first, since a run then goes on with the other seats."""
    full = [limit for limit in limits if not limit.admits(worst_case)]
    return min(full, key=lambda limit: limit.kind != "seat_cap", default=None)


def own_limit_in_the_way(replay: Replay, cell: Cell) -> Limit | None:
    experiment = replay.experiment
    return limit_in_the_way(experiment.limits.on([cell.seat], experiment.spend), worst_case_of(replay, cell))
