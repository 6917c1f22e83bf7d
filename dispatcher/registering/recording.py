"""Recording a freeze or an amendment, once its prices are known."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from analysis.reading import identity_problem
from analysis.replay import Replay
from dispatcher import commands
from dispatcher.decisions import require_reason, unclosed
from dispatcher.desk import Desk
from dispatcher.invalid_replies import InvalidReplies
from dispatcher.panel import unlocked_adapters
from dispatcher.registering.amendment import amendment, committed_under, standing_drops
from dispatcher.registering.changes import text_differences
from dispatcher.registering.draft import worst_cases
from dispatcher.registering.prepare import prepare, require_stages, require_unchanged
from dispatcher.results import Amendment, Done
from ledger import events
from ledger.content import Content
from ledger.errors import Refused
from ledger.money import to_dollars
from ledger.submission import Submission, read_source

_OUTPUT_SHOWN = 2000


def freeze(desk: Desk, command: commands.Freeze, snapshots: Mapping[str, events.PriceSnapshot]) -> Done:
    books, submission, design = desk.books, command.submission, command.submission.design
    if command.start:
        require_stages(design)
        unlocked_adapters(design, desk.environ_of(design.id))
    if books.has(design.id):
        replay = books.replay(design.id)
        if any(result.exit_code for result in command.checks):  # on the record, whatever has become of its files
            submission = replace(submission, check_files={})
        require_unchanged(submission, replay.experiment)
        if command.checks and not replay.experiment.closed:
            _record_checks(desk, replay, command.checks)
            desk.refresh(design.id)
            books.commit()  # a check that fails is itself on the record, and stops whatever is sending
        _require_passed(submission, command.checks)
        message = f"{design.id} is already frozen, and this is the design in force"
    else:
        _require_passed(submission, command.checks)
        books.shared.require(design.budget.join)
        draft = prepare(submission, snapshots, books.log)
        frozen = events.Frozen(events.FORMAT, draft.registration, desk.simulated)
        packs, count = draft.packs, len(draft.cells)
        del draft  # the replay reads its own copy of the cells
        books.log.store(packs)
        replay = books.freeze(frozen)
        _record_prices(desk, replay, snapshots)
        _record_checks(desk, replay, command.checks)
        message = f"{design.id} is frozen, with {count:,} cells, in {books.log.path}"
    if command.start:
        desk.start(desk.new_run(replay))
    return Done(design.id, message, replay.experiment.history[0].hash.hex())


def amend(desk: Desk, command: commands.Amend, snapshots: Mapping[str, events.PriceSnapshot]) -> Amendment:
    books, submission = desk.books, command.submission
    replay = unclosed(desk, submission.design.id)
    experiment = replay.experiment
    require_reason(command.reason)
    _require_passed(submission, command.checks)
    books.shared.require(submission.design.budget.join)
    draft = prepare(submission, {**replay.snapshots, **snapshots}, books.log, experiment)
    before, design = read_source(experiment), draft.registration.design
    amended = amendment(replay, draft, before, submission.source(), command.reason)
    unbought = [cell for cell in draft.cells if cell.id not in experiment.cells and cell.id not in experiment.latest]
    committed_before, committed = experiment.spend.committed, committed_under(design, experiment)
    if not command.dry_run:
        books.log.store(draft.packs)
        for event in (amended, *standing_drops(experiment, design)):
            books.record(replay, event)
        _record_prices(desk, replay, snapshots)
        _record_checks(desk, replay, command.checks)
        books.judge_gates(replay, list(experiment.design.seats))
        _lift_identity_pauses(desk, replay)
        _lift_invalid_reply_pauses(desk, replay)
        desk.refresh(experiment.id)
    return Amendment(
        id=experiment.id,
        recorded=not command.dry_run,
        digest=experiment.head.hex(),
        kinds=sorted({change.kind for change in amended.changes}),
        changes=list(amended.changes),
        judge_visible=amended.judge_visible,
        seen=amended.seen,
        adaptive_seats=list(amended.adaptive_seats),
        new_cells=amended.new_cells,
        new_cells_worst_case=to_dollars(worst_cases(design, unbought).total()),
        superseded_cells=amended.superseded_cells,
        reread=list(amended.reread),
        committed_before=to_dollars(committed_before),
        committed=to_dollars(committed),
        text_changes=text_differences(before.design, submission.design),
    )


def _lift_identity_pauses(desk: Desk, replay: Replay) -> None:
    """A seat paused for answering under another name goes on once an amendment accepts that name."""
    experiment = replay.experiment
    last_replies = {attempt.cell.seat: attempt for attempt in experiment.attempts.records() if attempt.answer}
    for seat, pause in list(experiment.paused.items()):
        if (
            seat
            and pause.cause == "wrong_model"
            and not identity_problem(experiment.design.seats[seat], last_replies[seat])
        ):
            desk.books.record(replay, events.Resumed("the amendment accepts the name that it answers under", seat))


def _lift_invalid_reply_pauses(desk: Desk, replay: Replay) -> None:
    """A seat goes on once an amendment reads its replies, or changes what it is asked."""
    for seat, pause in list(replay.experiment.paused.items()):
        if seat and pause.cause == "invalid_replies" and not InvalidReplies.of(replay).reason_to_pause(seat):
            desk.books.record(replay, events.Resumed("the amendment changes its request or how it is read", seat))


def _require_passed(submission: Submission, results: Sequence[commands.CheckResult]) -> None:
    given = {result.name: result for result in results}
    for check in submission.design.checks:
        if (result := given.get(check.name)) is None:
            raise Refused(f"{submission.name}: the material check {check.name} must be run, which the earmark CLI does")
        if result.exit_code != 0:
            raise Refused(
                f"{submission.name}: the material check {check.name} failed with exit code {result.exit_code}\n"
                f"{result.output[-_OUTPUT_SHOWN:]}".rstrip()
            )


def _record_checks(desk: Desk, replay: Replay, results: Sequence[commands.CheckResult]) -> None:
    declared = {check.name for check in replay.experiment.design.checks}
    for result in (result for result in results if result.name in declared):
        output = Content.of(result.output)
        desk.books.record(replay, events.MaterialsChecked(result.name, result.exit_code, output.ref), [output])


def _record_prices(desk: Desk, replay: Replay, snapshots: Mapping[str, events.PriceSnapshot]) -> None:
    if snapshots:
        desk.books.record(replay, events.PricesNoted(dict(snapshots)))
