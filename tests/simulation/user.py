"""A restless user, who gives any command at any moment. Many are refused, and that is tested too."""

from collections import Counter
from dataclasses import replace
from hashlib import sha256
from random import Random

import msgspec

from earmark.dispatcher import commands
from earmark.dispatcher.providers import BillRow
from earmark.dispatcher.providers.bills import read_export
from earmark.dispatcher.simulator import Market
from earmark.dispatcher.simulator.records import dollars
from earmark.ledger.design import Design
from earmark.ledger.design.load import Submission
from tests.simulation.account import BY_HAND, Account
from tests.simulation.terms import (
    BUDGET,
    GATEWAY,
    draw_amendment,
    draw_amount,
    draw_gateway,
    draw_terms,
    enlarged,
    with_a_writer,
)
from tests.simulation.themes import (
    WITH_A_GATEWAY,
    WITH_A_LONG_OUTAGE,
    WITH_A_WRITER,
    WITH_FURTHER_ASKS,
    WITH_MANY_BILLS,
)


def _submission(terms):
    return Submission(msgspec.convert(terms.design(), Design), {} if terms.gateway else {"items.jsonl": terms.items()})


class User:
    def __init__(self, random: Random, counts: Counter, account: Account, market: Market, seed: int):
        self.random, self.counts, self.account, self.market = random, counts, account, market
        self.names = ["a", "b", "c"][: random.randint(1, 3)]
        account.asked |= {name: draw_terms(random, name) for name in self.names}
        if seed in WITH_A_WRITER:
            account.asked |= {name: with_a_writer(random, account.asked[name]) for name in self.names}
        if seed in WITH_FURTHER_ASKS:
            account.asked |= {name: replace(account.asked[name], ask_again=1 + seed // 2 % 2) for name in self.names}
        self._bill_weight = 6 if seed in WITH_MANY_BILLS else 1
        self.keys = []  # for the gateway: each that was asked for, whether or not it was issued
        if seed in WITH_A_GATEWAY:
            self.names[-1] = GATEWAY
            account.asked[GATEWAY] = draw_gateway(random, GATEWAY)
        if seed in WITH_A_LONG_OUTAGE:
            self.names = [name := self.names[-1]]
            account.asked[name] = enlarged(account.asked[name])

    def opening(self):
        yield commands.SetBudget(BUDGET, dollars(2 * draw_amount(self.random)))
        if self.random.random() < 0.6:
            yield commands.SetBudget("day", dollars(2 * draw_amount(self.random)))
        yield from map(self._freeze, self.names)

    def command(self, up_to_date):
        """`up_to_date` says that the writer holds nothing that is not yet on disk."""
        name = self.random.choice(self.names)
        if name not in self.account.studies:
            return self._freeze(name)
        seat = self.random.choice([None, *self.account.studies[name].terms.seats])
        cut_off = [call for call in self.account.studies[name].latest.values() if call.truncated]
        weighted = {
            lambda: self._raise_limit_then_retry(name, cut_off[0]): 15 * bool(cut_off),
            lambda: commands.Start(name): 8,
            lambda: commands.Resume(name, BY_HAND, seat, start=True): 6,
            lambda: commands.Pause(name, BY_HAND, seat): 1,
            lambda: commands.Interrupt(name): 1,
            lambda: commands.Close(name, BY_HAND): 0.3,
            lambda: commands.Reconcile(name, only_unbilled=self.random.random() < 0.3): 2,
            lambda: commands.Reconcile(name, self._doubtful_bill(name, up_to_date)): 3 * self._bill_weight,
            lambda: self._wrong_bill(name): 2 * self._bill_weight,
            lambda: self._retract(name): 6 * self._bill_weight if self.account.studies[name].bill_files else 0.2,
            lambda: self._ask(commands.Retry, name, in_doubt=self.random.random() < 0.5, seat=seat): 6,
            lambda: self._amend(name): 6,
            lambda: self._resolve(name, up_to_date): 3,
            lambda: self._resolve_class(name, seat): 2,
            self._set_budget: 2,
            self._open_gateway: 6 * (name == GATEWAY),
        }
        command = self.random.choices(list(weighted), list(weighted.values()))[0]()
        if hasattr(command, "dry_run") and self.random.random() < 0.1:
            return msgspec.structs.replace(command, dry_run=True)
        return command

    def true_bill(self, blank=()):
        """The marketplaces' own exports, and a plain table for the providers that have none."""
        rows = [
            BillRow(charge.request_id, None if charge.request_id in blank else charge.nanos)
            for charge in self.market.charges
            if charge.kind in ("openai", "anthropic")
        ]
        for kind in ("openrouter", "surplus"):
            rows += read_export(kind, self.market.bill_csv(kind, other_work=0, blank=blank))
        return rows

    def _doubtful_bill(self, name, up_to_date):
        """Rows may be late, blank, too high, or lower than a bill that came before."""
        rows = self.true_bill({charge.request_id for charge in self.market.charges if self.random.random() < 0.2})
        calls = {call.request_id: call for call in self.account.studies[name].calls.values()}
        bill = []
        for row in rows:
            call = calls.get(row.request_id)
            change = self.random.choices(["late", "higher", "lower", "twice", None], [10, 5, 15, 1, 69])[0]
            if change == "lower" and not (up_to_date and call and call.bill and call.bill >= call.cost):
                change = None
            if call is None or row.cost is None or change is None:
                bill.append(row)
                continue
            self.counts[f"faults.bill_{change}"] += 1
            if change == "higher":
                call.other_figures.add(cost := row.cost * self.random.choice([2, 50]))
                bill.append(BillRow(row.request_id, cost))
            elif change != "late":
                bill += [BillRow(row.request_id, row.cost // 2)] + [row] * (change == "twice")
        return bill

    def key(self):
        return self.keys[-1] if self.random.random() < 0.8 else self.random.choice(self.keys)

    def _open_gateway(self):
        study = self.account.studies.get(GATEWAY)
        self.keys.append(f"earmark-{len(self.keys)}")
        hashed = sha256(self.keys[-1].encode()).hexdigest()
        submission = _submission(study.terms if study else self.account.asked[GATEWAY])
        self.account.asked[hashed] = commands.OpenGateway(submission, hashed, revoke=self.random.random() < 0.5)
        return self.account.asked[hashed]

    def _freeze(self, name):
        if name == GATEWAY:
            return self._open_gateway()
        return commands.Freeze(_submission(self.account.asked[name]), start=True)

    def _raise_limit_then_retry(self, name, call):
        terms = self.account.studies[name].terms
        if (
            call.seat not in terms.seats
            or terms.seats[call.seat].max_tokens > call.max_tokens
            or self.random.random() < 0.3
        ):
            return self._ask(commands.Retry, name)
        seat = replace(terms.seats[call.seat], max_tokens=call.max_tokens + 10)
        return self._amend_to("limit", replace(terms, seats=terms.seats | {call.seat: seat}))

    def _amend(self, name):
        return self._amend_to(*draw_amendment(self.random, self.account.studies[name].terms))

    def _amend_to(self, change, terms):
        reason = f"{change} {len(self.account.asked)}"
        self.account.asked[reason] = terms
        return commands.Amend(_submission(terms), reason)

    def _ask(self, kind, name, **fields):
        """With a reason of its own, by which the account finds the command again."""
        reason = f"{kind.__name__.lower()} {len(self.account.asked)}"
        self.account.asked[reason] = kind(name, reason=reason, **fields)
        return self.account.asked[reason]

    def _resolve(self, name, up_to_date):
        """The true cost or more; or nothing, where the provider has stated a cost and that must be refused."""
        calls = list(self.account.studies[name].calls.values())
        if not calls:
            return self._ask(commands.Resolve, name, attempt=1, cost="0")
        call = self.random.choice(
            [call for call in calls if call.confirmations and self.random.random() < 0.5] or calls
        )
        cost = 0 if up_to_date and call.stated and self.random.random() < 0.4 else call.cost
        if cost == call.cost:
            call.other_figures.add(cost := cost * self.random.choice([1, 2]))
        return self._ask(commands.Resolve, name, attempt=call.number, cost=dollars(cost))

    def _resolve_class(self, name, seat):
        """At a cost that none of them can have passed."""
        calls = self.account.studies[name].calls.values()
        cost = max((call.cost for call in calls if call.basis == "held"), default=0)
        for call in calls:
            call.other_figures.add(cost)
        which = self.random.choice([{"all_held": True}, {"in_doubt": True}, {"causes": ("timeout", "server_error")}])
        return self._ask(commands.Resolve, name, cost=dollars(cost), seat=seat, **which)

    def _wrong_bill(self, name):
        """A whole file rounded to cents, or in cents. The user may insist on it."""
        change = self.random.choice(["rounded", "in_cents"])
        self.counts[f"faults.bill_{change}"] += 1
        bill = []
        for call in self.account.studies[name].calls.values():
            if call.charge:
                call.other_figures.add(cost := round(call.cost, -7) if change == "rounded" else call.cost * 100)
                bill.append(BillRow(call.charge.request_id, cost))
        return commands.Reconcile(name, bill, trust=self.random.choice(["", BY_HAND]))

    def _retract(self, name):
        file = self.random.choice([None, *self.account.studies[name].bill_files])
        return self._ask(commands.Retract, name, file=file)

    def _set_budget(self):
        amount = None if self.random.random() < 0.1 else dollars(2 * draw_amount(self.random))
        return commands.SetBudget(self.random.choice(["day", BUDGET]), amount)
