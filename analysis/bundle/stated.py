"""A bundle's results as its own files state them. Only `verify` shows that they follow from its log."""

import csv
from collections.abc import Iterator
from functools import cache
from operator import itemgetter

import msgspec

from earmark.analysis.bundle.anchors import check_signature
from earmark.analysis.bundle.checksums import Checksum, check_sums, listed_in
from earmark.analysis.bundle.files import MAX_LINE_BYTES, OVERVIEW, SCORES, SUMS, is_this_release
from earmark.analysis.bundle.overview import Overview
from earmark.analysis.bundle.reader import Bundle
from earmark.analysis.state.scores import CompactScore, ScoreContext
from earmark.ledger.design import Value
from earmark.ledger.errors import BrokenLog

_CONTEXT = ("stage", "condition", "seat", "pass", "order", "unit", "measure", "strength")
_decode_number = msgspec.json.Decoder(int | float).decode


def stated_overview(bundle: Bundle) -> Overview | None:
    """None where a replay here might give other results. Raises BrokenLog if a file was edited or is missing."""
    listed = listed_in(sums := bundle.listing(SUMS))  # a file that was only added, such as a note, is never read
    try:
        check_sums(sums, {name: Checksum.of(bundle.folder / name) for name in bundle.files if name in listed})
        check_signature(bundle, None)
    except BrokenLog as fault:
        raise BrokenLog(f"{bundle.shown}: {fault}") from None
    if bundle.manifest.unread or not is_this_release(bundle.manifest.software):
        return None
    try:
        overview = msgspec.json.decode(bundle.listing(OVERVIEW), type=Overview)
    except ValueError as error:
        raise BrokenLog(f"{bundle.shown}: {OVERVIEW} is not well formed: {error}") from None
    return None if overview.categories is None else overview


def stated_scores(bundle: Bundle, overview: Overview) -> Iterator[CompactScore]:
    """Each has only its place, its value and its strength."""
    categories = set(overview.categories or ())

    @cache
    def value_of(written: str) -> Value | None:
        text = written.removeprefix("'")
        return text if text in categories else _decode_number(text) if text else None

    usual = csv.field_size_limit(MAX_LINE_BYTES)  # an item's id or a reason may be long
    rows, context_of = csv.reader(map(bytes.decode, bundle.lines(SCORES))), cache(_context)
    try:
        header = next(rows, [])
        item, value = header.index("item"), header.index("value")
        context = itemgetter(*map(header.index, _CONTEXT if "strength" in header else _CONTEXT[:-1]))
        for row in rows:
            yield CompactScore(row[item].removeprefix("'"), value_of(row[value]), None, context_of(*context(row)))
    except (csv.Error, ValueError, IndexError):
        raise BrokenLog(f"{bundle.shown}: {SCORES}, line {rows.line_num:,}, is not well formed") from None
    finally:
        csv.field_size_limit(usual)


def _context(*written: str) -> ScoreContext:
    stage, condition, seat, pass_, order, unit, measure, *graded = (text.removeprefix("'") for text in written)
    return ScoreContext(
        *(stage, condition, seat, int(pass_), order, None, "", "", None, None, None, unit, measure),
        strength=int(graded[0]) if any(graded) else None,
    )
