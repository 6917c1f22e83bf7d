"""The pilots of a study, as its own log lists them and as the ledger holds them."""

from collections.abc import Iterator
from contextlib import suppress
from heapq import merge
from typing import TYPE_CHECKING

from msgspec import Struct

from earmark.analysis.text import counted
from earmark.ledger.errors import BrokenLog, DamagedFile, Refused
from earmark.ledger.format import events
from earmark.ledger.money import money, to_dollars, usd
from earmark.ledger.rules.pilots import pilot_name
from earmark.ledger.store.reader import Log

if TYPE_CHECKING:
    from earmark.ledger.rules.experiment import Experiment

_ITEMS_NAMED = 12


class EarlierPilot(Struct, frozen=True):
    id: str
    digest: str  # of its log, when it was listed
    items: tuple[str, ...]
    committed: str

    def describe(self, most: int | None = _ITEMS_NAMED) -> str:
        named = self.items[:most]
        more = f" and {len(self.items) - len(named):,} more" * (len(named) < len(self.items))
        return f"{self.id}: {money(self.committed)} on {counted(len(self.items), 'item')} ({', '.join(named)}{more})"


def earlier_pilots(experiment: "Experiment") -> tuple[EarlierPilot, ...]:
    """From its own log alone, so a bundle gives the same."""
    if not experiment.pilot_spend or not isinstance(frozen := experiment.history[0].event, events.Frozen):
        return ()
    return tuple(
        EarlierPilot(one.id, one.digest, one.items, to_dollars(sum(experiment.pilot_spend[one.id].values())))
        for one in frozen.pilots
    )


def pilots_in(log: Log, study: str) -> list[str]:
    """Oldest first. One whose freeze cannot be read is left out."""
    found = []
    for name in (name for name in log.experiments() if name.startswith(pilot_name(study, ""))):
        with suppress(BrokenLog, DamagedFile, Refused):
            first = next(iter(log.chain(name).entries()))
            if isinstance(first.event, events.Frozen) and (pilot := first.event.registration.pilot):
                found += [(first.seq, name)] * (pilot.of == study)
    return [name for _, name in sorted(found)]


def check_pilot_counts(log: Log, experiment: "Experiment") -> None:
    """Before each call, the log must have counted all that the pilots' own logs had committed by then.

    The amount of a damaged pilot is taken as stated, as in a bundle. That pilot's own audit names the damage.
    """
    study = pilot.of if (pilot := experiment.registration.pilot) else experiment.id
    others = {}
    for name in (name for name in pilots_in(log, study) if name != experiment.id):
        with suppress(BrokenLog, DamagedFile, Refused):
            others[name] = list(_movements(log, name))
    if not others:
        return
    known, total = dict[str, int](), 0
    changes = merge(*others.values())
    coming = next(changes, None)
    for entry in log.chain(experiment.id).entries():
        match entry.event:
            case events.Frozen(pilots=listed):
                known |= {one.id: sum(one.spent.values()) for one in listed if one.id in others}
            case events.PilotsCounted(spent=spent):
                known |= {name: sum(by_seat.values()) for name, by_seat in spent.items() if name in others}
            case events.Reserved(reason="call"):
                while coming is not None and coming[0] < entry.seq:
                    total, coming = total + coming[1], next(changes, None)
                if sum(known.values()) < total:
                    why = f"it counts {usd(sum(known.values()))} for pilots that had committed {usd(total)}"
                    raise experiment.broken_by(entry, why)


def _movements(log: Log, name: str) -> Iterator[tuple[int, int]]:
    for entry in log.chain(name).entries():
        if isinstance(event := entry.event, events.Reserved | events.Released):
            yield entry.seq, event.amount if isinstance(event, events.Reserved) else -event.amount
