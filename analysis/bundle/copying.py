"""The one step of an export that reads the ledger. It copies by allow-list: the events, and contents by their role."""

from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from analysis.bundle.layout import CONTENT_FILES, EVENTS, content_line, event_line
from ledger.chain import Chain, Entry
from ledger.errors import BrokenLog
from ledger.events import Closed, Ref
from ledger.plan import required
from ledger.references import named_contents


def copy_log(chain: Chain, folder: Path, withheld: Collection[str]) -> tuple[Entry, bool]:
    """The last event, and whether the experiment was closed."""
    published = set(CONTENT_FILES).difference(withheld)
    files: dict[str, BinaryIO] = {}
    materials: set[Ref] = set()  # each amendment names them again
    last, closed = None, False
    with ExitStack() as stack:
        write_event = stack.enter_context((folder / EVENTS).open("wb")).write
        for last in chain.entries():
            write_event(event_line(last))
            closed = closed or type(last.event) is Closed
            for ref, role, seq in named_contents(chain, last):
                if role not in published or (seq is None and ref in materials):
                    continue
                if seq is None:
                    materials.add(ref)
                if role not in files:
                    (path := folder / CONTENT_FILES[role]).parent.mkdir(exist_ok=True)
                    files[role] = stack.enter_context(path.open("wb"))
                files[role].write(content_line(last.number, ref, required(chain, ref, seq)))
    if last is None:
        raise BrokenLog(f"{chain.id} has no events")
    return last, closed
