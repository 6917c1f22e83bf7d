"""Recording ratings that were made elsewhere."""

import msgspec

from dispatcher import commands
from dispatcher.decisions import done, unclosed
from dispatcher.desk import Desk
from dispatcher.results import Done
from ledger.content import Content
from ledger.events import Imported


def record_import(desk: Desk, command: commands.Import) -> Done:
    replay = unclosed(desk, command.id)
    scores = Content.of(msgspec.json.encode(command.rows))
    desk.books.record(replay, Imported(command.source, scores.ref, len(command.rows)), [scores])
    return done(replay, f"{len(command.rows):,} scores are imported")
