"""Whether a bill file contradicts what the replies say that they cost.

Single rows may differ, and a bill may truly be higher. What gives a wrong file away is a pattern: rounding, another
unit, or most rows far too low. Each seat is looked at alone, or a dear one would hide what happens to a cheap one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import gcd, log10

from msgspec import Struct

from earmark.dispatcher.providers import BillRow
from earmark.ledger.money import NANOS_PER_DOLLAR, usd
from earmark.ledger.rules.attempt import Attempt

_ROUNDING_TOLERATED = 0.02  # of the total
_ROWS_FOR_A_PATTERN = 3
_CENT = NANOS_PER_DOLLAR // 100
_NEAR_A_POWER_OF_TEN = 0.05  # in its logarithm: about 12%
# An estimate is an upper bound, so a bill in cents is up to a hundred times it. A thousand times is let in: that is
# what a true bill looks like when the price was typed for a thousand tokens.
_CENTS_OF_ESTIMATE = (20, 125)
_MILLIONTHS_OF_ESTIMATE = 50_000
_FAR_BELOW_COST, _FAR_BELOW_ESTIMATE = 0.2, 0.01


class Pair(Struct, frozen=True, gc=False):
    """A row of the file, beside what its attempt was known to cost."""

    row: BillRow
    seat: str
    billed: int
    known: int
    exact: bool
    listed: float  # `known`, without the headroom of an estimate
    ratio: float  # of `billed` to `known`


def pairs_of(attempts: Iterable[Attempt], bills: Mapping[str, BillRow]) -> Iterator[Pair]:
    for attempt in attempts:
        if attempt.request_id and (row := bills.get(attempt.request_id)) and row.cost is not None:
            known, exact = _known_cost(attempt)
            if known:
                has_headroom = not (exact or attempt.tariff.price.exact)
                listed = known / (1 + float(attempt.terms.tariff.headroom)) if has_headroom else known
                yield Pair(row, attempt.terms.seat, row.cost, known, exact, listed, row.cost / known)


def contradiction(matches: Iterable[Pair], rows: Iterable[BillRow]) -> str | None:
    """The cause, with its numbers. `rows` are all of the file's, since other work also shows how exact it is."""
    groups: defaultdict[tuple[str, bool], list[Pair]] = defaultdict(list)
    for pair in matches:
        groups[pair.seat, pair.exact].append(pair)
    common = gcd(NANOS_PER_DOLLAR, *{row.cost or 0 for row in rows})
    unit = max(10**power for power in range(10) if common % 10**power == 0)
    for (seat, exact), pairs in groups.items():
        check = _against_costs if exact else _against_estimates
        if found := check(pairs, unit) or _in_whole_cents(pairs, unit):
            cause, shown = found
            source = "the provider stated" if exact else "their token counts give up to"
            first, calls = shown[0], f"{len(pairs):,} {'call' if len(pairs) == 1 else 'calls'}"
            return (
                f"{cause}. For {calls} of seat {seat} it gives {usd(sum(pair.billed for pair in pairs))}, where "
                f"{source} {usd(sum(pair.known for pair in pairs))} "
                f"({first.row.place or first.row.request_id}: {usd(first.billed)} for {usd(first.known)})"
            )
    return None


def _known_cost(attempt: Attempt) -> tuple[int | None, bool]:
    """With whether it is exact. Other files and decisions are left out: they may be what is wrong."""
    for cost in (attempt.last_cost_from("api"), attempt.reported_cost, attempt.stated_cost):
        if cost is not None:
            return cost, True
    return attempt.tariff.estimate(attempt.usage, attempt.finish, attempt.max_tokens), False


def _most(pairs: Sequence[Pair], test: Callable[[Pair], bool]) -> list[Pair]:
    """Those that pass, if they are more than half."""
    passing = list(filter(test, pairs))
    return passing if 2 * len(passing) > len(pairs) else []


def _zeros(pairs: Sequence[Pair], unit: int) -> tuple[str, list[Pair]] | None:
    """A refunded call is also $0, but it cost enough for the file to have shown it."""
    if lost := [pair for pair in pairs if pair.billed == 0 and pair.known < unit]:
        return "its costs look rounded, so that paid calls come to $0", lost
    return None


def _against_costs(pairs: Sequence[Pair], unit: int) -> tuple[str, list[Pair]] | None:
    if found := _zeros(pairs, unit):
        return found
    if scaled := _most(pairs, lambda pair: _power_of_ten(pair) >= 2):
        power = _power_of_ten(scaled[0])
        return f"its costs look like {'cents' if power == 2 else f'units of 1/{10**power:,} dollar'}", scaled
    near = [pair for pair in pairs if 0 < abs(pair.billed - pair.known) < unit]
    nearest = [pair for pair in near if 2 * abs(pair.billed - pair.known) <= unit]
    tolerated = _ROUNDING_TOLERATED * sum(pair.known for pair in pairs)
    lowered = sum(pair.known - pair.billed for pair in near) > tolerated
    raised = sum(pair.billed - pair.known for pair in nearest) > tolerated and len(nearest) >= _ROWS_FOR_A_PATTERN
    if 2 * len(near) > len(pairs) and (lowered or raised):
        return f"its costs look rounded to {usd(unit)}", near
    if low := _most(pairs, lambda pair: pair.ratio < _FAR_BELOW_COST):
        return "most of its costs are far too low", low
    return None


def _against_estimates(pairs: Sequence[Pair], unit: int) -> tuple[str, list[Pair]] | None:
    if found := _zeros(pairs, unit):
        return found
    cents = _most(pairs, lambda pair: _CENTS_OF_ESTIMATE[0] <= pair.ratio <= _CENTS_OF_ESTIMATE[1])
    if len(cents) >= _ROWS_FOR_A_PATTERN:
        return "its costs look like cents", cents
    if scaled := _most(pairs, lambda pair: pair.ratio >= _MILLIONTHS_OF_ESTIMATE):
        return "its costs look like millionths of a dollar, or a smaller unit", scaled
    if low := _most(pairs, lambda pair: pair.ratio < _FAR_BELOW_ESTIMATE):
        return "most of its costs are far too low", low
    return None


def _in_whole_cents(pairs: Sequence[Pair], unit: int) -> tuple[str, list[Pair]] | None:
    """Calls of different lengths do not all come to whole cents, however exact the file's other rows are."""
    unit = max(unit, _CENT)
    near = _most(pairs, lambda pair: pair.billed % unit == 0 and abs(pair.billed - pair.listed) < unit)
    lowered = sum(pair.billed for pair in near) < (1 - _ROUNDING_TOLERATED) * sum(pair.listed for pair in near)
    if lowered and len({pair.known for pair in near}) >= _ROWS_FOR_A_PATTERN:
        return f"its costs look rounded to {usd(unit)}", near
    return None


def _power_of_ten(pair: Pair) -> int:
    """That the row is of the known cost, or 0 if it is near none."""
    exponent = log10(pair.ratio) if pair.billed else 0
    return round(exponent) if abs(exponent - round(exponent)) < _NEAR_A_POWER_OF_TEN else 0
