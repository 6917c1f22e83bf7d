"""One attempt's request, reply and money trail. What would give a hidden score away is left out here."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from earmark.analysis.instruments.parsing import Score
from earmark.analysis.state.missing import describe_failure, why_missing
from earmark.analysis.state.pilot_findings import shortened
from earmark.analysis.state.replay import Replay
from earmark.dispatcher.daemon.auth import scores_are_hidden
from earmark.dispatcher.daemon.page.queries import cell_at, place_in_seat
from earmark.dispatcher.providers.loose_json import Json, as_object, as_objects, as_text, parse
from earmark.dispatcher.registration.blinding import Message, decode_messages
from earmark.ledger.design import CRITIC_STAGE
from earmark.ledger.errors import Refused
from earmark.ledger.format import events
from earmark.ledger.format.cells import encode_exactly
from earmark.ledger.format.upgrade import read_event
from earmark.ledger.money import to_dollars, usd
from earmark.ledger.rules.attempt import Attempt, Phase
from earmark.ledger.rules.experiment import Experiment
from earmark.ledger.rules.tables import CellRow
from earmark.ledger.store.reader import Log

LONGEST_TEXT = 100_000

_OUTCOMES = {Phase.RESPONDED: "responded", Phase.IN_DOUBT: "in doubt"}
_RESERVATIONS = {
    "call": "Worst case reserved",
    "overrun": "Reserved for an overrun",
    "late_bill": "Reserved for a late bill",
    "accounting": "Reserved under stricter accounting",
}

_CALLS = ("function", "function_call", "tool_use", "custom_tool_call")
_RESULTS = ("function_call_output", "tool_result", "custom_tool_call_output")


class AttemptRow(Struct, frozen=True):
    number: int
    seat: str
    model: str
    item: str | None
    outcome: str
    committed: str
    basis: events.Basis


class Movement(Struct, frozen=True):
    at: str
    what: str
    change: str | None = None
    committed: str | None = None
    basis: events.Basis | None = None


class AttemptView(Struct):
    row: AttemptRow
    trail: list[Movement]
    hidden: bool
    facts: dict[str, str] = {}
    messages: list[Message] = []
    parameters: str = ""
    texts: dict[str, str] = {}  # the reply, by what each part is
    scores: list[dict[str, object]] = []


class CellView(Struct, frozen=True):
    id: str
    seat: str
    place: int | None  # among its seat's cells in force
    state: str
    why: str | None
    attempts: list[int]


def attempt_row(experiment: Experiment, attempt: Attempt) -> AttemptRow:
    waiting = f"in batch {attempt.batch}" if attempt.batch else "in flight"
    outcome = describe_failure(attempt.failure) if attempt.failure else _OUTCOMES.get(attempt.phase, waiting)
    cell, model = attempt.cell, experiment.registration_of(attempt).design.seats[attempt.cell.seat].model
    item = cell.item if attempt.cell_number else None
    return AttemptRow(attempt.number, cell.seat, model, item, outcome, to_dollars(attempt.committed), attempt.basis)


def shown_state(replay: Replay, row: CellRow) -> str:
    return replay.state_of(row) if row.in_force else "superseded"


def view_cell(replay: Replay, cell_id: str, seat: str, place: int) -> CellView:
    """The cell with that id, or else the one at that place among the seat's."""
    experiment = replay.experiment
    if (row := experiment.cells.row(cell_id) if cell_id else cell_at(replay, seat, place)) is None:
        raise Refused(f"{experiment.id} has no cell {cell_id!r}")
    numbers, attempt = [], experiment.latest.find(row.id)
    while attempt is not None:
        numbers.append(attempt.number)
        attempt = experiment.attempts.get(attempt.previous)
    why = why_missing(replay, row.id, row.cell, replay.state_of(row), blind=scores_are_hidden(replay))
    in_seat = None if not row.in_force else place_in_seat(replay, row) if cell_id else place
    return CellView(row.id, row.cell.seat, in_seat, shown_state(replay, row), why, numbers[::-1])


def view_attempt(log: Log, replay: Replay, number: int) -> AttemptView:
    name = replay.experiment.id
    if (attempt := replay.experiment.attempts.get(number)) is None:
        raise Refused(f"{name} has no attempt {number}")
    steps = _steps(log, name, attempt)
    hidden = attempt.cell.stage != CRITIC_STAGE and scores_are_hidden(replay)  # the critic sees no score
    view = AttemptView(attempt_row(replay.experiment, attempt), _trail(steps), hidden)
    if attempt.batch:
        view.facts["Batch"] = f"a line of batch {attempt.batch}, at batch prices"
    for seq, _, event in steps:
        if isinstance(event, events.Reserved) and event.gateway is not None:
            request = log.chain(name).content(event.gateway.request, seq)
            view.messages = [Message(turn.role, _cut(turn.content)) for turn in conversation(request.data)]
            view.parameters = _cut(msgspec.json.format(request.text))
        elif isinstance(event, events.Reserved) and event.cell is not None:
            _add_cell(view, log, replay, attempt)
        elif isinstance(event, events.Responded | events.Failed):
            view.facts |= {label: str(fact) for label, fact in _facts(event).items() if fact is not None}
            for label, ref in _texts(event, view.hidden).items():
                if ref is not None:
                    view.texts[label] = _cut(log.chain(name).content(ref, seq).text)
    return view


