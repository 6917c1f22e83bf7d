"""The bill files that an experiment has imported, numbered from 1 so that one can be retracted."""

from msgspec import Struct

from earmark.ledger.errors import BrokenLog
from earmark.ledger.format.events import Reconciled


class BillFile(Struct, gc=False):
    number: int
    at: str
    rows: int = 0  # that were recorded
    total: int = 0
    retracted: bool = False


class BillFiles(list[BillFile]):
    def number_of(self, row: Reconciled, at: str) -> int:
        """0 for a bill that came from no file. Format 1 names no file, but gives all the rows of one the same time."""
        if row.source != "file":
            return 0
        is_open = bool(self) and not self[-1].retracted
        number = row.file or len(self) + (not is_open or self[-1].at != at)
        if number != len(self) + 1 and not (is_open and number == len(self)):
            raise BrokenLog(f"the next bill file is number {len(self) + 1}")
        return number

    def add_row(self, number: int, cost: int, at: str) -> None:
        if number > len(self):
            self.append(BillFile(number, at))
        self[-1].rows += 1
        self[-1].total += cost

    def retract(self, number: int) -> None:
        if not 1 <= number <= len(self) or self[number - 1].retracted:
            raise BrokenLog(f"there is no bill file {number} to retract")
        self[number - 1].retracted = True
