"""What raters are asked about the drawn items. It names no item, arm or writer, and holds no judge's answer."""

from collections.abc import Iterator
from hashlib import sha256

from msgspec import Struct

from earmark.analysis.state.replay import Replay
from earmark.analysis.state.sample import drawn_items, freeze_digest
from earmark.dispatcher.registration.blinding import BannedStrings
from earmark.dispatcher.registration.prompts import Prompter
from earmark.ledger.design import Design, Instrument, Stage
from earmark.ledger.design.values import Scale
from earmark.ledger.errors import Refused
from earmark.ledger.format.cells import decode_exactly, encode_exactly, required, shown_units
from earmark.ledger.rules.source import read_source
from earmark.ledger.rules.tables import CellRow

CODE = r"r[0-9a-f]{10}"  # no spreadsheet takes it for a number, a date or a cell


class Question(Struct, frozen=True):
    row: str  # a code, which fits no other experiment and no changed text
    prompt: str
    stage: str
    condition: str
    item: str
    unit: str | None
    measure: str
    order: str
    arms: tuple[str, ...]  # by slot
    instrument: Instrument
    scale: Scale

    @property
    def answers(self) -> tuple[str, ...]:
        """Those that a rater picks from. Empty where the answer is a number."""
        return tuple(getattr(self.instrument, "answers", ()))

    def describe(self) -> str:
        return f"one of {', '.join(self.answers)}" if self.answers else self.scale.describe()


def sampled_stage(design: Design, name: str | None) -> Stage:
    stages = {stage.name: stage for stage in design.stages if stage.sample}
    if not stages:
        raise Refused(
            f"{design.id} has no stage for raters. Add one with `imported = true` and `sample = 100`, "
            "then run `earmark amend`"
        )
    if name is None and len(stages) == 1:
        (name,) = stages
    if name not in stages:
        raise Refused(f"give --stage, with one of the stages that have a `sample`: {', '.join(stages)}")
    return stages[name]


class Questions:
    def __init__(self, replay: Replay, stage: Stage) -> None:
        experiment = replay.experiment
        self._replay, self._stage, self._digest = replay, stage, freeze_digest(experiment)
        self._design = design = read_source(experiment).design
        self._banned = BannedStrings(design.blinding.banned)
        items = drawn_items(experiment, replay.reader.items, stage)
        writing = {one.name for one in design.stages if design.generates(one)}
        self._writers: dict[str, dict[str, CellRow]] = {item: {} for item in items}
        for row in experiment.cells.rows() if writing else ():
            if row.cell.stage in writing and row.cell.item in self._writers:
                self._writers[row.cell.item][row.cell.seat] = row
        self.unwritten = 0  # prompts that wait for a generated text
        self.left_out = 0  # those whose generated text is lost or banned
        self.asked: list[Question] = []
        prompters = [Prompter(design, stage, *pair) for pair in design.instruments_of(stage).items()]
        for item in items:
            fields = decode_exactly(required(experiment.chain, replay.reader.items[item].texts).data)
            # In the design's order, a row's place would tell its condition or its pair of arms.
            for _, prompter in sorted((self._hash("place", item, one.condition), one) for one in prompters):
                self.asked += self._of_prompt(prompter, item, fields)

    def _hash(self, *parts: object) -> bytes:
        return sha256(encode_exactly([self._digest, *parts])).digest()

    def _of_prompt(self, prompter: Prompter, item: str, fields: dict[str, object]) -> Iterator[Question]:
        replay, stage, condition, instrument = self._replay, self._stage, prompter.condition, prompter.instrument
        order = ("AB", "BA")[self._hash("order", item, condition)[0] % 2] if prompter.arms else ""
        writers = {name: row for name, row in self._writers[item].items() if name in prompter.shown_fields}
        if states := set(map(replay.state_of, writers.values())) - {"valid"}:
            waits = states <= {"pending", "in_flight"}
            self.unwritten, self.left_out = self.unwritten + waits, self.left_out + (not waits)
            return
        texts = {name: replay.answers.text_of(replay.experiment.latest[row.id]) for name, row in writers.items()}
        try:
            messages = prompter.messages(fields | texts, order)
        except ValueError:
            messages = []
        if not messages or self._banned.found_in(messages) is not None:
            self.left_out += 1
            return
        is_dialogue = bool(instrument.messages)
        prompt = "\n\n".join(f"{one.role.capitalize()}: " * is_dialogue + one.content for one in messages)
        facts, arms = replay.reader.items[item], prompter.arms[:: -1 if order == "BA" else 1]
        scales = self._design.scales_of(prompter.name, condition)
        parts: list[tuple[str | None, str]] = [(None, measure) for measure in scales]
        if instrument.units is not None:
            scored = [unit.id for unit, wanted in shown_units(facts.units[instrument.units], stage).items() if wanted]
            parts = [(unit, measure) for unit in scored for measure in instrument.measures_of(unit)]
        sources = sorted(row.id for row in writers.values())
        for unit, measure in parts:
            code = self._hash("row", stage.name, condition, facts.texts, sources, arms, unit, measure).hex()[:10]
            of_unit = f" of unit {unit}" * (unit is not None)
            which = f"\n\nIn this row, give only {measure}{of_unit}: {scales[measure].describe()}." * (len(parts) > 1)
            place = stage.name, condition, item, unit, measure, order
            yield Question(f"r{code}", prompt + which, *place, arms, instrument, scales[measure])
