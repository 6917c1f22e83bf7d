"""The prompt that a cell sends. One that shows generated text is rendered here, once its writers have answered."""

from functools import cached_property, lru_cache

import msgspec
from msgspec import Struct

from earmark.analysis.instruments.table import schema_bytes
from earmark.analysis.state.replay import Replay
from earmark.dispatcher.registration.blinding import BannedStrings
from earmark.dispatcher.registration.prompts import Prompter, prompt_bytes
from earmark.ledger.design import Design
from earmark.ledger.format.cells import Cell, decode_exactly, required, seat_of
from earmark.ledger.format.content import Content
from earmark.ledger.format.events import RenderedPrompt, SkipCause
from earmark.ledger.rules.source import read_source


class Rendered(Struct, frozen=True, gc=False):
    logged: RenderedPrompt
    content: Content


class PromptRenderer:
    """For the design in force."""

    def __init__(self, replay: Replay) -> None:
        self._replay = replay
        self.render = lru_cache(maxsize=1)(self._render)  # a cell that must wait is asked for again and again

    @cached_property
    def _worded(self) -> Design:
        return read_source(self._replay.experiment).design

    @cached_property
    def _banned(self) -> BannedStrings:
        return BannedStrings(self._worded.blinding.banned)

    @cached_property
    def _banned_as_frozen(self) -> BannedStrings:
        experiment = self._replay.experiment
        frozen = read_source(experiment, experiment.registrations[0]).design.blinding.banned
        return BannedStrings(set(frozen) - set(self._worded.blinding.banned))

    def why_skip(self, cell: Cell) -> SkipCause | None:
        """None if it can be sent, now or later."""
        replay = self._replay
        if replay.lost_source(cell):
            return "source"
        return None if replay.held_back(cell) or isinstance(found := self.render(cell), Rendered) else found

    def _render(self, cell: Cell) -> Rendered | SkipCause:
        replay, design = self._replay, self._worded
        experiment = replay.experiment
        item = decode_exactly(required(experiment.chain, replay.reader.items[cell.item].texts).data)
        item |= {seat_of(source): replay.answers.text_of(experiment.latest[source]) for source in cell.sources}
        prompter = Prompter(design, design.stage(cell.stage), cell.condition, cell.instrument)
        try:
            messages = prompter.messages(item, cell.order)
        except ValueError:
            return "template"
        if self._banned.found_in(messages) is not None:
            return "banned"
        if (size := prompt_bytes(messages) + schema_bytes(prompter.instrument)) > cell.prompt_bytes:
            return "too_long"
        content = Content.of(msgspec.json.encode(messages))
        banned_as_frozen = self._banned_as_frozen.found_in(messages) is not None
        return Rendered(RenderedPrompt(content.ref, size, banned_as_frozen), content)
