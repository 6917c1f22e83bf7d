"""The limits that span experiments: the UTC-day cap and named budgets."""

from collections import Counter
from collections.abc import Iterable

from earmark.analysis.state.summary import Summary
from earmark.ledger.errors import Refused
from earmark.ledger.rules.spend import Limit

DAY = "day"


class SharedSpend:
    def __init__(self, budgets: dict[str, int], summaries: Iterable[Summary]) -> None:
        self.budgets = budgets
        self.by_day: Counter[str] = Counter()
        self.by_budget: Counter[str] = Counter()
        for summary in summaries:
            self.by_day.update(summary.by_day)
            self.count(summary.joins, summary.committed)

    def count(self, joins: Iterable[str], change: int) -> None:
        for name in set(joins):
            self.by_budget[name] += change

    def require(self, joins: Iterable[str]) -> None:
        for name in joins:
            if name not in self.budgets:
                raise Refused(
                    f"budget.join: this ledger has no budget {name!r}; make it with `earmark budget set {name} AMOUNT`"
                )

    def limits(self, joins: Iterable[str], day: str) -> list[Limit]:
        limits = [Limit("budget", name, self.budgets.get(name, 0), self.by_budget[name]) for name in joins]
        if DAY in self.budgets:
            limits.append(Limit("day_cap", day, self.budgets[DAY], self.by_day[day]))
        return limits

    def every_limit(self, day: str) -> dict[str, Limit]:
        """By the name that `earmark budget set` takes."""
        limits = self.limits([name for name in self.budgets if name != DAY], day)
        return {DAY if limit.kind == "day_cap" else limit.name: limit for limit in limits}
