"""`earmark diff`."""

from collections.abc import Iterator, Sequence
from difflib import unified_diff

import click
import msgspec

from earmark.analysis.bundle.diff import Comparison, Overlap, Pair
from earmark.analysis.bundle.diff import diff as compare
from earmark.analysis.cli.common import print_json, say, table, usual_options
from earmark.analysis.text import clipped
from earmark.ledger.money import money

_ROWS_SHOWN = 10
_VALUE_WIDTH = 60


@click.command("diff")
@click.argument("a", metavar="A")
@click.argument("b", metavar="B")
@usual_options
def diff(a: str, b: str, ledger: str | None, as_json: bool) -> None:
    """Compare two experiments or bundles: design, prompts, providers, spend and scores."""
    found = compare(a, b, ledger=ledger)
    return print_json(found) if as_json else say("\n\n".join([f"A is {a}\nB is {b}", *_sections(found)]))


def _sections(found: Comparison) -> Iterator[str]:
    if sides := " and ".join(map(str.upper, found.taken_as_stated)):
        yield f"The figures of {sides} are taken as the bundle states them; `earmark verify` checks them."
    yield _pairs("Design", found.design)
    for pair in found.wording:
        changed = list(unified_diff((pair.a or "").splitlines(), (pair.b or "").splitlines(), lineterm="", n=1))[2:]
        yield "\n".join([f"{pair.place} (- A, + B)", *(changed or ["only its line ends differ"])])
    if found.wording_withheld:
        yield f"Withheld, so not compared: {', '.join(found.wording_withheld)}"
    for title, overlap in (("Items", found.items), ("Prompts", found.prompts)):
        places = ", ".join(pair.place for pair in overlap.changed[:_ROWS_SHOWN])
        more = ", ..." * (len(overlap.changed) > _ROWS_SHOWN)
        yield _counts(title, overlap, "withheld") + (f"\n  {places}{more}" if places else "")
    yield _pairs("Providers that answered", found.providers)
    yield _pairs("Spend", [Pair(one.place, one.a and money(one.a), one.b and money(one.b)) for one in found.spend])
    yield _pairs("Cells", found.cells)
    yield _counts("Scores", found.scores, "missing on a side")
    if found.results:
        yield _pairs("Result", found.results)
    if changed_scores := found.scores.changed:
        more = f"\n... and {len(changed_scores) - _ROWS_SHOWN:,} more, which --json lists"
        yield _pairs("Score", changed_scores[:_ROWS_SHOWN]) + more * (len(changed_scores) > _ROWS_SHOWN)


def _pairs(title: str, pairs: Sequence[Pair]) -> str:
    if not pairs:
        return f"{title}: the same"
    return table((title, "A", "B"), ((pair.place, _short(pair.a), _short(pair.b)) for pair in pairs))


def _counts(title: str, overlap: Overlap, why_unknown: str) -> str:
    others = {"different": len(overlap.changed), "only in A": overlap.only_a, "only in B": overlap.only_b}
    parts = (f"{count:,} {label}" for label, count in (others | {why_unknown: overlap.unknown}).items() if count)
    return ", ".join([f"{title}: {overlap.same:,} the same", *parts])


def _short(value: object) -> str:
    text = "-" if value is None else value if isinstance(value, str) else msgspec.json.encode(value).decode()
    return clipped(text, _VALUE_WIDTH)
