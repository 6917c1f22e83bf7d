"""What can be asked of the writer, and its answers. The CLI, the Python API and the daemon all send these values."""

from typing import Annotated, ClassVar, Generic, Literal, TypeVar

from msgspec import Meta, Struct, ValidationError, field, json, structs

from earmark.analysis.notebook import html_lines, html_table
from earmark.analysis.state.missing import Missing
from earmark.analysis.state.pilot_findings import PilotFindings
from earmark.analysis.state.scores import ScoreRow
from earmark.analysis.state.status import Status
from earmark.dispatcher.providers import BillRow
from earmark.ledger.design.base import Name
from earmark.ledger.design.load import Submission
from earmark.ledger.errors import Refused
from earmark.ledger.format.events import AmendmentKind, Change, FailureCause, Reread, Seen, StopCause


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
    pilot: PilotFindings | None = None

    @property
    def complete(self) -> bool:
        return not self.missing

    def _repr_html_(self) -> str:
        missing = [{"seat": one.seat, "cells": len(one.cells), "reason": one.reason} for one in self.missing]
        said = [f"{seat}: {message}" for seat, message in self.provider_messages.items()]
        said += [f"Billed above their worst case: attempts {', '.join(map(str, self.overruns))}"] * bool(self.overruns)
        return (
            self.status._repr_html_()
            + (self.pilot._repr_html_() if self.pilot else "")
            + html_table(missing, "Missing")
            + html_lines([self.note, *said, *self.next_steps])
        )


class Progress(Struct, frozen=True):
    """A run has a result once it is over. Until then `waiting` says what, if anything, it is waiting for."""

    result: RunResult | None = None
    waiting: str = ""
    only_batches: bool = False  # nothing more can happen until a batch ends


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
    recorded: int  # of those, the ones not recorded before
    differing: list[Difference]  # the bill was not what had been committed
    conflicts: list[Difference]  # the row is below an earlier bill, which stands
    unknown: list[Unknown]
    unmatched: int  # rows of other work, which are not stored
    overruns: list[int]
    committed_before: str
    committed: str
    file: int | None = None  # the number that `retract` takes, if a file's rows were recorded
    dry_run: bool = False


Reason = Annotated[str, Meta(max_length=10_000)]
Answer = TypeVar("Answer")


class Command(Struct, Generic[Answer], frozen=True, forbid_unknown_fields=True):
    answer: ClassVar[type] = Done

    def __post_init__(self) -> None:
        """A reason in which nothing can be seen is no reason."""
        for name in ("reason", "trust", "source"):
            text = getattr(self, name, None)
            if isinstance(text, str) and not any(one.isprintable() and not one.isspace() for one in text):
                structs.force_setattr(self, name, "")

    @property
    def experiment(self) -> str | None:
        submission = getattr(self, "submission", None)
        return getattr(self, "id", None) if submission is None else submission.design.id

    @property
    def starts_a_run(self) -> bool:
        return getattr(self, "start", isinstance(self, Start))

    def check(self) -> None:
        """A value made in Python has not been through a decoder, and what it records must be readable again."""
        for one in structs.fields(self):
            value = getattr(self, one.name)
            if isinstance(value, Submission):
                value.check()
            elif not isinstance(value, list | tuple):
                try:
                    json.decode(json.encode(value), type=one.type)
                except (ValidationError, UnicodeError, TypeError) as error:
                    raise Refused(f"{one.name}: {error}") from None


class CheckResult(Struct, frozen=True, forbid_unknown_fields=True):
    """Of a material check. Only the user's own process runs one; the writer just records how it went."""

    name: str
    exit_code: int
    output: str = ""


class Freeze(Command[Done], frozen=True):
    """Register a design, or confirm that it is the one in force. With `start`, run it too.

    With `pilot`, the design stays unfrozen. A pilot of that many items is registered, and the answer gives its id.
    """

    submission: Submission
    checks: tuple[CheckResult, ...] = ()
    start: bool = False
    pilot: Annotated[int, Meta(ge=1)] | None = None


class OpenGateway(Command[Done], frozen=True):
    """Freeze a design without stages, and let the key with this SHA-256 spend its budget."""

    submission: Submission
    key_hash: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$(?!\n)")]
    checks: tuple[CheckResult, ...] = ()
    revoke: bool = False  # the keys issued earlier


