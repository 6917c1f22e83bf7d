"""Records by number, compressed. As objects, a large experiment's cells and attempts take eight times the memory."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from itertools import chain, groupby
from typing import Generic, TypeVar

import msgspec

from ledger.compression import compress, decompress

Record = TypeVar("Record")

RECORDS_PER_PAGE = 32  # a look-up out of order decompresses one page
LOOSE_RECORDS = 2048


class Packed(Mapping[int, Record], Generic[Record]):
    """A look-up may give a copy. So whoever changes a record stores it again, and nobody expects an old one to change.

    A page has one line of JSON for each number in its range, and an empty line where there is no record.
    """

    def __init__(
        self,
        kind: type[Record],
        encode_hook: Callable[..., object] | None = None,
        decode_hook: Callable[..., object] | None = None,
    ) -> None:
        self._encode = msgspec.json.Encoder(enc_hook=encode_hook).encode
        self._decoder = msgspec.json.Decoder(kind, dec_hook=decode_hook)
        self.clear()

    def clear(self) -> None:
        self._pages: dict[int, bytes] = {}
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
        if page not in self._pages or not (line := _lines(self._pages[page])[place]):
            raise KeyError(number)
        return self._decoder.decode(line)

    def __len__(self) -> int:
        self._pack()
        return self._packed_count

    def __iter__(self) -> Iterator[int]:
        for page, data in self._pages_in_order():
            yield from (number for number, line in enumerate(_lines(data), page * RECORDS_PER_PAGE) if line)

    def records(self) -> Iterator[Record]:
        """In order of number, as they stand now. Far quicker than `values`, which looks each one up."""
        return chain.from_iterable(self._decoder.decode_lines(decompress(data)) for _, data in self._pages_in_order())

    def fill_from(self, other: "Packed[Record]") -> None:
        """Take the records that it has and this has not. They are decoded by this one's hook."""
        own = set(self)
        for number in other:
            if number not in own:
                self[number] = self._decoder.decode(self._encode(other[number]))

    def _pages_in_order(self) -> list[tuple[int, bytes]]:
        self._pack()
        return sorted(self._pages.items())

    def _pack(self) -> None:
        size, loose, encode = RECORDS_PER_PAGE, self._loose, self._encode
        for page, numbers in groupby(sorted(loose), size.__rfloordiv__):
            lines = list(_lines(self._pages[page])) if page in self._pages else [b""] * size
            empty = lines.count(b"")
            for number in numbers:
                lines[number % size] = encode(loose[number])
            self._pages[page] = compress(b"\n".join(lines))
            self._packed_count += empty - lines.count(b"")
        loose.clear()


@lru_cache(maxsize=64)
def _lines(page: bytes) -> tuple[bytes, ...]:
    return tuple(decompress(page).split(b"\n"))
