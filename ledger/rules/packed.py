"""Records by number, compressed. As objects, a large experiment's cells and attempts take several times the memory."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain, groupby
from typing import Generic, TypeVar

import msgspec

from earmark.ledger.format.content import compress, decompress
from earmark.ledger.rules.spool import Spool

Record = TypeVar("Record")

RECORDS_PER_PAGE = 32  # a look-up out of order decompresses one page
LOOSE_RECORDS = 2048
SPOOL_BYTES_IN_MEMORY = 500_000
OPEN_PAGES = 64


class Packed(Mapping[int, Record], Generic[Record]):
    """A look-up may give a copy. So whoever changes a record stores it again, and nobody expects an old one to change.

    A page has one line of JSON for each number in its range, and an empty line where there is no record.
    """

    def __init__(
        self,
        kind: type[Record],
        encode_hook: Callable[..., object] | None = None,
        decode_hook: Callable[..., object] | None = None,
        *,
        spooled: bool = False,
    ) -> None:
        """Pages that are `spooled` go to a temporary file. A writer's are not: it must not fail for want of one."""
        self._spooled = spooled
        self._encode = msgspec.json.Encoder(enc_hook=encode_hook).encode
        self._decoder = msgspec.json.Decoder(kind, dec_hook=decode_hook)
        self.clear()

    def clear(self) -> None:
        self._pages: Spool | dict[int, bytes] = Spool(SPOOL_BYTES_IN_MEMORY) if self._spooled else {}
        self._page_numbers: set[int] = set()
        self._open: dict[int, list[bytes]] = {}  # the lines of the pages last looked at
        self._loose: dict[int, Record] = {}  # stored since the last packing, and newer than their pages
        self._packed_count = 0

    def __setitem__(self, number: int, record: Record) -> None:
        if len(self._loose) >= LOOSE_RECORDS:
            self._pack()
        self._loose[number] = record

    def __getitem__(self, number: int) -> Record:
        if (record := self._loose.get(number)) is not None:
            return record
        page, place = divmod(number, RECORDS_PER_PAGE)
        if not (line := (self._open.get(page) or self._lines(page))[place]):
            raise KeyError(number)
        return self._decoder.decode(line)

    def __len__(self) -> int:
        self._pack()
        return self._packed_count

    def __iter__(self) -> Iterator[int]:
        for page in self._pages_in_order():
            yield from [number for number, line in enumerate(self._lines(page), page * RECORDS_PER_PAGE) if line]

    def records(self) -> Iterator[Record]:
        """In order of number. Far quicker than `values`, which looks each one up."""
        return chain.from_iterable(self._decoder.decode_lines(self._text(page)) for page in self._pages_in_order())

    def fill_from(self, other: "Packed[Record]") -> None:
        """Take the records that it has and this has not. They are decoded by this one's hook."""
        own = set(self)
        for number in other:
            if number not in own:
                self[number] = self._decoder.decode(self._encode(other[number]))

    def _pages_in_order(self) -> list[int]:
        self._pack()
        return sorted(self._page_numbers)

    def _text(self, page: int) -> bytes:
        return b"\n" * (RECORDS_PER_PAGE - 1) if (data := self._pages.get(page)) is None else decompress(data)

    def _lines(self, page: int) -> list[bytes]:
        if page not in self._open:
            if len(self._open) >= OPEN_PAGES:
                del self._open[next(iter(self._open))]
            self._open[page] = self._text(page).split(b"\n")
        return self._open[page]

    def _pack(self) -> None:
        size, loose, encode = RECORDS_PER_PAGE, self._loose, self._encode
        for page, numbers in groupby(sorted(loose), size.__rfloordiv__):
            lines = self._lines(page)
            empty = lines.count(b"")
            for number in numbers:
                lines[number % size] = encode(loose[number])
            self._pages[page] = compress(b"\n".join(lines))
            self._page_numbers.add(page)
            self._packed_count += empty - lines.count(b"")
        loose.clear()
