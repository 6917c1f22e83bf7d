"""The messages for one item under one condition, and those for the critic."""

from typing import Any

import msgspec

from earmark.dispatcher.registration.blinding import Message
from earmark.dispatcher.registration.items import read_units
from earmark.ledger.design import Design, Stage, templates
from earmark.ledger.design.load import Item
from earmark.ledger.design.written import written
from earmark.ledger.format.cells import shown_units


class Prompter:
    """Raises ValueError with the cause; the caller knows the place."""

    def __init__(self, design: Design, stage: Stage, condition: str, instrument_name: str) -> None:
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

    def check(self) -> None:
        instrument = self.instrument
        templates.check(instrument.system)
        templates.check(instrument.prompt)
        if unused := self._supplied - self.named:
            raise ValueError(f"the prompt never shows {{{{ {min(unused)} }}}}")
        if not self.shown_fields:
            raise ValueError("the prompt names no field of the item, so every item would get the same one")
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
        parts = (("system", self.instrument.system), ("user", self.instrument.prompt))
        return [Message(role, templates.render(source, fields)) for role, source in parts if source]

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
