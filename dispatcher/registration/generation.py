"""Drafting the cells that show generated text: whose texts they need, their outline, and the bound on their size."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256

from jinja2 import Environment, nodes

from earmark.dispatcher.registration.blinding import Message
from earmark.dispatcher.registration.items import shared_id, stage_items
from earmark.dispatcher.registration.prompts import Prompter, prompt_bytes
from earmark.ledger.design import Stage
from earmark.ledger.design.generation import families, text_bounds
from earmark.ledger.design.load import Item, Submission
from earmark.ledger.design.template_limits import MAX_PROMPT_CHARACTERS
from earmark.ledger.errors import Refused
from earmark.ledger.format.cells import encode_exactly, id_of_cell
from earmark.ledger.format.outline import FINGERPRINT, filled, mark


class Writers:
    """Which stage gives each item each writer's text. Its methods raise ValueError; the caller knows the place."""

    def __init__(self, submission: Submission) -> None:
        self._design = design = submission.design
        self._bounds = text_bounds(design)
        self._place = {stage.name: place for place, stage in enumerate(design.stages)}
        self._stages: dict[str, dict[str, Stage]] = {}  # by item and writer
        for stage in filter(design.generates, design.stages):
            for branches in stage_items(submission, stage):
                try:
                    self._add(stage, branches)
                except ValueError as error:
                    raise Refused(f"{submission.name}: stage {stage.name}: {error}") from None

    def _add(self, stage: Stage, branches: list[Item]) -> None:
        item = shared_id(branches[0], stage) if stage.once_per else branches[0]["id"]
        for writer in self._design.seats_of(stage):
            if clash := next((one for one in branches if one.get(writer) not in (None, "")), None):
                raise ValueError(
                    f"the text of writer {writer} becomes a field of that name, and item {clash['id']!r} of "
                    f"{stage.items or self._design.items} has one already; rename the seat or the field"
                )
            if (other := self._stages.setdefault(item, {}).setdefault(writer, stage)) is not stage:
                raise ValueError(
                    f"{writer} also writes for item {item!r} in stage {other.name}; give each its own seat"
                )

    def shown(self, prompter: Prompter, item: str, order: str = "") -> list[str]:
        """Those whose texts the prompt shows: by slot, and then by name."""
        if not (own := self._stages.get(item)):
            return []
        arms = prompter.arms[:: -1 if order == "BA" else 1]
        writers = [field for field in (*arms, *sorted(prompter.shown_fields - set(arms))) if field in own]
        for writer in writers:
            if own[writer] is prompter.stage:
                raise ValueError(f"it needs the text of {writer}, which this same stage writes; use two stages")
            if self._place[own[writer].name] > self._place[prompter.stage.name]:
                raise ValueError(f"it needs the text of {writer}, which the later stage {own[writer].name} writes")
        if writers and prompter.stage.checks:
            raise ValueError(f"a gate or control needs fixtures with known answers, and {writers[0]} is generated")
        return writers

    def sources(self, item: str, writers: Sequence[str]) -> tuple[str, ...]:
        stages = ((self._stages[item][writer], writer) for writer in writers)
        return tuple(
            id_of_cell(stage.name, next(iter(self._design.instruments_of(stage))), item, writer, 1, "", 1)
            for stage, writer in stages
        )

    def judges(self, seats: list[str], prompter: Prompter, item: str) -> list[str]:
        """The seats that may be shown these texts."""
        writers, design = self.shown(prompter, item), self._design
        if not (writers and seats and design.blinding.bar_own_family) or prompter.instrument.generates:
            return seats
        barred = set().union(*(families(design.seats[writer]) for writer in writers))
        if not (eligible := [seat for seat in seats if not barred & families(design.seats[seat])]):
            raise ValueError(f"every judge is of the family of {' or '.join(writers)}; add one of another family")
        return eligible

    def outline(
        self, prompter: Prompter, item_id: str, item: Item, order: str, writers: list[str]
    ) -> tuple[list[Message], int]:
        """With the most bytes that the messages may have."""
        bounds = [self._bounds[self._stages[item_id][writer].name, writer] for writer in writers]
        if sum(bounds) > MAX_PROMPT_CHARACTERS:
            raise ValueError(
                f"the texts of {' and '.join(writers)} may take {sum(bounds):,} bytes, and a prompt's limit is "
                f"{MAX_PROMPT_CHARACTERS:,}; lower their `max_tokens`, or give the generation a `max_bytes`"
            )
        longest = ["x" * bound for bound in bounds]
        outline = prompter.messages(item | {writer: mark(place) for place, writer in enumerate(writers)}, order)
        full = prompter.messages(item | dict(zip(writers, longest, strict=True)), order)
        bound = max(prompt_bytes(outline), prompt_bytes(full))
        names = frozenset(writers) | ({"A", "B"} if prompter.arms else set())
        inserts = all(_only_inserts(turn.content, names) for turn in prompter.instrument.turns())
        # The second test fails where an item's own text looks like a mark.
        if inserts and [filled(one.content, longest) for one in outline] == [one.content for one in full]:
            return outline, bound
        fields = {field: item.get(field) for field in sorted(prompter.shown_fields)}
        basis = encode_exactly([prompter.instrument.turns(), prompter.values, fields])
        return [*outline, Message(FINGERPRINT, sha256(basis).hexdigest())], bound


@lru_cache(maxsize=256)
def _only_inserts(source: str, names: frozenset[str]) -> bool:
    """Whether these fields appear only as a plain {{ name }}, outside any block."""
    tree = Environment().parse(source)
    plain = [part for output in tree.body if isinstance(output, nodes.Output) for part in output.nodes]
    return all(any(one is part for part in plain) for one in tree.find_all(nodes.Name) if one.name in names)
