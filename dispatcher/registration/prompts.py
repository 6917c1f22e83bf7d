"""The messages for one item under one condition, and those for the critic."""

from collections.abc import Collection
from typing import Any

import msgspec

from earmark.dispatcher.registration.blinding import Message
from earmark.dispatcher.registration.items import read_units
from earmark.ledger.design import Design, Stage, templates
from earmark.ledger.design.load import Item
from earmark.ledger.design.written import written
from earmark.ledger.format.cells import shown_units
from earmark.ledger.rules.experiment import Experiment
from earmark.ledger.rules.source import read_source


class Prompter:
    """Raises ValueError with the cause; the caller knows the place."""

    def __init__(self, design: Design, stage: Stage, condition: str, instrument_name: str) -> None:
        self.first_release: Collection[str] = ()  # templates that 0.1.0 froze, which are rendered as it did
        self.stage = stage
        self.condition = condition
        self.name = instrument_name
        self.instrument = instrument = design.instruments[instrument_name]
        self.values = design.every_condition[condition].values if condition else {}
        self.arms = design.arms_of(instrument, condition)
        self.named = templates.named_fields(instrument)
        supplied = {"A", "B"} if self.arms else {"units"} if instrument.units is not None else set()
        self.shown_fields = (self.named - supplied - set(self.values)) | set(self.arms)
        if instrument.units is not None:
            self.shown_fields |= {instrument.units}
        self._supplied = supplied
        self._writers = [name for name, seat in design.seats.items() if seat.role == "writer"]
        self._turns = [(turn.role, turn.content) for turn in instrument.turns()]

    def check(self) -> None:
        instrument = self.instrument
        for turn in instrument.turns():
            templates.check(turn.content)
        if unused := self._supplied - self.named:
            raise ValueError(f"the prompt never shows {{{{ {min(unused)} }}}}")
        if not self.shown_fields:
            raise ValueError("the prompt names no field of the item, so every item would get the same one")
        if not self.arms and instrument.gold in self.named - self._supplied:
            raise ValueError(f"the prompt names {instrument.gold!r}, which would show the judge the gold label")
        if self.arms and (told := self.named & {*self.arms, instrument.gold} - self._supplied):
            raise ValueError(
                f"the prompt names {min(told)!r}, which would unblind the choice; show the arms as A and B"
            )

    def messages(self, item: Item, order: str) -> list[Message]:
        fields: dict[str, object] = {**item, **self.values}
        for arm in self.arms:
            if item.get(arm) is None:
                raise ValueError(f"it has no field {arm!r}")
        if all(isinstance(text := item.get(field), str) and not text.strip() for field in self.shown_fields):
            raise ValueError(f"there is nothing to judge: its {' and '.join(sorted(self.shown_fields))} is empty")
        if self.arms:
            fields["A"], fields["B"] = (item[arm] for arm in (self.arms[::-1] if order == "BA" else self.arms))
        if self.instrument.units is not None:
            fields["units"] = self._units(self.instrument.units, item)
        return [Message(role, self._rendered(source, fields)) for role, source in self._turns]

    def _rendered(self, source: str, fields: dict[str, object]) -> str:
        if source in self.first_release:
            return templates.render(source, fields, as_first_release=True)
        templates.refuse_placeholders(source, (*fields, *self._writers))
        return templates.render(source, fields)

    def _units(self, field: str, item: Item) -> list[dict[str, Any]]:
        instrument, units = self.instrument, read_units(item, field)
        shown = shown_units(list(units), self.stage)
        if not any(shown.values()):
            raise ValueError("none of its units is to be scored")
        return [
            {
                **units[facts],
                "id": facts.id,
                "scored": scored,
                "measures": instrument.measures_of(facts.id) if scored else [],
                "spans": [
                    {"id": span, "start": start, "end": end, "text": units[facts]["text"][start:end]}
                    for span, (start, end) in instrument.spans(facts.id, facts.characters).items()
                ],
            }
            for facts, scored in shown.items()
        ]


def first_release_templates(earlier: Experiment | None) -> set[str]:
    frozen = [one for one in earlier.registrations if one.runner.version == "0.1.0"] if earlier else []
    designs = (read_source(earlier, one).design for one in frozen if earlier)
    return {turn.content for design in designs for one in design.instruments.values() for turn in one.turns()}


def prompt_bytes(messages: list[Message]) -> int:
    """The design's `framing` covers the marks around two messages. Any further one is counted here."""
    return sum(len(message.content.encode()) for message in messages) + _MESSAGE_FRAMING * max(0, len(messages) - 2)


_MESSAGE_FRAMING = 16

_BRIEF = """\
Review the experiment below before any money is spent on it. Look for confounds, for leaks that unblind a judge, \
for predictions that cannot fail, and for conclusions that the design could not support."""

_FORM = """\
Reply with one JSON object and nothing else, in this form:
{"verdict": "a few words", "findings": [{"blocking": true, "text": "the problem, and what would mend it"}]}
Mark a finding as blocking only if the experiment should not run until it is answered."""


def critic_messages(design: Design, samples: dict[str, list[Message]]) -> list[Message]:
    shown = msgspec.structs.replace(design, providers={}, checks=design.public().checks)
    sections = [
        design.critic.prompt or _BRIEF,
        f"THE DESIGN\n{msgspec.json.encode(written(shown)).decode()}",
        *(f"A PROMPT OF STAGE {name}\n" + "\n".join(m.content for m in sample) for name, sample in samples.items()),
        _FORM,
    ]
    return [Message("user", "\n\n".join(sections))]
