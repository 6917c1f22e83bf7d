"""The text of each attempt's answer."""

from earmark.ledger.format.chain import Chain
from earmark.ledger.rules.attempt import Attempt
from earmark.ledger.rules.spool import Spool

BYTES_IN_MEMORY = 4 * 10**6


class Answers:
    def __init__(self, chain: Chain, *, keep: bool) -> None:
        """A report keeps them, since it wants them all again, item by item."""
        self._chain = chain
        self.keeps = keep
        self.some_unread = False  # a pattern ran out of time on one, under any registration
        self._kept = Spool(BYTES_IN_MEMORY)  # by attempt number

    def of(self, attempt: Attempt) -> bytes | None:
        """Of an attempt that has a reply. None if it is withheld."""
        if self.keeps and (answer := self._kept.get(attempt.number)) is not None:
            return answer
        if (content := self._chain.content(attempt.answer, attempt.outcome_seq)) is None:
            return None
        if self.keeps:
            self._kept[attempt.number] = content.data
        return content.data

    def kept(self, attempt: int) -> bytes | None:
        return self._kept.get(attempt)
