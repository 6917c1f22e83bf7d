"""Checking the prompts that were rendered during a run against what was frozen, without running a template."""

import msgspec
from msgspec import Struct

from earmark.analysis.instruments.table import schema_bytes
from earmark.analysis.state.replay import Replay
from earmark.ledger.errors import BrokenLog
from earmark.ledger.format.content import Content
from earmark.ledger.format.outline import FINGERPRINT, filled
from earmark.ledger.rules.attempt import Attempt


class _Message(Struct):
    role: str
    content: str


def check_rendered_prompts(replay: Replay) -> None:
    """Raises BrokenLog. A prompt that a bundle leaves out has only its stated size checked, by the rules."""
    experiment = replay.experiment
    designs = (registration.design for registration in experiment.registrations)
    if not any(design.generates(stage) for design in designs for stage in design.stages):
        return
    for attempt in experiment.attempts.records():
        if attempt.cell.sources and (problem := _problem(replay, attempt)):
            raise BrokenLog(f"event {attempt.first_seq} (reserved) of {experiment.id} breaks a rule: {problem}")


def _problem(replay: Replay, attempt: Attempt) -> str | None:
    experiment, cell = replay.experiment, attempt.cell
    if (logged := experiment.chain.content(cell.prompt, attempt.first_seq)) is None:
        return None
    if not (sent := _messages(logged)):
        return "its prompt is not a list of messages"
    instrument = experiment.registration_of(attempt).design.instruments[cell.instrument]
    size = sum(len(one.content.encode()) for one in sent) + schema_bytes(instrument)
    if size > cell.prompt_bytes:
        return f"its prompt has {size:,} bytes, and it reserved for {cell.prompt_bytes:,}"
    frozen = experiment.chain.content(experiment.cells.all[cell.id].cell.prompt)
    texts = [text for one in cell.sources if (text := replay.answers.text_of(experiment.latest[one])) is not None]
    if frozen is None or len(texts) < len(cell.sources):
        return None
    outline = _messages(frozen)
    if outline and outline[-1].role == FINGERPRINT:
        return None
    if sent != [_Message(one.role, filled(one.content, texts)) for one in outline]:
        return "its prompt is not the frozen outline with the writers' texts in their places"
    return None


def _messages(content: Content) -> list[_Message]:
    try:
        return msgspec.json.decode(content.data, type=list[_Message])
    except ValueError:
        return []
