"""An experiment's designs, read without replaying it."""

import msgspec
from msgspec import Struct

from earmark.analysis.state.summary import read_summary
from earmark.ledger.design import Design
from earmark.ledger.format.events import Registration
from earmark.ledger.store.reader import Log


class _Registering(Struct):
    registration: Registration


def registered_designs(log: Log, name: str) -> list[Design]:
    """The frozen one first, and the one in force last."""
    rows = log.query(
        "SELECT body FROM events WHERE experiment = ? AND kind IN ('frozen', 'amended') ORDER BY seq LIMIT ?",
        log.chain(name).id,
        read_summary(log, name).amendments + 1,
    )
    return [msgspec.json.decode(body, type=_Registering).registration.design for (body,) in rows]
