"""A rating weighted by token probabilities: the mean of the scores that the judge might have written in its place."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Context, Decimal
from fractions import Fraction
from typing import Any

from earmark.analysis.instruments.kind import Kind
from earmark.analysis.instruments.labels import CONFLICT
from earmark.analysis.instruments.parsing import Invalid, Score
from earmark.ledger.design.values import rounded
from earmark.ledger.format.probabilities import NUMBER_TOKEN, Token, decode_tokens

NO_PROBABILITIES = "no token probabilities came with the reply, and `weighted` needs them"
UNWEIGHTED = "the token probabilities do not show how likely each score was"

PLACES = 6
MOST_DOUBT = Fraction(1, 100)
_PLACES_TRIED = 10  # from each end of the reply
_EXP = Context(prec=15, Emin=-40, traps=[]).exp  # unlike the platform's own, it is the same on every machine


def weighted_scores(kind: Kind[Any], answer: bytes, scores: Sequence[Score], stored: bytes | None) -> Iterator[Score]:
    """Those that are beyond doubt. Raises Invalid if the reply has no probabilities at all."""
    try:
        tokens = decode_tokens(stored or b"")
    except ValueError:
        raise Invalid(NO_PROBABILITIES) from None
    if tokens and all(len(token.logprobs) <= 1 and not _is_certain(token) for token in tokens):
        raise Invalid(NO_PROBABILITIES)  # a server that ignores `top_logprobs`
    for (measure, name), score in zip(kind.instrument.weighted_measures().items(), scores, strict=True):
        low, high = kind.instrument.scales[name]
        span = _place_of(kind, answer, score, low + (score.value == low))
        if span and (mean := _mean(tokens, *span, range(low, high + 1))) is not None:
            yield Score(measure, rounded(round(mean, PLACES)))


def _is_certain(token: Token) -> bool:
    return token.text in token.logprobs and _probability(token.logprobs[token.text]) >= 1 - MOST_DOUBT


def _place_of(kind: Kind[Any], answer: bytes, score: Score, other: int) -> tuple[int, int] | None:
    """The score's own digits are those that change the reading when changed. Of a verdict given twice, the first."""
    spans = [found.span() for found in re.finditer(rb"(?<![0-9])%d(?![0-9])" % int(score.value), answer)]
    del spans[_PLACES_TRIED:-_PLACES_TRIED]
    first_of_several = None
    for start, end in reversed(spans):
        try:
            changed = kind.read((b"%b%d%b" % (answer[:start], other, answer[end:])).decode(errors="replace"))
        except Invalid as invalid:
            if str(invalid) == CONFLICT:
                first_of_several = start, end
        else:
            if Score(score.measure, other) in changed:
                return start, end
    return first_of_several


def _probability(logprob: float) -> Fraction:
    return Fraction(_EXP(Decimal(repr(logprob))))


def _mean(tokens: list[Token], start: int, end: int, scale: range) -> Fraction | None:
    """It follows the tokens that were written. At each, the other choices are scores or the beginnings of scores."""
    first = next((token for token in tokens if token.at <= start < token.at + len(token.text)), None)
    if first is None:
        return None
    # Some tokenizers write 10 as one token, and others as two. With the latter, a 1 that was not written may be either.
    joins_digits = any(re.search("[0-9]{2}", text) for token in tokens for text in token.logprobs)
    joins_digits &= first.at + len(first.text) >= end
    by_place = {token.at: token for token in tokens}
    weights: defaultdict[int, Fraction] = defaultdict(Fraction)
    written, reached, doubt = "", Fraction(1), Fraction(0)
    token: Token | None = first

    def may_go_on(digits: str, after: str) -> bool:
        return not (joins_digits or after) and 0 < int(digits) * 10 <= scale[-1]

    while token is not None:
        before = "" if written else first.text[: start - first.at].strip()
        rest, going_on = reached, None
        for text, logprob in token.logprobs.items():
            parts = NUMBER_TOKEN.fullmatch(text)
            if parts is None or (parts[1] if written else parts[1].strip()) != before:
                continue
            digits, weight = written + parts[2], reached * _probability(logprob)
            rest -= weight
            if not may_go_on(digits, parts[3]):
                weights[int(digits)] += weight
            elif text == token.text:
                going_on = digits, weight
            else:
                doubt += weight
        if written:
            weights[int(written)] += max(rest, Fraction(0))
        if going_on is None:
            break
        written, reached = going_on
        if (token := by_place.get(token.at + len(token.text))) is None:
            weights[int(written)] += reached  # the reply ends here
    total = sum(weight for value, weight in weights.items() if value in scale)
    if not total or doubt > MOST_DOUBT * (total + doubt):
        return None
    return Fraction(sum(value * weight for value, weight in weights.items() if value in scale)) / total
