"""The contents of a registration, each stored once however many cells or amendments use it."""

from collections.abc import Iterator, Sequence
from hashlib import sha256

from earmark.ledger.format.cells import Cell, ItemFacts, encode_exactly, required
from earmark.ledger.format.content import Content, Pack, Role, pack
from earmark.ledger.format.events import Ref
from earmark.ledger.format.references import registration_contents
from earmark.ledger.rules.experiment import Experiment

_ROWS_PER_CONTENT = 5000
_PACK_BYTES = 4000  # a call unpacks the whole pack of its prompt


class ContentBuilder:
    def __init__(self, earlier: Experiment | None) -> None:
        self.packs: list[Pack] = []
        self._open: dict[Ref, Content] = {}
        self._open_bytes = 0
        self._refs: dict[int, Ref] = {}
        for ref, role, data in _stored(earlier) if earlier else ():
            self._refs[_key(role, data)] = ref

    def put(self, role: Role, data: bytes) -> Ref:
        key = _key(role, data)
        if (ref := self._refs.get(key)) is None:
            content = Content.of(data)
            self._refs[key] = ref = content.ref
            self._open[ref] = content
            self._open_bytes += len(data)
        return ref

    def put_facts(self, rows: Sequence[Cell] | Sequence[ItemFacts]) -> tuple[Ref, ...]:
        """In parts, so that no reader needs a large plan in memory twice."""
        refs = []
        self.seal()
        for start in range(0, len(rows), _ROWS_PER_CONTENT):
            refs.append(self.put("facts", encode_exactly(rows[start : start + _ROWS_PER_CONTENT])))
            self.seal()
        return tuple(refs)

    def seal(self, *, when_full: bool = False) -> None:
        """Compress together what was put since the last seal."""
        if self._open and (self._open_bytes >= _PACK_BYTES or not when_full):
            self.packs.append(Pack(tuple(self._open), pack(self._open.values())))
            self._open, self._open_bytes = {}, 0


def _key(role: Role, data: bytes) -> int:
    """Equal bytes in two roles stay two contents, so that publishing one cannot publish the other."""
    return int.from_bytes(sha256(role.encode() + b"\n" + data).digest()[:20])


def _stored(experiment: Experiment) -> Iterator[tuple[Ref, Role, bytes]]:
    chain = experiment.chain
    roles = {ref: role for one in experiment.registrations for ref, role, _ in registration_contents(chain, one)}
    return ((ref, role, required(chain, ref).data) for ref, role in roles.items())
