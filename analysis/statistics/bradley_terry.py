"""The Bradley-Terry model: P(first wins) = sigmoid(first's strength - second's strength + the controls' effects)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import expit, log_expit, stdtrit

from earmark.analysis.statistics.bootstrap import MIN_ITEMS, Interval, rounded
from earmark.analysis.statistics.ratings import Floats

Indices = NDArray[np.intp]

_MAX_STEPS = 100
_CONVERGED = 1e-9
_SINGULAR = 1e-11  # the least eigenvalue of the information, over the greatest
_NAMED = 8
_FAVOURED = {
    "length": ("the longer text", "the shorter text"),
    "position": ("the arm in the first position", "the arm in the second position"),
}


class Unrankable(Exception):
    """No one set of finite strengths fits the votes best. The message says why."""


class Votes(Struct, frozen=True):
    """Parallel arrays, with an entry for each vote."""

    arms: Sequence[str]
    first: Indices  # into `arms`
    second: Indices
    won: Floats  # by the first: 1, 0, or a half for a tie
    weight: Floats
    cluster: Indices  # votes of different clusters are independent


class Fit:
    """Maximum likelihood, with strengths that sum to zero. Raises Unrankable."""

    def __init__(self, votes: Votes, controls: Mapping[str, Floats]) -> None:
        _check_connected(votes)
        self._decisive = [said for name, values in controls.items() if (said := _always_won(votes, name, values))]
        self._votes, self._controls = votes, list(controls)
        count, arms = len(votes.won), len(votes.arms)
        signs, rows = np.repeat([1.0, -1.0], count), np.tile(np.arange(count), 2)
        sides = sparse.csr_matrix((signs, (rows, np.concatenate([votes.first, votes.second]))), (count, arms))
        self._design: Any = sparse.hstack([sides, *(sparse.csr_matrix(z[:, None]) for z in controls.values())], "csr")
        self._is_arm = (np.arange(arms + len(controls)) < arms).astype(float)
        self.terms = np.zeros(len(self._is_arm))  # the strengths, then the controls' effects
        self._converge()

    def _converge(self) -> None:
        """Newton's method."""
        votes, named = self._votes, " and ".join(self._controls)
        for steps in range(_MAX_STEPS):
            odds = self._design @ self.terms
            wins, loses = expit(odds), expit(-odds)
            self._residual = votes.weight * (votes.won * loses - (1 - votes.won) * wins)
            self._information = votes.weight * wins * loses
            matrix = (self._design.T @ self._design.multiply(self._information[:, None]).tocsr()).toarray()
            # Adding a constant to every strength changes no vote. This term holds their sum at zero.
            matrix += np.outer(self._is_arm, self._is_arm) * self._information.sum() / len(votes.arms) ** 2
            sizes = np.linalg.eigvalsh(matrix)
            if sizes[0] <= _SINGULAR * sizes[-1]:
                if not steps:
                    raise Unrankable(f"the effect of {named} cannot be told from the arms' strengths in these votes")
                break
            self._inverse = np.linalg.inv(matrix)
            step = self._inverse @ (self._design.T @ self._residual)
            if np.abs(step).max() < _CONVERGED:
                self.terms += step
                return
            least = self._likelihood(self.terms) * (1 + 1e-12)  # it is negative, so this allows for rounding
            while self._likelihood(self.terms + step) < least:
                step /= 2
            self.terms += step
        if self._decisive:
            raise Unrankable(f"{self._decisive[0]}, so these votes cannot say how the arms would do without that")
        raise Unrankable(f"with {named or 'the arms'} known, some votes are certain, so no finite strengths fit")

    def _likelihood(self, terms: Floats) -> float:
        odds = self._design @ terms
        return float((self._votes.weight * (log_expit(odds) - (1 - self._votes.won) * odds)).sum())

    def uncertainty(self, term: int, tail: float, minus: int | None = None) -> tuple[float | None, Interval]:
        """The clustered standard error of a term, or of one strength minus another, and its interval.

        The error is the usual sandwich. That is too small when few clusters carry the term, so the interval
        corrects each cluster for its share of the information, and takes its degrees of freedom from those shares.
        """
        votes, contrast = self._votes, np.zeros(len(self.terms))
        contrast[term] = 1
        if minus is not None:
            contrast[minus] = -1
        contrast -= self._is_arm * (contrast @ self._is_arm) / len(votes.arms)
        pull = self._design @ (self._inverse @ contrast)
        influence = np.bincount(votes.cluster, pull * self._residual)
        of_vote = pull**2 * self._information
        share = np.bincount(votes.cluster, of_vote) / of_vote.sum()
        concentration = float((share**2).sum())  # one over the effective number of clusters
        if np.count_nonzero(share > 1e-12) < MIN_ITEMS or concentration > 0.5:
            return None, (None, f"fewer than {MIN_ITEMS} independent items, or nearly all the votes on one or two")
        error = np.sqrt((influence**2).sum() * len(share) / (len(share) - 1))
        # One more cluster of independent votes keeps a few items that happen to agree from giving no width at all.
        variance = (influence**2 / (1 - share)).sum() + (of_vote * votes.weight).sum() * concentration
        reach, value = stdtrit(1 / concentration - 1, 1 - tail) * np.sqrt(variance), contrast @ self.terms
        return rounded(error), ((rounded(value - reach), rounded(value + reach)), None)


def _always_won(votes: Votes, control: str, values: Floats) -> str | None:
    """Says so if one control alone tells the winner of every vote in which it favours a side."""
    agrees = (np.sign(values) * (2 * votes.won - 1))[values != 0]
    for sign, winner in zip((1, -1), _FAVOURED.get(control, ()), strict=False):
        if (agrees == sign).all():
            return f"{winner} always won"
    return None


def _check_connected(votes: Votes) -> None:
    """Finite strengths exist only if every group of arms takes something from the rest."""
    took = np.zeros((len(votes.arms), len(votes.arms)), dtype=bool)
    took[votes.first[votes.won > 0], votes.second[votes.won > 0]] = True
    took[votes.second[votes.won < 1], votes.first[votes.won < 1]] = True
    for connection in ("weak", "strong"):
        count, group_of = connected_components(sparse.csr_matrix(took), connection=connection)
        if count == 1:
            continue
        found = []
        for inside in (group_of == group for group in dict.fromkeys(group_of)):
            names = [arm for arm, is_in in zip(votes.arms, inside, strict=True) if is_in]
            if connection == "weak":
                found.append((names, "never met"))
            elif not took[~inside][:, inside].any():
                found.append((names, "never lost to or tied with"))
            elif not took[inside][:, ~inside].any():
                found.append((names, "never beat or tied with"))
        found.sort(key=lambda one: len(one[0]))
        # The largest group goes without saying, if it is all that the others leave.
        whole = sum(len(names) for names, _ in found) == len(votes.arms)
        said = (f"{_listed(names)} {what} the other arms" for names, what in found[: len(found) - whole][:_NAMED])
        raise Unrankable("; ".join(said))


def _listed(names: Sequence[str]) -> str:
    if len(names) > _NAMED:
        return f"{', '.join(names[:_NAMED])} and {len(names) - _NAMED} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
