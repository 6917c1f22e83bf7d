"""A computed figure: one row for each group, each with its n and what was missing."""

from fractions import Fraction

from msgspec import UNSET, Struct, UnsetType

Number = int | Fraction
Key = tuple[str, ...]

_TOO_LONG = 10**4300  # Python neither writes nor reads such an integer, and a mean of many quotients can have one


class MatchedPair(Struct, frozen=True, gc=False):
    """The two sides of a contrast. A side is None where it has no valid score."""

    match: str
    first: float | None
    second: float | None
    difference: float | None


class Confusion(Struct, frozen=True, gc=False):
    judge: str
    people: str
    count: int


class Correction(Struct, kw_only=True):
    """What stands beside a corrected value."""

    stage: str
    random: bool  # earmark drew the items that people rated
    items: int  # all that the value is about
    judge: float | None
    judge_missing: int  # items without a valid answer
    people: float | None = None
    people_interval: tuple[float, float] | None = None
    weight: float | None = None  # of the judge, from 0 to 1
    labels_worth: int | None = None  # as many would be as precise without the judge
    labels_saved: int | None = None
    not_drawn: int  # rated items outside the sample, which are left out
    interval_if_random: tuple[float, float] | None = None  # where earmark did not draw; no claim reads it
    confusion: list[Confusion]


class RaterTest(Struct, frozen=True):
    rater: str
    items: int
    advantage: float
    p_value: float
    judge_wins: bool


class AltTest(Struct, frozen=True):
    passed: bool
    advantage: float
    raters: list[RaterTest]
    raters_left_out: int  # for too few items


class FigureRow(Struct, omit_defaults=True, gc=False):
    key: Key
    value: float | None
    n: int
    missing: int
    exact: str | None = None  # the value as a fraction, where it is one that can be written out
    reason: str | None = None  # why there is no value
    interval: tuple[float, float] | None = None
    interval_note: str | None = None
    floor: float | None = None
    beyond_floor: bool | None = None
    pairs: tuple[MatchedPair, ...] = ()
    correction: Correction | None = None
    alt_test: AltTest | None = None
    standard_error: float | None = None  # of a ranking, clustered as its interval is

    @classmethod
    def of(cls, value: Number | float, n: int, missing: int) -> "FigureRow":
        is_written = not isinstance(value, float) and max(abs(value.numerator), value.denominator) < _TOO_LONG
        return cls((), float(value), n, missing, str(value) if is_written else None)

    @classmethod
    def undefined(cls, reason: str, n: int = 0, missing: int = 0) -> "FigureRow":
        return cls((), None, n, missing, reason=reason)

    @property
    def number(self) -> Fraction | None:
        """What is compared with a bar."""
        return None if self.value is None else Fraction(self.exact or repr(self.value))


class HeadToHead(Struct, frozen=True, gc=False):
    first: str
    second: str
    wins: int  # of the first
    ties: int
    losses: int


class Leaderboard(Struct, frozen=True):
    rows: list[FigureRow]  # by arm, the strongest first
    gaps: list[FigureRow]  # by an arm and the next one down
    effects: list[FigureRow]  # by control


class Ranking(Struct):
    """Of one group of choices."""

    key: Key
    board: Leaderboard
    uncontrolled: Leaderboard | None  # of the same votes, if `board` has controls
    pairs: list[HeadToHead]


class FigureTable(Struct, frozen=True):
    statistic: str
    by: Key
    rows: list[FigureRow]
    counts: str  # what `n` and `missing` count
    reason: str | None = None  # why it has no rows, unless that is itself the answer
    rankings: list[Ranking] | UnsetType = UNSET


def shown(value: Number | float | None) -> str:
    """Three decimals at most, and more only where a small value would read as zero."""
    if value is None:
        return "undefined"
    if 0 < abs(float(value)) < 0.0005:
        return f"{float(value):.1e}"
    return f"{float(value):,.3f}".rstrip("0").rstrip(".")
