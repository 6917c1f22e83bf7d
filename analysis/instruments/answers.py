"""The text of each attempt's answer."""

from earmark.ledger.format.chain import Chain
from earmark.ledger.rules.attempt import Attempt


class Answers:
    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self.some_unread = False  # a pattern ran out of time on one, under any registration

    def of(self, attempt: Attempt) -> bytes | None:
        """Of an attempt that has a reply. None if it is withheld."""
        content = self._chain.content(attempt.answer, attempt.outcome_seq)
        return None if content is None else content.data
