"""What `diff` compares of an experiment and cannot find in its design or scores. A bundle has it as overview.json."""

from collections import defaultdict
from itertools import chain
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from earmark.analysis.state.replay import Replay
from earmark.analysis.state.scores import shown_value
from earmark.analysis.state.status import status_of
from earmark.analysis.state.summary import summarise

if TYPE_CHECKING:  # `diff` does without NumPy
    from earmark.analysis.figures.columns import Scores


class Overview(Struct, frozen=True):
    providers: dict[str, str]  # by seat: the models and providers that answered
    spend: dict[str, str]
    cells: dict[str, int]
    # The values in scores.csv that are names and not numbers. None if that file cannot be read back exactly.
    categories: list[str] | None = None


def overview_of(replay: Replay, categories: list[str] | None = None) -> Overview:
    served: defaultdict[str, set[str]] = defaultdict(set)
    for attempt in replay.experiment.last_replies():
        if attempt.answer:
            via = f" via {attempt.provider}" if attempt.provider else ""
            served[attempt.cell.seat].add(f"{attempt.model or 'an unnamed model'}{via}")
    status = status_of(summarise(replay), live=False)
    return Overview(
        {seat: ", ".join(sorted(names)) for seat, names in served.items()},
        structs.asdict(status.spend) | {f"seat {name}": seat.committed for name, seat in status.seats.items()},
        {} if replay.answers_withheld else structs.asdict(status.cells),
        categories,
    )


def categories_of(scores: "Scores") -> list[str] | None:
    """A CSV file cannot tell the category "1" from the number, nor a text's own leading `'` from one that was added."""
    values = set(map(shown_value, scores.firsts("value")))
    categories = sorted(value for value in values if isinstance(value, str))
    names = chain.from_iterable(scores.distinct("stage", "condition", "unit", "seat", "measure"))
    if any(text and text[0] == "'" for text in chain(categories, names, scores.item_names)):
        return None
    return categories if len({"" if value is None else str(value) for value in values}) == len(values) else None
