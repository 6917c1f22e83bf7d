"""What commands answer with. Money is in dollars, as text."""

from msgspec import Struct, field

from analysis.missing import Missing
from analysis.standing import Status
from ledger.events import AmendmentKind, Change, Reread, Seen, StopCause


class Done(Struct, frozen=True):
    id: str
    message: str
    digest: str  # the chain's last hash


class GatewayAccess(Done, frozen=True):
    base_url: str
    api_key: str
    serving: bool  # otherwise the URL is where `earmark serve` will answer


class RunResult(Struct, frozen=True):
    status: Status
    stop: StopCause
    note: str
    missing: list[Missing]
    provider_messages: dict[str, str]
    overruns: list[int]
    next_steps: list[str]

    @property
    def complete(self) -> bool:
        return not self.missing


class Progress(Struct, frozen=True):
    """A run has a result once it is over. Until then `waiting` says what, if anything, it is waiting for."""

    result: RunResult | None = None
    waiting: str = ""


class Amendment(Struct, frozen=True):
    id: str
    recorded: bool
    digest: str
    kinds: list[AmendmentKind]
    changes: list[Change]
    judge_visible: bool
    seen: Seen
    adaptive_seats: list[str]
    new_cells: int
    new_cells_worst_case: str
    superseded_cells: int
    reread: list[Reread]
    committed_before: str
    committed: str
    text_changes: dict[str, list[str]]  # lines of wording taken out (-) and put in (+), by place


class Difference(Struct, frozen=True):
    attempt: int
    request_id: str
    before: str
    basis: str
    bill: str


class LikelyRow(Struct, frozen=True):
    request_id: str
    cost: str | None
    at: str


class Unknown(Struct, frozen=True):
    attempt: int
    cell: str
    committed: str
    basis: str
    reason: str
    likely: list[LikelyRow] = field(default_factory=list)


class Settlement(Done, frozen=True):
    """What a decision on costs did, or in a dry run would do."""

    attempts: list[int]
    committed_before: str
    committed: str
    dry_run: bool


class Reconciliation(Struct, frozen=True):
    id: str
    matched: int  # attempts that have a row with a cost
    recorded: int  # of those, the ones that were news
    differing: list[Difference]  # the bill was not what had been committed
    conflicts: list[Difference]  # the row is below an earlier bill, which stands
    unknown: list[Unknown]
    unmatched: int  # rows of other work, which are not stored
    overruns: list[int]
    committed_before: str
    committed: str
    file: int | None = None  # the number that `retract` takes, if a file's rows were recorded
    dry_run: bool = False
