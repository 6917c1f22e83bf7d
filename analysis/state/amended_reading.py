"""Amendments that changed no call. As frozen, the calls are those that were made, and only their reading differs."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from earmark.analysis.instruments.reader import ParsedAnswer, Reader
from earmark.analysis.state.replay import Replay
from earmark.ledger.design import Design
from earmark.ledger.format.cells import CellState, encode_exactly, read_items
from earmark.ledger.format.events import Amended
from earmark.ledger.rules.experiment import Experiment
from earmark.ledger.rules.tables import CellRow

DECIDE_NO_RESULT = ("title", "authors", "license", "forecasts", "limits", "labels", "concurrency")
_DECIDE_NO_CALL = (*DECIDE_NO_RESULT, "analysis", "subsets", "figures", "predictions", "criteria", "instruments")
_OF_A_REPLY = ("valid", "invalid", "unread")


def instruments_read_otherwise(replay: Replay) -> set[str] | None:
    """Those that an amendment changed. None if one can have changed a call, or the reason that a cell has none."""
    frozen, *amended = replay.experiment.registrations
    design = frozen.design
    if not amended:
        return set()
    # An amendment rewords the critic's brief, and can change a check's script outside the design.
    if design.critic.seat or design.checks or any(one.get("pending") for one in replay.counts.values()):
        return None
    # A change to an instrument's prompt or request shows in the cells or the requests.
    harmless = {key: getattr(design, key) for key in _DECIDE_NO_CALL}
    unread = {key: getattr(frozen, key) for key in ("source", "protocol", "runner", "parser")}
    if any(replace(one, design=replace(one.design, **harmless), **unread) != frozen for one in amended):
        return None
    changed = {
        name
        for one in amended
        for name, own in design.instruments.items()
        if one.parser != frozen.parser or encode_exactly(own) != encode_exactly(one.design.instruments.get(name))
    }
    return None if any(_decide_calls(one.design, changed) for one in (frozen, *amended)) else changed


def _decide_calls(design: Design, instruments: set[str]) -> bool:
    """Whether what is sent can depend on how these instruments' replies are read."""
    asks_again = design.failures.ask_again or any(map(design.length_retry_tokens, design.seats))
    return any(
        asks_again or stage.checks or stage.stop_when_settled or design.generates(stage)
        for stage in design.stages
        if not instruments.isdisjoint(design.instruments_of(stage).values())
    )


class AsFrozen(Replay):
    """Its `reader` is the frozen design's."""

    _whole: Experiment  # with its amendments

    def fitting_imports(self, seq: int, rows: list[Any]) -> Iterator[Any]:
        """The score rows of an import that answer a question of the frozen design."""
        amendments = sum(isinstance(entry.event, Amended) and entry.seq < seq for entry in self._whole.history)
        if not amendments:
            yield from rows
            return
        amended = self._whole.registrations[amendments]
        design, items, amended_items = self.reader.design, self.reader.items, read_items(self._whole.chain, amended)
        questions, amended_questions = _questions(design), _questions(amended.design)
        for row in rows:
            if (
                questions.get((row.stage, row.condition)) == amended_questions[row.stage, row.condition]
                and row.item in items
                and items[row.item].texts == amended_items[row.item].texts
                and row.pass_ <= design.stage(row.stage).passes
                and row.seat not in design.seats_of(design.stage(row.stage))
            ):
                yield row


class FrozenReading(AsFrozen):
    """The whole experiment's cells and attempts, with each reply as the frozen design reads it."""

    def __init__(self, whole: Replay) -> None:
        vars(self).update(vars(whole))
        self._whole = whole.experiment
        self.reader = Reader(self._whole.chain, self._whole.registrations[0], self.answers)
        self._reply_of = lru_cache(maxsize=1)(self._read_reply)  # a cell's state and reading are asked for in turn

    def _read_reply(self, number: int) -> ParsedAnswer:
        attempt = self._whole.attempts[number]
        return self.reader.read(attempt.cell, attempt)

    def reading_of(self, row: CellRow) -> ParsedAnswer | None:
        if row.reading and row.reading_amended:
            return self._reply_of(row.counted or row.latest)
        return super().reading_of(row)

    def state_of(self, row: CellRow) -> CellState:
        state = super().state_of(row)
        return reading.state if state in _OF_A_REPLY and (reading := self.reading_of(row)) else state


def _questions(design: Design) -> dict[tuple[str, str], object]:
    """By stage and condition, what an imported score is a score of."""
    found: dict[tuple[str, str], object] = {}
    for stage in design.stages:
        for condition, name in design.instruments_of(stage).items():
            values = design.scales_of(name, condition)
            found[stage.name, condition] = name, values, stage.kind, stage.where, stage.scored, stage.shown
    return found
