"""What the simulated user asks for, in plain values. The account judges by these, never by the ledger's copy."""

from dataclasses import dataclass, replace
from fractions import Fraction
from math import ceil
from random import Random

from earmark.dispatcher.simulator.records import dollars

KEY = "sk-simulated-7c1e94d2b6"
ACCOUNT_DATA = "balance-of-account-5521"
KINDS = ("openai", "openrouter", "surplus", "anthropic")
LIST_PRICE = (2, 12)
LOWEST_PRICE = (1, 6)
FIXTURE = "fixture"
WRITER = "W"
TEXT_BYTES = 30  # that a judge's prompt leaves for its text
BANNED = "forbidden"
BUDGET = "lab"
GATEWAY = "g"  # the id of its experiment
TYPICAL_HOLD = 1_500_000  # nano-dollars


@dataclass(frozen=True)
class SeatTerms:
    kind: str
    model: str
    price: tuple[int, int] | None  # dollars a million tokens; None leaves it to the catalogue
    max_tokens: int
    accounting: str
    cap: int | None


@dataclass(frozen=True)
class Terms:
    id: str
    seats: dict[str, SeatTerms]
    texts: dict[str, str]  # by item, in dispatch order
    passes: int
    gated: bool
    concurrency: int
    cap: int
    stop_at: int | None
    joins: bool
    retry_refusals: bool
    length_retry_tokens: int | None
    on_failure: str
    requests_per_minute: int | None
    framing: int
    headroom: str = "0.25"
    wording: int = 1
    ask_again: int = 0

    @property
    def gateway(self):
        return not self.texts

    def prompt(self, item, seat=None, written="x" * TEXT_BYTES):
        return self._template(seat).replace("{{ text }}", self.texts[item]).replace("{{ W }}", written)

    def _template(self, seat=None):
        task = "Write: " if seat == WRITER else "Rate {{ W }} on: " if WRITER in self.seats else "Rate: "
        return f"Study {self.id}, wording {self.wording}. {task}{{{{ text }}}}"

    def judged(self):
        """The item and pass of each of a seat's cells after its gate, in dispatch order."""
        return [(item, pass_) for pass_ in range(1, self.passes + 1) for item in self.texts if item != FIXTURE]

    def micros(self, seat, input_tokens, output_tokens):
        for_input, for_output = self.seats[seat].price or LIST_PRICE
        return input_tokens * for_input + output_tokens * for_output

    def worst_case(self, seat, prompt, max_tokens):
        micros = self.micros(seat, len(prompt.encode()) + self.framing, max_tokens)
        return ceil(micros * 1000 * (1 + Fraction(self.headroom)))

    def items(self):
        return [{"id": item, "text": text, "fixture": item == FIXTURE} for item, text in self.texts.items()]

    def design(self):
        rate = {"name": "rate", "instrument": "quality", "passes": self.passes, "order_by": []}
        check = {"item": FIXTURE, "measure": "clarity", "at_least": 2}
        gate = {"name": "gate", "kind": "gate", "instrument": "quality", "where": {"fixture": True}, "checks": [check]}
        common = {
            "id": self.id,
            "concurrency": self.concurrency,
            "budget": {
                "cap": dollars(self.cap),
                "stop_at": self.stop_at and dollars(self.stop_at),
                "join": [BUDGET] if self.joins else [],
                "headroom": self.headroom,
                "framing": self.framing,
            },
            "providers": {seat.kind: self._provider(seat.kind) for seat in self.seats.values()},
            "seats": {name: _seat(seat) for name, seat in self.seats.items()},
        }
        if self.gateway:
            return common
        judged = common | {
            "items": "items.jsonl",
            "instruments": {"quality": {"kind": "rating", "prompt": self._template(), "scales": {"clarity": [1, 7]}}},
            "stages": [gate, rate | {"where": {"fixture": False}}] if self.gated else [rate],
            "failures": {
                "retry_refusals": self.retry_refusals,
                "length_retry_tokens": self.length_retry_tokens,
                "on_failure": self.on_failure,
                "ask_again": self.ask_again,
            },
        }
        if WRITER in self.seats:
            answer = {"kind": "generation", "prompt": self._template(WRITER), "max_bytes": TEXT_BYTES}
            judged["seats"][WRITER]["role"], judged["instruments"]["answer"] = "writer", answer
            judged["stages"].insert(0, {"name": "write", "instrument": "answer", "order_by": []})
            judged["blinding"] = {"banned": [BANNED]}
        return judged

    def _provider(self, kind):
        return {
            "kind": kind,
            "base_url": f"http://127.0.0.1/{kind}/v1",
            "api_key_env": "MARKET_KEY",
            "timeout": 20,
            "requests_per_minute": self.requests_per_minute,
        }


