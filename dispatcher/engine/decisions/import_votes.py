"""A table of votes as people keep it: each row names its two arms and the winner."""

import reprlib
from collections import Counter, defaultdict

from earmark.dispatcher.engine.decisions.imports import ImportValidator, Names
from earmark.ledger.design import TIE, Instrument
from earmark.ledger.design.item_tables import MAX_ID_LENGTH
from earmark.ledger.tables.columns import fold_name

SIDES = {
    "first": ("first", "model_a", "system_a", "model1", "system1", "left"),
    "second": ("second", "model_b", "system_b", "model2", "system2", "right"),
}
VOTE_SPELLINGS = {
    **SIDES,
    "item": ("item", "question_id", "prompt_id", "id"),
    "score": ("winner", "score", "value"),
}
_WORDS = ((*SIDES["first"], "A"), (*SIDES["second"], "B"), (TIE, "draw", "tie (bothbad)", "both_bad"))


class VoteReader:
    def __init__(self, fitting: ImportValidator, winners: tuple[str, ...]) -> None:
        """`winners` are the table's own words for a win of the first, a win of the second, and a tie."""
        self._fitting, design = fitting, fitting.design
        self._conditions: dict[tuple[str, frozenset[str]], list[str]] = defaultdict(list)
        for stage in design.stages:
            for condition, name in design.instruments_of(stage).items():
                pair = frozenset(design.arms_of(design.instruments[name], condition))
                self._conditions[stage.name, pair].append(condition)
        self.arms = sorted({arm for _, pair in self._conditions for arm in pair})
        self._names = Names("arm", dict.fromkeys(self.arms))
        self._own = {_folded(word): side for side, word in enumerate(winners)}
        self._usual = {_folded(word): side for side, words in enumerate(_WORDS) for word in words}
        self._seen: Counter[tuple[str, ...]] = Counter()

    def place(self, stage_name: str, written: str, first: str, second: str) -> tuple[str, tuple[str, str]]:
        """The condition that asks this pair, and its arms as they stood. Raises ValueError."""
        shown = self._names.find(first), self._names.find(second)
        if shown[0] == shown[1]:
            raise ValueError(f"{shown[0]} is compared with itself, which says nothing about its rank; remove the row")
        stage = self._fitting.stage(stage_name)
        asking = self._conditions.get((stage.name, frozenset(shown)), [])
        if written:
            asking = [name for name in asking if f"{name}.".casefold().startswith(f"{written}.".casefold())]
        if not asking:
            under = f" under the condition {reprlib.repr(written)}" * bool(written)
            raise ValueError(f"stage {stage.name} does not compare {shown[0]} with {shown[1]}{under}")
        if len(asking) > 1:
            raise ValueError(f"the condition is not given, and could be {' or '.join(asking[:5])}")
        return asking[0], shown

    def winner(self, text: str, shown: tuple[str, str], instrument: Instrument) -> str:
        """An arm, a tie, or one of the instrument's graded verdicts. Raises ValueError."""
        side = self._own.get(_folded(text))
        if side is None:
            if text.casefold() in map(str.casefold, (*shown, *(instrument.verdicts or ()))):
                return text
            side = self._usual.get(_folded(text))
        if side is None:
            raise ValueError(
                f"the winner is {reprlib.repr(text)}, which is not {shown[0]}, {shown[1]}, first, second or tie. "
                "Give the table's words for the last three with --winners, as in --winners 1,2,0"
            )
        return (*shown, TIE)[side]

    def unnamed_judge(self, *place: str) -> str:
        """Votes with no judge go under their source's name. Further votes on the same question are numbered."""
        self._seen[place] += 1
        name = " ".join(self._fitting.source.split())[: MAX_ID_LENGTH - 12] or "votes"
        return name if self._seen[place] == 1 else f"{name} ({self._seen[place]})"


def _folded(word: str) -> str:
    """A spreadsheet may save 1 as 1.0, and 0.5 as 0,5. A minus sign matters."""
    return "-" * word.startswith("-") + fold_name(word.replace(",", ".").removesuffix(".0"))
