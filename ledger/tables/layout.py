"""Which columns of a table of ratings hold what. `import` and `agreement` are told in the same words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from earmark.ledger.errors import Refused

ROLES = ("item", "judge", "score", "measure", "unit", "pass", "order", "condition", "stage")
VOTE_ROLES = ("first", "second", "winner")  # only an import has them

# Among them are those of `earmark scores --csv`.
SPELLINGS = {"item": ("item", "id"), "judge": ("judge", "seat", "rater"), "score": ("score", "value")}


@dataclass(frozen=True)
class Layout:
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by role; several are joined into one name
    fixed: Mapping[str, str] = field(default_factory=dict)  # by role, what the whole file shares
    judge_columns: Sequence[str] = ()
    orders: tuple[str, str] = ("AB", "BA")
    winners: tuple[str, ...] = ()  # a table of votes' words for a win of the first, of the second, and a tie

    @classmethod
    def from_options(
        cls,
        columns: Sequence[str],
        fixed: Sequence[str],
        judge_columns: Sequence[str],
        orders: str,
        winners: str | None = None,
    ) -> "Layout":
        """`winners` is None for a command that reads no votes."""
        words = tuple(word.strip() for word in winners.split(",")) if winners else ()
        if words and (len(words) not in (2, 3) or len(set(words) - {""}) < len(words)):
            raise Refused("--winners takes the words for a win of the first, of the second, and a tie, like 1,2,0")
        first, _, second = (part.strip() for part in orders.partition(","))
        if not first or not second or first == second:
            raise Refused("--orders takes two words, like 12,21: first the one that shows the first arm as A")
        values = {role: given[0] for role, given in by_role("--set", fixed).items()}
        named = by_role("--column", columns, ROLES if winners is None else ROLES + VOTE_ROLES, ("item", "judge"))
        if "winner" in named and named.setdefault("score", named["winner"]) != named.pop("winner"):
            raise Refused("--column gives both score and winner, which are the same thing")
        if twice := set(values) & {*named, "score"}:
            raise Refused(f"the {min(twice)} comes from a column, so it cannot be given with --set")
        return cls(named, values, tuple(dict.fromkeys(judge_columns)), (first, second), words)


def by_role(
    option: str, pairs: Sequence[str], roles: Sequence[str] = ROLES, repeatable: Sequence[str] = ()
) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for pair in pairs:
        role, _, value = pair.partition("=")
        if role not in roles or not value:
            raise Refused(f"{option} {pair}: write ROLE=..., where ROLE is one of {', '.join(roles)}")
        if role in found and role not in repeatable:
            raise Refused(f"{option} gives {role} twice")
        found.setdefault(role, []).append(value)
    return found
