"""`earmark run --simulate`."""

import re
import shlex
import sys

from msgspec import structs

from earmark.analysis.cli.common import print_json, say
from earmark.dispatcher.cli.following import EXIT_MISSING_CELLS, result_json, result_text, watch
from earmark.dispatcher.rehearsal import Rehearsed, open_rehearsal
from earmark.ledger.money import money

_READING_COMMAND = re.compile(r"`(earmark (?:status|scores|log|report) [^`]*)`")


def rehearse_and_finish(target: str, ledger: str | None, as_json: bool) -> None:
    with open_rehearsal(target, ledger=ledger) as rehearsal:
        rehearsed = rehearsal.rehearsed(watch(rehearsal.run, rehearsal.ledger))
    # Nothing carries a rehearsal on, so of the usual next steps only those that read it apply.
    steps = [f"`earmark scores {rehearsal.id}` prints the simulated scores"]
    steps += [step for step in rehearsed.result.next_steps if _READING_COMMAND.match(step)]
    result = structs.replace(rehearsed.result, next_steps=steps)
    pointed = f"--ledger {shlex.quote(str(rehearsed.ledger))}"
    if as_json:
        more = {"ledger": str(rehearsed.ledger), "simulated_bill": rehearsed.bill, "rehearsal_notes": rehearsed.notes}
        print_json(result_json(result) | more)
    else:
        say(_READING_COMMAND.sub(lambda command: f"`{command[1]} {pointed}`", result_text(result)))
        say(_closing(rehearsed))
    if not result.complete:
        sys.exit(EXIT_MISSING_CELLS)


def _closing(rehearsed: Rehearsed) -> str:
    lines = [
        f"\nThis was a rehearsal: the scores are made up, and so is the bill of {money(rehearsed.bill)}.",
        "It proves nothing about real replies: a real model may be cut off at `max_tokens`, or answer in another form.",
        "It is kept in a ledger of its own, which the next rehearsal of this design replaces.",
    ]
    return "\n".join([*lines, *(f"Note: {note}." for note in rehearsed.notes)])