class Amend(Command[Amendment], frozen=True):
    """Record how a design differs from the one in force."""

    answer = Amendment
    submission: Submission
    reason: Reason
    checks: tuple[CheckResult, ...] = ()
    reprice: bool = False
    dry_run: bool = False


class Start(Command[Done], frozen=True):
    """Run or resume a frozen experiment."""

    id: str
    to_end: bool = False  # buy every cell, even of a stage that is settled
    reason: Reason = ""


class Follow(Command[Progress], frozen=True):
    """Wait a while for a run to end."""

    answer = Progress
    id: str
    seconds: Annotated[float, Meta(ge=0, le=60)] = 1.0
    batches: bool = False  # wait for its open batches instead; `waiting` is empty once there is none


class Interrupt(Command[Done], frozen=True):
    """Send no more calls, and let those in flight finish."""

    id: str
    for_batches: bool = False  # only to stop waiting for its batches, so a daemon carries the run on


class Collect(Command[Done], frozen=True):
    """Record the replies of the open batches as they end. It buys nothing."""

    id: str
    cancel: bool = False
    abandon: bool = False  # leave their lines in doubt
    reason: Reason = ""


class Retry(Command[Done], frozen=True):
    """Allow one more identical attempt at cells whose call failed."""

    id: str
    reason: Reason = ""
    in_doubt: bool = False
    seat: str | None = None
    cells: tuple[str, ...] = ()
    start: bool = True


class Pause(Command[Done], frozen=True):
    """Stop calling one seat, or all of them."""

    id: str
    reason: Reason = ""
    seat: str | None = None


class Resume(Command[Done], frozen=True):
    """Lift the pause of one seat. With none named, that of the experiment, or else of the seats paused since."""

    id: str
    reason: Reason = ""
    seat: str | None = None
    start: bool = False  # a run, which is for `seat` alone if one is named
    or_seats: bool = True  # false lifts no pause of a seat that is not named


class Close(Command[Done], frozen=True):
    """End an experiment for good. Late bills can still be recorded."""

    id: str
    reason: Reason = ""


class Reveal(Command[Done], frozen=True):
    """Record that the scores of an unfinished run were looked at, after which the daemon shows them."""

    id: str
    reason: Reason | None = None  # it may be left out, but not left blank


class Dispose(Command[Done], frozen=True):
    """Answer a finding of the critic."""

    id: str
    finding: str
    decision: Literal["accept", "reject"]
    reason: Reason


class Reconcile(Command[Reconciliation], frozen=True):
    """Match attempts to the provider's bill: to the rows given, or else by asking the provider."""

    answer = Reconciliation
    id: str
    rows: list[BillRow] | None = None
    only_unbilled: bool = False
    dry_run: bool = False
    trust: Reason = ""  # why the rows are right although they contradict the replies


class Retract(Command[Settlement], frozen=True):
    """Take back an imported bill file, by its number. If there is only one, it needs no number."""

    answer = Settlement
    id: str
    reason: Reason
    file: int | None = None
    dry_run: bool = False


class Resolve(Command[Settlement], frozen=True):
    """Record a cost, with a reason, for each attempt that is numbered or for each held attempt of a class."""

    answer = Settlement
    id: str
    attempt: int | tuple[int, ...] = ()
    cost: str = ""
    reason: Reason = ""
    evidence: str = ""
    request_id: Annotated[str, Meta(pattern=r"^[\w.:-]{1,128}$(?!\n)")] | None = None
    causes: tuple[FailureCause, ...] = ()
    statuses: tuple[int, ...] = ()
    in_doubt: bool = False
    seat: str | None = None
    all_held: bool = False
    dry_run: bool = False


class Import(Command[Done], frozen=True):
    """Add ratings that were made elsewhere."""

    id: str
    source: Reason
    rows: list[ScoreRow]


class Timestamp(Command[Done], frozen=True):
    """Keep an RFC 3161 token for a digest of the chain."""

    id: str
    digest: str
    token: Annotated[str, Meta(max_length=100_000)]


class SetBudget(Command[Done], frozen=True):
    """Set the day cap or a named budget. An `amount` of None removes it."""

    name: Name
    amount: str | None
    reason: Reason = ""