def _steps(log: Log, name: str, attempt: Attempt) -> list[tuple[int, str, events.Event]]:
    rows = log.query(
        "SELECT seq, at, kind, CAST(body AS BLOB) FROM events "
        "WHERE experiment = ? AND seq BETWEEN ? AND ? AND json_extract(body, '$.attempt') = ? ORDER BY seq",
        *(name, attempt.first_seq, attempt.last_seq, attempt.number),
    )
    return [(seq, at, read_event(kind, body)) for seq, at, kind, body in rows]


def _add_cell(view: AttemptView, log: Log, replay: Replay, attempt: Attempt) -> None:
    experiment, cell = replay.experiment, attempt.cell
    view.facts |= {"Cell": cell.id, "Token limit": f"{attempt.max_tokens:,}"}
    sent = decode_messages(
        log.chain(experiment.id).content(cell.prompt, attempt.first_seq if cell.sources else None).data
    )
    view.messages = [Message(message.role, _cut(message.content)) for message in sent]
    requests = experiment.registration_of(attempt).requests[cell.seat]
    view.parameters = msgspec.json.format(requests.get(cell.instrument, requests[""]))  # its own only with a schema
    row = experiment.cells.all[cell.id]
    if not view.hidden and (row.counted or row.latest) == attempt.number and (reading := replay.reading(cell.id)):
        view.scores = list(map(_score, reading.scores))


def _score(score: Score) -> dict[str, object]:
    return {"measure": score.measure if score.unit is None else f"{score.unit} {score.measure}", "value": score.value}


def _facts(event: events.Responded | events.Failed) -> dict[str, object]:
    if isinstance(event, events.Failed):
        return {"Request id": event.request_id}
    usage = event.usage and f"{event.usage.prompt:,} in, {event.usage.completion:,} out"
    named = {"Answered as": event.model, "Provider": event.provider, "Finish": event.finish}
    return {**named, "Tokens": usage, "Request id": event.request_id}


def _texts(event: events.Responded | events.Failed, hidden: bool) -> dict[str, events.Ref | None]:
    if isinstance(event, events.Responded):
        return {} if hidden else {"Reasoning": event.reasoning, "Answer": event.answer}
    # A failure that came after inference may quote part of the answer.
    return {"The provider said": event.detail} if event.free or not hidden else {}


def _trail(steps: list[tuple[int, str, events.Event]]) -> list[Movement]:
    trail, committed = [], 0
    for _, at, event in steps:
        if isinstance(event, events.Reserved | events.Released):
            change = event.amount if isinstance(event, events.Reserved) else -event.amount
            committed += change
            trail.append(Movement(at, _describe(event), to_dollars(change), to_dollars(committed), event.basis))
        else:
            trail.append(Movement(at, _describe(event)))
    return trail


def _describe(event: events.Event) -> str:
    match event:
        case events.Reserved():
            return _RESERVATIONS[event.reason]
        case events.Responded(cost=int(cost)) | events.Responded(stated_cost=int(cost)):
            return f"Responded, reporting {usd(cost)}"
        case events.Failed():
            return f"Failed{', free' if event.free else ''}: {describe_failure(event)}"
        case events.Identified():
            return f"The reply began, with request id {event.request_id}"
        case events.Doubted():
            return "In doubt: the process ended with no outcome recorded"
        case events.Reconciled(file=file) if file:
            return f"Matched to bill file {file} at {usd(event.cost)}"
        case events.Reconciled():
            return f"Matched to the provider's bill at {usd(event.cost)}"
        case events.Resolved():
            return f"Resolved at {usd(event.cost)}: {event.reason}"
    return events.KIND_NAMES[type(event)].capitalize()


def _cut(text: str) -> str:
    return shortened(text, LONGEST_TEXT)


def conversation(request: bytes) -> list[Message]:
    """A request through the gateway, in any of its dialects, as turns."""
    body = parse(request)
    turns = [*_turns("system", body.get("system")), *_turns("system", body.get("instructions"))]
    turns += [*_turns("user", body.get("messages")), *_turns("user", body.get("input"))]
    if names := [_function(tool).get("name") for tool in as_objects(body.get("tools"))]:
        turns.insert(0, Message("tools offered", ", ".join(map(_text, names))))
    return turns


def _turns(role: str, content: object) -> Iterator[Message]:
    if isinstance(content, dict):
        yield from _part(role, content)
    elif isinstance(content, list) and not all(isinstance(token, int) for token in content):
        for part in content:
            yield from _turns(role, part)
    elif content:
        yield Message(role, _text(content))


def _part(role: str, part: Json) -> Iterator[Message]:
    kind = as_text(part.get("type"))
    if kind in _CALLS:
        call = _function(part)
        yield Message("tool call", f"{_text(call.get('name'))}({_text(call.get('arguments', call.get('input', '')))})")
    elif kind in _RESULTS or part.get("role") == "tool":
        yield from _turns("tool result", part.get("output", part.get("content")))
    elif "role" in part:
        yield from _turns(_text(part["role"]), part.get("content"))
        yield from _turns(role, part.get("tool_calls"))
    else:
        yield Message(role, as_text(part.get("text")) or f"[{kind or 'no text'}]")


def _function(tool: Json) -> Json:
    return as_object(tool.get("function")) or tool


def _text(value: object) -> str:
    return value if isinstance(value, str) else encode_exactly(value).decode()
