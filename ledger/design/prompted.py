"""What every kind of instrument has: a prompt, and the traits that other code asks about."""

from collections.abc import Iterator
from typing import Literal, cast

from earmark.ledger.design.base import Part, as_label
from earmark.ledger.design.formulas import Formula
from earmark.ledger.design.values import Scale


class Turn(Part, frozen=True, kw_only=True):
    """One message of a prompt. Its content is a template."""

    role: Literal["system", "user", "assistant"]
    content: str


class Prompted(Part, frozen=True, kw_only=True, tag_field="kind"):
    """All that other code may ask of any instrument. A kind has a trait by declaring a key of that name."""

    prompt: str = ""
    system: str = ""
    messages: tuple[Turn, ...] = ()  # between `system` and `prompt`
    form: str | None = None
    strict: bool = False

    # Without annotations these are no keys, only what a kind that lacks the trait answers.
    order = cast("str | None", None)  # how its arms are put in slots
    arms = cast("tuple[str, ...] | None", None)
    baseline = cast("str | None", None)  # of many arms, the one that every pair has
    weighted = False  # each scale has a second measure, weighted by token probabilities
    generates = False  # its replies are texts for later stages, and give no score
    max_bytes = cast("int | None", None)  # that later prompts leave for each of those texts
    gold = cast("str | None", None)  # the item field that holds the right category
    units = cast("str | None", None)  # the item field whose parts are scored one by one
    verdicts = cast("dict[str, int] | None", None)  # the labels of a graded preference, with their strengths

    def turns(self) -> list[Turn]:
        turns = (Turn(role="system", content=self.system), *self.messages, Turn(role="user", content=self.prompt))
        return [turn for turn in turns if turn.content]

    def scales_of(self, name: str, arms: tuple[str, ...]) -> dict[str, Scale]:
        """By measure, of those that a judge gives. `name` is the instrument's own."""
        raise NotImplementedError

    def formulas(self) -> dict[str, Formula]:
        """By derived measure."""
        return {}

    def weighted_measures(self) -> dict[str, str]:
        """By measure, the scale that it weights."""
        return {f"{name}_weighted": name for name in self.scales_of("", ())} if self.weighted else {}

    def formula_fields(self) -> list[str]:
        """The item fields that its derived measures read."""
        names = (name for formula in self.formulas().values() for name in formula.names)
        measures = {*self.scales_of("", ()), *self.weighted_measures()}
        return [name for name in dict.fromkeys(names) if name not in measures]

    def category_of(self, given: object) -> str:
        """What a gold field or an imported cell stands for. It need not be one of the categories."""
        return as_label(given)

    def problems(self, groups: set[str]) -> Iterator[str]:
        """Contradictions among its keys. `groups` are the named groups of its pattern."""
        yield from ()

    def form_slots(self) -> tuple[str, ...]:
        """The names that its `form` holds in braces."""
        return ()

    def measures_of(self, unit: str) -> list[str]:
        return []

    def named_units(self) -> dict[str, set[str]]:
        """By measure, the units that it is limited to."""
        return {}

    def spans(self, unit: str, length: int) -> dict[str, tuple[int, int]]:
        return {}
