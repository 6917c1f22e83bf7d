"""The scores as users take them away: ids of their own type, and on request the item, the reply and the cost."""

import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec

from earmark.analysis.state.as_frozen import replay_as_frozen
from earmark.analysis.state.generation import text_rows
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.scores import (
    SCORE_COLUMNS,
    CompactScore,
    ScoreContext,
    compact_scores,
    has_strengths,
    score_row,
    shown_value,
    standing_labels,
)
from earmark.ledger.errors import Refused
from earmark.ledger.format.cells import encode_exactly
from earmark.ledger.money import to_dollars
from earmark.ledger.rules.attempt import Attempt
from earmark.ledger.tables.columns import list_names

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,199}")
_OWN_COLUMNS = {*SCORE_COLUMNS, "strength", "labels", "reply", "cost", "cost_basis"}
_LEAST_CERTAIN_FIRST = ("held", "estimated", "billed")


Row = dict[str, Any]


def score_table(
    replay: Replay,
    *,
    as_frozen: bool = False,
    fields: bool | Sequence[str] = False,
    reply: bool = False,
    cost: bool = False,
) -> Iterator[Row]:
    labels = standing_labels(replay, as_frozen=as_frozen)
    replay = replay_as_frozen(replay) if as_frozen else replay
    rows = _rows(replay, labels, has_strengths(replay.experiment, as_frozen=as_frozen))
    if fields:
        rows = _with_fields(rows, replay, () if fields is True else [fields] if isinstance(fields, str) else fields)
    if reply:
        rows = _with_replies(rows, replay)
    return with_own_ids(_with_costs(rows, replay) if cost else rows, replay)


def _rows(replay: Replay, labels: dict[str, str], with_strength: bool) -> Iterator[Row]:
    @lru_cache(maxsize=4096)
    def shared_part(context: ScoreContext) -> Row:
        row: Row = msgspec.to_builtins(score_row(CompactScore("", None, None, context)))
        return row | ({"strength": context.strength} if with_strength else {}) | labels

    for score in compact_scores(replay):
        row = shared_part(score.context).copy()
        row["item"], row["value"] = score.item, shown_value(score)
        row["cell"], row["attempt"] = score.cell, score.attempt
        yield row


def with_own_ids(rows: Iterable[Row], replay: Replay) -> Iterator[Row]:
    """The log holds every id as text. The branches of a `once_per` stage share one that is no number."""
    experiment = replay.experiment
    are_integers = experiment.registration.integer_ids and not any(stage.once_per for stage in experiment.design.stages)
    own_id = lru_cache(maxsize=16)(lambda item: int(item) if _INTEGER.fullmatch(item) else item)
    for row in rows:
        if are_integers:
            row["item"] = own_id(row["item"])
        yield row


def _with_fields(rows: Iterable[Row], replay: Replay, names: Sequence[str]) -> Iterator[Row]:
    """A bundle that withholds the materials has only the published facts."""
    items: dict[str, dict[str, Any]] = {}
    withheld = False
    for name, facts in replay.reader.items.items():
        content = replay.experiment.chain.content(facts.texts)
        withheld |= content is None
        data = encode_exactly(facts.covariates) if content is None else content.data
        items[name] = msgspec.json.decode(data)
    for text in text_rows(replay):
        items[text.item][text.writer] = text.text
    known = list(dict.fromkeys(field for item in items.values() for field in item))
    if unknown := [name for name in names if name not in known]:
        others = "the materials are withheld, which leaves" if withheld else "they have"
        raise Refused(f"no item has a field {unknown[0]!r}; {others} {list_names(known) or 'none'}")
    columns = {}
    for field in names or [field for field in known if field != "id"]:
        column = field
        while column in _OWN_COLUMNS or (column != field and column in known):
            column = f"item_{column}"
        columns[column] = field
    for row in rows:
        item = items.get(row["item"], {})
        yield row | {column: item.get(field) for column, field in columns.items()}


def _with_replies(rows: Iterable[Row], replay: Replay) -> Iterator[Row]:
    for number, of_reply in groupby(rows, itemgetter("attempt")):
        attempt = replay.experiment.attempts[number] if number else None
        data = replay.answers.of(attempt) if attempt and attempt.answer else None
        reply = {"reply": None if data is None else data.decode(errors="replace")}
        yield from (row | reply for row in of_reply)


def _with_costs(rows: Iterable[Row], replay: Replay) -> Iterator[Row]:
    """What every attempt at a cell cost is shared among its rows, so that the column can be summed."""
    for number, of_cell in groupby(rows, itemgetter("attempt")):
        if not number:
            yield from (row | {"cost": None, "cost_basis": None} for row in of_cell)
            continue
        (total, basis), sharing = _cell_cost(replay, number), list(of_cell)
        for index, row in enumerate(sharing):
            yield row | {"cost": Decimal(to_dollars((total + index) // len(sharing))), "cost_basis": basis}


def _cell_cost(replay: Replay, counted: int) -> tuple[int, str]:
    latest = replay.experiment.latest[replay.experiment.attempts[counted].cell.id].number
    attempts = list(_attempts_up_to(replay, latest))
    paid = [one for one in attempts if one.committed] or attempts[:1]
    return sum(one.committed for one in paid), min((one.basis for one in paid), key=_LEAST_CERTAIN_FIRST.index)


def _attempts_up_to(replay: Replay, number: int) -> Iterator[Attempt]:
    while number:
        yield (attempt := replay.experiment.attempts[number])
        number = attempt.previous
