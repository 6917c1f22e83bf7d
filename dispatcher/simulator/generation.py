"""What a model writes for a question, and how many tokens that takes."""

from dataclasses import dataclass

from earmark.dispatcher.simulator.faults import Fault
from earmark.dispatcher.simulator.models import Model
from earmark.dispatcher.simulator.question import Question

BYTES_A_TOKEN = 4
OVERRUN_FACTOR = 20
# An overrun must pass the bound of a caller who allows a token a byte and this many more for framing.
GENEROUS_FRAMING = 1024


@dataclass(slots=True)
class Generation:
    text: str
    reasoning: str | None
    truncated: bool
    choices: int
    prompt_tokens: int
    output_tokens: int  # all that are billed, over every choice
    reasoning_tokens: int  # of those, the ones reported as reasoning
    hidden_tokens: int  # and the ones that some dialects leave out of the completion count


def generate(question: Question, model: Model, answer: str, limit: int, fault: Fault | None) -> Generation:
    written = answer.encode(errors="replace")
    prompt_bytes = len(question.text.encode())
    prompt_tokens = count_tokens(question)
    reasoning, hidden, room = model.reasoning_tokens, model.hidden_reasoning, limit
    if model.limit_bounds_reasoning:
        reasoning = min(reasoning, limit)
        hidden = min(hidden, limit - reasoning)
        room = limit - reasoning - hidden

    visible = _tokens(len(written))
    truncated = visible > room or fault is Fault.TRUNCATED
    if truncated:
        visible = room
        written = written[: min(room * BYTES_A_TOKEN, len(written) - 1)]
    if fault is Fault.OVERRUN:
        prompt_tokens = OVERRUN_FACTOR * (prompt_bytes + GENEROUS_FRAMING)
        visible = OVERRUN_FACTOR * limit

    choices = question.body.get("n") or 1
    return Generation(
        text=written.decode(errors="ignore"),
        reasoning="Weighing the question." if reasoning else None,
        truncated=truncated,
        choices=choices,
        prompt_tokens=prompt_tokens,
        output_tokens=choices * (visible + reasoning + hidden),
        reasoning_tokens=choices * reasoning,
        hidden_tokens=choices * hidden,
    )


def count_tokens(question: Question) -> int:
    return _tokens(len(question.text.encode()))


def _tokens(size: int) -> int:
    return max(1, -(-size // BYTES_A_TOKEN))
