"""The text of each attempt's answer."""

import weakref
from array import array
from tempfile import SpooledTemporaryFile

from ledger.attempt import Attempt
from ledger.chain import Chain

BYTES_IN_MEMORY = 4 * 10**6


class Answers:
    def __init__(self, chain: Chain) -> None:
        self._chain = chain

    def of(self, attempt: Attempt) -> bytes | None:
        """Of an attempt that has a reply. None if it is withheld."""
        content = self._chain.content(attempt.answer, attempt.outcome_seq)
        return None if content is None else content.data


class KeptAnswers(Answers):
    """For a report, which wants them all again, item by item. Past a few megabytes they wait in a nameless file."""

    def __init__(self, chain: Chain) -> None:
        super().__init__(chain)
        self._file = SpooledTemporaryFile(BYTES_IN_MEMORY)  # noqa: SIM115 - it is closed with this object
        weakref.finalize(self, self._file.close)
        self._ends = array("Q", [0])  # of each answer in the file
        self._places = array("I")  # by attempt number: its place in those, or 0
        self._at_end = True  # a needless seek would empty the file's buffer

    def of(self, attempt: Attempt) -> bytes | None:
        if (answer := self.kept(attempt.number)) is None and (answer := super().of(attempt)) is not None:
            if not self._at_end:
                self._file.seek(self._ends[-1])
                self._at_end = True
            if attempt.number >= len(self._places):
                self._places += array("I", [0]) * (attempt.number + 1)
            self._ends.append(self._ends[-1] + self._file.write(answer))
            self._places[attempt.number] = len(self._ends) - 1
        return answer

    def kept(self, number: int) -> bytes | None:
        """The answer of that attempt, if it has been asked for before."""
        if number >= len(self._places) or not (place := self._places[number]):
            return None
        self._at_end = False
        self._file.seek(start := self._ends[place - 1])
        return self._file.read(self._ends[place] - start)
