"""The exact binomial test."""

import math
from bisect import bisect_left
from decimal import Decimal
from fractions import Fraction
from typing import Literal, get_args

from earmark.analysis.statistics.estimated import Estimated
from earmark.ledger.errors import Refused

Alternative = Literal["two-sided", "greater", "less"]

# Up to here tails are summed in integers: a p of 1/32 is then exactly 0.03125.
_MAX_INTEGER_TRIALS = 500
# Outcomes this close in log-probability count as equally likely.
_TIE = 1e-7


def binomial_test(
    successes: int, trials: int, chance: Fraction | Decimal = Fraction(1, 2), alternative: Alternative = "two-sided"
) -> Estimated:
    """The p-value. Two-sided, it sums every outcome that is no more likely than the one seen."""
    if not 0 <= successes <= trials:
        raise Refused(f"There cannot be {successes} successes in {trials} trials.")
    if not 0 < chance < 1:
        raise Refused(f"The chance of a success must lie between 0 and 1, not {chance}.")
    if alternative not in get_args(Alternative):
        raise Refused(f"No alternative {alternative!r}. Choose from {', '.join(get_args(Alternative))}.")
    if trials == 0:
        return Estimated(None, 0, "there are no trials")
    chance = Fraction(chance)
    # An upper tail of successes is a lower tail of failures.
    if alternative == "greater" or (alternative == "two-sided" and successes > trials * chance):
        successes, chance = trials - successes, 1 - chance
    p_value = _at_most(successes, trials, chance)
    if alternative == "two-sided":
        p_value += _at_most(trials - _start_of_upper_tail(successes, trials, chance), trials, 1 - chance)
    return Estimated(min(float(p_value), 1.0), trials)


def _start_of_upper_tail(successes: int, trials: int, chance: Fraction) -> int:
    """The first count from the mean up that is no more likely than `successes`."""
    log_odds = math.log(chance / (1 - chance))

    def log_weight(count: int) -> float:
        return count * log_odds - math.lgamma(count + 1) - math.lgamma(trials - count + 1)

    seen = log_weight(successes) + _TIE
    return bisect_left(range(trials + 1), True, lo=math.ceil(trials * chance), key=lambda c: log_weight(c) <= seen)


def _at_most(successes: int, trials: int, chance: Fraction) -> Fraction:
    if not 0 <= successes < trials:
        return Fraction(successes >= trials)
    if trials > _MAX_INTEGER_TRIALS:
        from scipy.special import bdtr  # slow to import

        return Fraction(float(bdtr(successes, trials, float(chance))))
    hit, miss = chance.numerator, chance.denominator - chance.numerator
    ways = sum(math.comb(trials, count) * hit**count * miss ** (trials - count) for count in range(successes + 1))
    return Fraction(ways, chance.denominator**trials)
