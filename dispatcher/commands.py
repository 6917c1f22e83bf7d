"""Everything that can be asked of the writer. The CLI, the Python API and the daemon all send these values."""

from typing import Annotated, ClassVar, Generic, Literal, TypeVar

from msgspec import Meta, Struct, ValidationError, json, structs

from analysis.score_table import ScoreRow
from dispatcher import results
from dispatcher.providers import BillRow
from ledger.design.base import Name
from ledger.errors import Refused
from ledger.events import FailureCause
from ledger.submission import Submission

Reason = Annotated[str, Meta(max_length=10_000)]
Answer = TypeVar("Answer")


class Command(Struct, Generic[Answer], frozen=True, forbid_unknown_fields=True):
    answer: ClassVar[type] = results.Done

    @property
    def experiment(self) -> str | None:
        submission = getattr(self, "submission", None)
        return getattr(self, "id", None) if submission is None else submission.design.id

    @property
    def starts_a_run(self) -> bool:
        return getattr(self, "start", isinstance(self, Start))

    def check(self) -> None:
        """A value made in Python has not been through a decoder, and what it records must be readable again."""
        for field in structs.fields(self):
            value = getattr(self, field.name)
            if isinstance(value, Submission):
                value.check()
            elif not isinstance(value, list | tuple):
                try:
                    json.decode(json.encode(value), type=field.type)
                except (ValidationError, UnicodeError, TypeError) as error:
                    raise Refused(f"{field.name}: {error}") from None


class CheckResult(Struct, frozen=True, forbid_unknown_fields=True):
    """Of a material check. Only the user's own process runs one; the writer just records how it went."""

    name: str
    exit_code: int
    output: str = ""


class Freeze(Command[results.Done], frozen=True):
    """Register a design, or confirm that it is the one in force. With `start`, run it too."""

    submission: Submission
    checks: tuple[CheckResult, ...] = ()
    start: bool = False


class OpenGateway(Command[results.Done], frozen=True):
    """Freeze a design without stages, and let the key with this SHA-256 spend its budget."""

    submission: Submission
    key_hash: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$(?!\n)")]
    checks: tuple[CheckResult, ...] = ()
    revoke: bool = False  # the keys issued earlier


class Amend(Command[results.Amendment], frozen=True):
    """Record how a design differs from the one in force."""

    answer = results.Amendment
    submission: Submission
    reason: Reason
    checks: tuple[CheckResult, ...] = ()
    reprice: bool = False
    dry_run: bool = False


class Start(Command[results.Done], frozen=True):
    """Run or resume a frozen experiment."""

    id: str


class Follow(Command[results.Progress], frozen=True):
    """Wait a while for a run to end."""

    answer = results.Progress
    id: str
    seconds: Annotated[float, Meta(ge=0, le=60)] = 1.0


class Interrupt(Command[results.Done], frozen=True):
    """Send no more calls, and let those in flight land."""

    id: str


class Retry(Command[results.Done], frozen=True):
    """Allow one more identical attempt at cells whose call failed."""

    id: str
    reason: Reason = ""
    in_doubt: bool = False
    seat: str | None = None
    cells: tuple[str, ...] = ()
    start: bool = True


class Pause(Command[results.Done], frozen=True):
    """Stop calling one seat, or all of them."""

    id: str
    reason: Reason = ""
    seat: str | None = None


class Resume(Command[results.Done], frozen=True):
    """Lift the pause of one seat. With none named, that of the experiment, or else of the seats paused since."""

    id: str
    reason: Reason = ""
    seat: str | None = None
    start: bool = False  # a run, which is for `seat` alone if one is named
    or_seats: bool = True  # false lifts no pause of a seat that is not named


class Close(Command[results.Done], frozen=True):
    """End an experiment for good. Late bills can still be recorded."""

    id: str
    reason: Reason = ""


class Reveal(Command[results.Done], frozen=True):
    """Record that the scores of an unfinished run were looked at, after which the daemon shows them."""

    id: str
    reason: Reason = ""


class Dispose(Command[results.Done], frozen=True):
    """Answer a finding of the critic."""

    id: str
    finding: str
    decision: Literal["accept", "reject"]
    reason: Reason


class Reconcile(Command[results.Reconciliation], frozen=True):
    """Match attempts to the provider's bill: to the rows given, or else by asking the provider."""

    answer = results.Reconciliation
    id: str
    rows: list[BillRow] | None = None
    only_unbilled: bool = False
    dry_run: bool = False
    trust: Reason = ""  # why the rows are right although they contradict the replies


class Retract(Command[results.Settlement], frozen=True):
    """Take back an imported bill file, by its number. None is needed where only one stands."""

    answer = results.Settlement
    id: str
    reason: Reason
    file: int | None = None
    dry_run: bool = False


class Resolve(Command[results.Settlement], frozen=True):
    """Record a cost, with a reason, for each attempt that is numbered or for each held attempt of a class."""

    answer = results.Settlement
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


class Import(Command[results.Done], frozen=True):
    """Add ratings that were made elsewhere."""

    id: str
    source: Reason
    rows: list[ScoreRow]


class Timestamp(Command[results.Done], frozen=True):
    """Keep an RFC 3161 token for a digest of the chain."""

    id: str
    digest: str
    token: Annotated[str, Meta(max_length=100_000)]


class SetBudget(Command[results.Done], frozen=True):
    """Set the day cap or a named budget. No amount removes it."""

    name: Name
    amount: str | None
    reason: Reason = ""