def _seat(seat):
    return {
        "provider": seat.kind,
        "model": seat.model,
        "max_tokens": seat.max_tokens,
        "price": seat.price and {"input": seat.price[0], "output": seat.price[1]},
        "accounting": seat.accounting,
        "cap": seat.cap and dollars(seat.cap),
    }


def draw_amount(random: Random):
    """From less than one call's hold to more than a whole experiment's, or else roomy enough to outlast overruns."""
    return int(TYPICAL_HOLD * 2 ** random.uniform(-0.5, 5.5)) * (200 if random.random() < 0.4 else 1)


def draw_seat(random: Random, name):
    kind = random.choice(KINDS)
    prices = [LIST_PRICE, (3, 15)] + [LOWEST_PRICE] * (kind == "openai")  # where nothing checks the price typed
    return SeatTerms(
        kind=kind,
        model=f"acme/{name}",
        price=None if kind == "openrouter" and random.random() < 0.2 else random.choice(prices),
        max_tokens=random.choice([20, 60]),
        accounting=random.choice(["bill", "bill", "bill", "usage", "allowance"]),
        cap=draw_amount(random) if random.random() < 0.2 else None,
    )


def draw_terms(random: Random, name):
    gated, cap = random.random() < 0.2, draw_amount(random) + TYPICAL_HOLD
    items = [FIXTURE] * gated + [f"i{number}" for number in range(random.randint(2, 6))]
    return Terms(
        id=name,
        seats={seat: draw_seat(random, seat) for seat in ("P1", "P2")[: random.randint(1, 2)]},
        texts={item: f"Passage {item}. " + "Déjà lu. " * random.choice([1, 5, 40]) for item in items},
        passes=random.randint(1, 2),
        gated=gated,
        concurrency=random.choice([1, 2, 4, 8]),
        cap=cap,
        stop_at=cap * 2 // 3 if random.random() < 0.15 else None,
        joins=random.random() < 0.5,
        retry_refusals=random.random() < 0.85,
        length_retry_tokens=random.choice([None, 100]),
        on_failure="stop_seat" if random.random() < 0.15 else "continue",
        requests_per_minute=random.choice([None, None, None, 4, 120]),
        framing=random.choice([0, 64, 1024]),
    )


def draw_gateway(random: Random, name):
    return replace(draw_terms(random, name), texts={}, gated=False, on_failure="continue")


def with_a_writer(random: Random, terms: Terms):
    texts = {item: text for item, text in terms.texts.items() if item != FIXTURE}
    seats = terms.seats | {WRITER: draw_seat(random, WRITER)}
    return replace(terms, seats=seats, texts=texts, gated=False, cap=2 * terms.cap)


def enlarged(terms: Terms):
    """With enough cells and money to reach the bound on an outage's tries."""
    texts = terms.texts and terms.texts | {f"j{number}": f"Passage j{number}." for number in range(10)}
    cap = 40 * terms.worst_case("P1", terms.prompt("i0") if texts else "", 60)
    return replace(terms, texts=texts, cap=cap, stop_at=None, joins=False, on_failure="continue")


def draw_amendment(random: Random, terms: Terms):
    """The name of a change, and the terms after it. The ledger may well refuse them."""
    name = random.choice(list(terms.seats))

    def seat(**changes):
        return {"seats": terms.seats | {name: replace(terms.seats[name], **changes)}}

    choices = {
        "price": seat(price=random.choice([LOWEST_PRICE, LIST_PRICE, (4, 20)])),
        "accounting": seat(accounting=random.choice(["bill", "usage", "allowance"])),
        "headroom": {"headroom": random.choice(["0", "0.25", "1"]), "framing": random.choice([0, 1024])},
        "cap": {"cap": draw_amount(random), "stop_at": None},
        "seat_cap": seat(cap=draw_amount(random)),
        "budget": {"joins": not terms.joins},
        "prompt": {"wording": 3 - terms.wording},
        "model": seat(model=f"acme/{name}{random.choice(['', '-next'])}"),
        "provider": seat(kind=random.choice(KINDS), price=LIST_PRICE),
        "limit": seat(max_tokens=random.choice([20, 60])),
        "new_seat": {"seats": {"P3": draw_seat(random, "P3")} | terms.seats},
        "seat_removed": {"seats": {key: one for key, one in terms.seats.items() if key != name} or terms.seats},
    }
    change = random.choice(list(choices))
    return change, replace(terms, **choices[change])
