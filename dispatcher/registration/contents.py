"""The contents of a registration, each stored once however many cells or amendments use it."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from hashlib import sha256
from itertools import starmap

from msgspec.structs import replace

from earmark.dispatcher.registration.temporary_records import TemporaryRecords
from earmark.ledger.format.cells import Cell, ItemFacts, encode_exactly, required
from earmark.ledger.format.content import Content, Pack, Role, pack, unpack
from earmark.ledger.format.events import Ref
from earmark.ledger.format.references import registration_contents
from earmark.ledger.rules.experiment import Experiment

_ROWS_PER_CONTENT = 5000
_PACK_BYTES = 4000  # a call unpacks the whole pack of its prompt


class ContentBuilder:
    def __init__(self, earlier: Experiment | None, *, with_cells: bool = True) -> None:
        """Without `with_cells`, only the earlier source, wording, protocol and copied scores are looked at."""
        self._earlier = earlier
        self._packs = TemporaryRecords[tuple[tuple[Ref, ...], bytes]]()
        self._unpack = lru_cache(maxsize=8)(unpack)
        self._open: dict[Ref, Content] = {}
        self._open_bytes = 0
        stored = _stored(earlier, with_cells) if earlier else ()
        self._stored_refs = {_key(role, data): ref for ref, role, data in stored}
        self._refs: dict[int, Ref] = {}

    def put(self, role: Role, data: bytes, *, once: bool = False) -> Ref:
        """`once` promises that this draft will not put the same bytes again, so they need not be remembered."""
        if once and self._earlier is None:
            return self._add(data)
        key = _key(role, data)
        if (ref := self._stored_refs.get(key) or self._refs.get(key)) is None:
            self._refs[key] = ref = self._add(data)
        return ref

    def _add(self, data: bytes) -> Ref:
        content = Content.of(data)
        self._open[ref := content.ref] = content
        self._open_bytes += len(data)
        return ref

    def put_facts(self, rows: Sequence[Cell] | Sequence[ItemFacts]) -> tuple[Ref, ...]:
        """In parts, so that no reader needs a large plan in memory twice."""
        refs = []
        self.seal()
        for start in range(0, len(rows), _ROWS_PER_CONTENT):
            part = [one.written() if isinstance(one, Cell) else one for one in rows[start : start + _ROWS_PER_CONTENT]]
            refs.append(self.put("facts", encode_exactly(part)))
            self.seal()
        return tuple(refs)

    def seal(self, *, when_full: bool = False) -> None:
        """Compress together what was put since the last seal."""
        if self._open and (self._open_bytes >= _PACK_BYTES or not when_full):
            self._packs.append((tuple(self._open), pack(self._open.values())))
            self._open, self._open_bytes = {}, 0

    def forget(self) -> None:
        """Free memory, once nothing that has been put will be put again."""
        self._refs.clear()

    def finish(self) -> None:
        self.seal()
        self._stored_refs.clear()

    def packs(self) -> Iterator[Pack]:
        return starmap(Pack, self._packs)

    @cached_property
    def _pack_of(self) -> dict[Ref, bytes]:
        return {ref: one.data for one in self.packs() for ref in one.refs}

    def read(self, ref: Ref) -> bytes:
        """Once it is finished."""
        if self._earlier is not None and ref not in self._pack_of:
            return required(self._earlier.chain, ref).data
        return self._unpack(self._pack_of[ref])[ref].data


def _key(role: Role, data: bytes) -> int:
    """Equal bytes in two roles stay two contents, so that publishing one cannot publish the other."""
    return int.from_bytes(sha256(role.encode() + b"\n" + data).digest()[:20])


def _stored(experiment: Experiment, with_cells: bool) -> Iterator[tuple[Ref, Role, bytes]]:
    chain, roles = experiment.chain, dict[Ref, Role]()
    for one in experiment.registrations:
        named = registration_contents(chain, one if with_cells else replace(one, items=(), cells=()))
        roles.update((ref, role) for ref, role, _ in named)
    return ((ref, role, required(chain, ref).data) for ref, role in roles.items())
