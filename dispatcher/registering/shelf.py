"""The contents of a registration, each stored once however many cells or amendments use it."""

from collections.abc import Iterator, Sequence
from hashlib import sha256

from ledger.content import Content, Pack, Role
from ledger.events import Ref
from ledger.experiment import Experiment
from ledger.plan import Cell, ItemFacts, encode_exactly, required
from ledger.references import registration_contents

_ROWS_PER_CONTENT = 5000


class Shelf:
    def __init__(self, earlier: Experiment | None) -> None:
        self.packs: list[Pack] = []
        self._open: list[Content] = []
        self._refs: dict[bytes, Ref] = {}
        for ref, role, data in _stored(earlier) if earlier else ():
            self._refs[_key(role, data)] = ref

    def put(self, role: Role, data: bytes) -> Ref:
        key = _key(role, data)
        if key not in self._refs:
            self._open.append(content := Content.of(data))
            self._refs[key] = content.ref
        return self._refs[key]

    def put_facts(self, rows: Sequence[Cell] | Sequence[ItemFacts]) -> tuple[Ref, ...]:
        """In parts, so that no reader needs a large plan in memory twice."""
        refs = []
        for start in range(0, len(rows), _ROWS_PER_CONTENT):
            refs.append(self.put("facts", encode_exactly(rows[start : start + _ROWS_PER_CONTENT])))
            self.seal()
        return tuple(refs)

    def seal(self) -> None:
        """Compress together what was put since the last seal."""
        if self._open:
            self.packs.append(Pack.of(self._open))
            self._open = []


def _key(role: Role, data: bytes) -> bytes:
    """Equal bytes in two roles stay two contents, so that publishing one cannot publish the other."""
    return sha256(role.encode() + b"\n" + data).digest()


def _stored(experiment: Experiment) -> Iterator[tuple[Ref, Role, bytes]]:
    chain = experiment.chain
    roles = {ref: role for one in experiment.registrations for ref, role, _ in registration_contents(chain, one)}
    return ((ref, role, required(chain, ref).data) for ref, role in roles.items())
