"""Everything that can happen. Kind names and field names are part of the published format.

An amount is in nano-dollars. A `Ref` names a content by its salted hash; `earmark.ledger.format.content` says which
contents may be published. Nothing else in an event may hold a secret, account data or a local path.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from earmark.ledger.design import Design, Price

FORMAT = 2
"""Of the events. The ledger file and the bundle have numbers of their own."""

FEATURES: frozenset[str] = frozenset()
"""The names that this release accepts in a registration's `requires`."""

PARSER = 2
"""The latest version of the rules for reading a reply, which a new experiment takes."""

LEDGER_STREAM = ""
"""The chain that holds what experiments share, such as the day cap."""

Ref = str
Nanos = Annotated[int, Meta(ge=0)]
Basis = Literal["held", "estimated", "billed"]
Pricing = Literal["standard", "batch", "cache_5m", "cache_1h", "input_only"]
"""Which of a seat's rates a call can meet."""
FailureCause = Literal[
    "unsent",  # the connection never opened
    "rate_limited",
    "bad_key",
    "no_credit",
    "no_route",  # no such model, or no endpoint or seller within the bounds
    "rejected",  # this request is unacceptable, for instance too long
    "timeout",
    "cut",
    "server_error",
    "provider_error",  # an error inside a 200
    "unreadable",
    "too_large",
    "no_batch",  # its batch was refused, or never created
    "expired",  # its batch ended before it was run
    "cancelled",
]
BatchEnd = Literal["completed", "expired", "cancelled", "refused", "over_quota", "not_created", "lost"]
PauseCause = Literal[
    "user", "copy", "overrun", "wrong_model", "failures", "bad_key", "no_credit", "refusals", "invalid_replies"
]
StopCause = Literal[
    "finished",  # nothing more could be sent
    "interrupted",  # by the user
    "shutdown",  # of the daemon, which carries on when it next starts
    "died",  # recorded by the next writer
    "paused",
    "cap",
    "stop_line",
    "day_cap",
    "budget",
    "blocked",
    "batches",  # the user chose not to wait for them
]
SkipCause = Literal[
    "source",  # a writer's cell ended without a valid text
    "banned",
    "too_long",  # for the frozen bound
    "template",  # it failed on the text
]
AmendmentKind = Literal["transport", "parser", "accounting", "budget", "panel", "prompt", "analysis"]


class Value(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    pass


class Event(Value, frozen=True):
    pass


# Registering


class Runner(Value, frozen=True):
    version: str
    source_hash: str


class Pilot(Value, frozen=True):
    """Marks an experiment as a trial of a design that is not yet frozen."""

    of: str  # the study's id
    items: tuple[str, ...]  # drawn for it; every fixture is sent besides
    study_items: Annotated[int, Meta(ge=0)]
    study_cells: dict[str, dict[str, int]]  # by stage and seat
    study_worst_case: Nanos


class ListedPilot(Value, frozen=True):
    id: str
    digest: str  # the last hash of its chain
    items: tuple[str, ...]
    spent: dict[str, Nanos]  # committed, by seat


class PilotsCounted(Event, frozen=True):
    """What these pilots have now committed, by seat. It counts against the cap, the stop line and the seats' caps."""

    spent: dict[str, dict[str, Nanos]]


class Registration(Value, frozen=True):
    """A design made concrete. The first is the freeze, and each amendment brings another, whole."""

    design: Design  # its terms, with every seat's price filled in
    wording: Ref
    protocol: Ref
    source: Ref
    items: tuple[Ref, ...]  # lists of ItemFacts
    cells: tuple[Ref, ...]  # lists of Cell, in dispatch order
    requests: dict[str, dict[str, str]]  # by seat and instrument: the JSON of a request, less its messages
    runner: Runner
    earlier_scores: Ref | None = None
    requires: tuple[str, ...] = ()  # features without which a release would misread the experiment
    parser: Annotated[int, Meta(ge=1)] = field(default_factory=lambda: 1)  # a factory's value is always written out
    integer_ids: bool = False  # every item's id was given as a whole number
    order_salt: str = ""  # drawn at the freeze, for the order of the stages that may stop early
    pilot: Pilot | None = None


class Frozen(Event, frozen=True):
    format: Annotated[int, Meta(ge=1)]
    registration: Registration
    simulated: bool = False
    pilots: tuple[ListedPilot, ...] = ()  # those that came before


class Change(Value, frozen=True):
    """Values are JSON text. They are left out where they are wording, which can be withheld."""

    place: str
    kind: AmendmentKind
    before: str | None = None
    after: str | None = None


class Seen(Value, frozen=True):
    fixtures: int
    scored: int
    gateway: int = 0  # replies to a script

    def describe(self) -> str:
        if self.gateway and not self.scored:
            return f"{self.gateway:,} {'reply' if self.gateway == 1 else 'replies'} through the gateway"
        if self.scored:
            return f"{self.scored:,} scored {'reply' if self.scored == 1 else 'replies'}"
        return "fixtures only" if self.fixtures else "nothing"


class Reread(Value, frozen=True):
    cell: str
    was_valid: bool
    is_valid: bool


class Amended(Event, frozen=True):
    reason: str
    registration: Registration
    changes: tuple[Change, ...]
    judge_visible: bool
    seen: Seen
    new_cells: int = 0
    superseded_cells: int = 0
    adaptive_seats: tuple[str, ...] = ()
    reread: tuple[Reread, ...] = ()
    format: Annotated[int, Meta(ge=1)] = 1


class PriceSnapshot(Value, frozen=True):
    provider: str  # its kind
    model: str
    price: Price
    source: str  # in words: which catalogue, and which of its prices were the highest
    pin_aliases: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()


class PricesNoted(Event, frozen=True):
    seats: dict[str, PriceSnapshot]


class MaterialsChecked(Event, frozen=True):
    name: str
    exit_code: int
    output: Ref


# Running


class RunStarted(Event, frozen=True):
    runner: Runner
    only: tuple[str, ...] = ()  # the seats and cells that it may send, if it is not for all
    reason: str = ""


class RunnerChanged(Event, frozen=True):
    """A gateway, which has no runs, is served by other code than the log last named."""

    runner: Runner


class CallsRefused(Event, frozen=True):
    """Calls that a gateway did not send since the last such event, by the code of the error that they got."""

    counts: dict[str, Annotated[int, Meta(ge=1)]]


class RunStopped(Event, frozen=True):
    cause: StopCause
    set_aside: dict[str, str] = {}  # why a seat's cells were passed over, such as its own cap


class Offer(Value, frozen=True):
    provider: str
    price: Price


class OfferChecked(Event, frozen=True):
    seat: str
    offer: Offer | None = None


class GateJudged(Event, frozen=True):
    stage: str
    seat: str
    passed: bool
    missed: tuple[Annotated[int, Meta(ge=1)], ...] = ()  # places in the stage's checks, from 1


class PassDropped(Event, frozen=True):
    stage: str
    from_pass: int


class Settled(Event, frozen=True):
    """The stage's predictions are decided, so it sends no more. Which way follows from the answers."""

    stage: str
    clusters: Annotated[int, Meta(ge=1)]  # how many, from the start of its order; each is an item unless declared


class StoppingWaived(Event, frozen=True):
    """The user asked for every cell, so no stage stops early."""


class CellSkipped(Event, frozen=True):
    """No prompt that may be sent can be made from the generated texts that the cell needs."""

    cell: str
    cause: SkipCause


# An attempt


class GatewayCall(Value, frozen=True):
    """Stands in for a cell when the request came from outside."""

    seat: str
    request: Ref
    prompt_bytes: Annotated[int, Meta(ge=0)]
    max_tokens: Annotated[int, Meta(ge=1)]


class RenderedPrompt(Value, frozen=True):
    """Of a cell that shows generated text."""

    messages: Ref
    prompt_bytes: Annotated[int, Meta(ge=0)]
    banned_as_frozen: bool = False  # it holds a string that the freeze banned, and an amendment allowed


class Reserved(Event, frozen=True):
    attempt: int
    amount: Nanos
    cell: str | None = None
    gateway: GatewayCall | None = None
    reason: Literal["call", "overrun", "late_bill", "accounting"] = "call"
    basis: Basis = "held"
    prompt: RenderedPrompt | None = None
    pricing: Pricing = "standard"
    batch: Annotated[int, Meta(ge=0)] = 0  # the one that it is a line of; it then needs no `dispatched`


class Dispatched(Event, frozen=True):
    attempt: int


class Identified(Event, frozen=True):
    """The provider named a call whose reply was still arriving. If that reply is lost, a bill can still be matched."""

    attempt: int
    request_id: str


class Usage(Value, frozen=True):
    """Token counts as reported. `prompt` includes cached tokens, once."""

    prompt: int
    completion: int
    total: int = 0
    reasoning: int = 0
    cached: int = 0
    cache_written: int = 0
    uncounted_reasoning: bool = False
    uncounted_cache_writes: bool = False  # the prompt is long enough to be cached, and the reply does not say


class Tier(Value, frozen=True):
    """A service tier, speed or region that a reply names, and that costs more than the standard one."""

    name: str
    percent: Annotated[int, Meta(ge=100, le=10_000)]  # of the standard price, at most


class Responded(Event, frozen=True):
    attempt: int
    answer: Ref
    envelope: Ref
    finish: str | None = None  # "stop", "length", or the provider's word for anything else
    model: str | None = None
    provider: str | None = None
    usage: Usage | None = None
    cost: Nanos | None = None
    request_id: str | None = None
    reasoning: Ref | None = None
    stated_cost: Nanos | None = None  # not known to be the bill, so it can raise the amount and never lower it
    tier: Tier | None = None
    probabilities: Ref | None = None  # of the tokens of the answer's numbers


class Failed(Event, frozen=True):
    attempt: int
    cause: FailureCause
    free: bool = False
    status: int | None = None
    cost: Nanos | None = None
    request_id: str | None = None
    envelope: Ref | None = None
    detail: Ref | None = None  # private: the provider's own words
    stated_cost: Nanos | None = None
    setting: str | None = None  # the one that the provider rejected


class Doubted(Event, frozen=True):
    attempt: int


class Released(Event, frozen=True):
    attempt: int
    amount: Nanos
    basis: Basis


class Reconciled(Event, frozen=True):
    attempt: int
    cost: Nanos
    source: Literal["api", "file"]
    file: Annotated[int, Meta(ge=0)] = 0  # the number of its bill file
    reason: str = ""  # on a file's first row: why it was trusted although it contradicts the replies


# A batch


class BatchOpened(Event, frozen=True):
    batch: int
    seat: str


class BatchSubmitted(Event, frozen=True):
    """The request to create it is about to leave."""

    batch: int
    account: Ref  # private: a hash of the key


class BatchCreated(Event, frozen=True):
    batch: int
    provider_id: str


class BatchCancelled(Event, frozen=True):
    """The user asked. Its lines end when the provider says how."""

    batch: int
    reason: str = ""


class BatchEnded(Event, frozen=True):
    batch: int
    end: BatchEnd


# Decisions


class Resolved(Event, frozen=True):
    attempt: int
    cost: Nanos
    reason: str
    evidence: Ref | None = None  # private: it may be a page of the account's bill
    request_id: str | None = None


class BillRetracted(Event, frozen=True):
    """The rows of this bill file are no longer evidence."""

    file: int
    reason: str


class RetryAllowed(Event, frozen=True):
    cells: tuple[str, ...]
    reason: str
    in_doubt: bool = False


class Paused(Event, frozen=True):
    cause: PauseCause
    reason: str
    seat: str | None = None

    @property
    def lifts_on_run(self) -> bool:
        """These causes cost nothing, so running again is decision enough."""
        return self.cause in ("bad_key", "no_credit", "refusals")


class Resumed(Event, frozen=True):
    reason: str
    seat: str | None = None


class Disposed(Event, frozen=True):
    cell: str
    finding: str
    decision: Literal["accept", "reject"]
    reason: str


class Closed(Event, frozen=True):
    reason: str


class Imported(Event, frozen=True):
    source: str  # in the user's words: who or what made these ratings
    scores: Ref
    rows: int


class ScoresRevealed(Event, frozen=True):
    reason: str


class Timestamped(Event, frozen=True):
    digest: str
    token: str  # RFC 3161, in base64


# The ledger's own stream


class BudgetSet(Event, frozen=True):
    name: str
    amount: Nanos | None
    reason: str = ""


class RequestServed(Event, frozen=True):
    """An HTTP request that must not take effect twice. Its idempotency key and its content are given as hashes."""

    key: str
    request: str
    answer: Ref


class GatewayKeyIssued(Event, frozen=True):
    experiment: str
    key_hash: str
    revokes_earlier: bool = False


KINDS: dict[str, type[Event]] = {
    "frozen": Frozen,
    "amended": Amended,
    "pilots_counted": PilotsCounted,
    "prices_noted": PricesNoted,
    "materials_checked": MaterialsChecked,
    "run_started": RunStarted,
    "runner_changed": RunnerChanged,
    "calls_refused": CallsRefused,
    "run_stopped": RunStopped,
    "offer_checked": OfferChecked,
    "gate_judged": GateJudged,
    "pass_dropped": PassDropped,
    "settled": Settled,
    "stopping_waived": StoppingWaived,
    "cell_skipped": CellSkipped,
    "reserved": Reserved,
    "dispatched": Dispatched,
    "identified": Identified,
    "responded": Responded,
    "failed": Failed,
    "doubted": Doubted,
    "released": Released,
    "reconciled": Reconciled,
    "batch_opened": BatchOpened,
    "batch_submitted": BatchSubmitted,
    "batch_created": BatchCreated,
    "batch_cancelled": BatchCancelled,
    "batch_ended": BatchEnded,
    "resolved": Resolved,
    "bill_retracted": BillRetracted,
    "retry_allowed": RetryAllowed,
    "paused": Paused,
    "resumed": Resumed,
    "disposed": Disposed,
    "closed": Closed,
    "imported": Imported,
    "scores_revealed": ScoresRevealed,
    "timestamped": Timestamped,
    "budget_set": BudgetSet,
    "request_served": RequestServed,
    "gateway_key_issued": GatewayKeyIssued,
}
KIND_NAMES = {event_type: name for name, event_type in KINDS.items()}
