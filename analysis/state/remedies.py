"""What would put a seat's invalid replies right, and the command that settles each class of held money."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from heapq import nlargest
from typing import Literal

from earmark.analysis.instruments.form_matches import suggested_form
from earmark.analysis.instruments.reader import UNREAD, identity_problem
from earmark.analysis.instruments.reasoning import split_reasoning
from earmark.analysis.instruments.table import kind_of
from earmark.analysis.instruments.weighted import NO_PROBABILITIES
from earmark.analysis.state.replay import Replay
from earmark.analysis.text import counted, on_one_line
from earmark.ledger.format.events import PARSER
from earmark.ledger.money import usd
from earmark.ledger.rules.attempt import Attempt, Phase
from earmark.ledger.rules.experiment import Experiment

_CLASSES_SHOWN = 4


def held_attempts(experiment: Experiment) -> Iterator[Attempt]:
    """Those that have ended with nothing known of their cost."""
    return experiment.attempts.by("held")


def resolve_steps(experiment: Experiment) -> list[str]:
    """The classes that hold most come first. A reply is in none: it was surely paid for."""
    amounts: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    for attempt in held_attempts(experiment):
        if attempt.phase is not Phase.RESPONDED:
            option = f"--cause {attempt.failure.cause}" if attempt.failure else "--in-doubt"
            amounts[option] += attempt.committed
            counts[option] += 1
    return [
        f"`earmark resolve {experiment.id} {option} --cost AMOUNT --reason TEXT` settles the {usd(amount)} held for "
        f"{counted(counts[option], 'call')}, once you know what each cost (0 if nothing); --dry-run shows it first"
        for option, amount in amounts.most_common(_CLASSES_SHOWN)
    ]


REPLIES_EXAMINED = 5
CHARACTERS_SHOWN = 300
_CHARACTERS_SEARCHED = 4000  # at each end, which is where a verdict stands

Fault = Literal["token_limit", "slow_pattern", "parser", "refusal", "prompt", "logprobs"]

IN_BRIEF: dict[Fault, str] = {
    "token_limit": "raise `max_tokens`",
    "slow_pattern": "simplify the `pattern`",
    "parser": "a parser amendment may read them for free",
    "refusal": "the judge refuses, so reword the prompt or seat another",
    "prompt": "change the prompt",
    "logprobs": "seat another judge, or take `weighted` out",
}

_AMEND = "`earmark amend DESIGN --reason TEXT`"


def diagnose(replay: Replay, attempts: Sequence[Attempt]) -> tuple[Fault, Attempt, str]:
    """The commonest fault of these invalid replies, with the first that has it and its text."""
    texts = [(replay.answers.of(attempt) or b"").decode(errors="replace").strip() for attempt in attempts]
    faults = [_fault(replay, attempt, text) for attempt, text in zip(attempts, texts, strict=True)]
    place = faults.index(Counter(faults).most_common(1)[0][0])
    return faults[place], attempts[place], texts[place]


def remedy(replay: Replay, seat: str, cells: Sequence[str], *, blind: bool = False) -> str | None:
    """Unless `blind`, it may quote a reply, so it is never logged. None if all came from the wrong model."""
    experiment = replay.experiment
    name, terms = experiment.id, experiment.design.seats[seat]
    attempts = (one for cell in cells if not identity_problem(terms, one := experiment.latest[cell]))
    if not (latest := nlargest(REPLIES_EXAMINED, attempts, key=lambda attempt: attempt.number)):
        return None
    fault, attempt, text = diagnose(replay, latest)
    shown = f"`earmark log {name} --cell {shlex.quote(attempt.cell.id)}` shows an invalid reply of seat {seat}"
    if not blind and seat in experiment.paused and experiment.paused[seat].cause == "invalid_replies":
        more = "..." if len(text) > CHARACTERS_SHOWN else ""
        shown += f': "{on_one_line(text[:CHARACTERS_SHOWN])}{more}"' if text else ": it is empty"
    return f"{shown}. {_advice(replay, attempt, fault, blind)}"


def _advice(replay: Replay, attempt: Attempt, fault: Fault, blind: bool) -> str:
    experiment, cell = replay.experiment, attempt.cell
    if fault == "slow_pattern":
        return f"Simplify the `pattern` of instrument {cell.instrument}: {_AMEND} then reads it again, for free"
    if fault == "parser":
        return f"{_parser_advice(replay, attempt, blind)}: {_AMEND} then reads every reply again, for free"
    if fault == "logprobs":
        return f"Seat another judge, or take `weighted` out: {_AMEND} then reads the plain scores, for free"
    if fault == "refusal":
        return f"The judge refused. Reword the prompt or seat another judge, then {_AMEND}"
    if fault == "prompt":
        return (
            "It holds no verdict to read. Change the prompt so that it asks for one, in the form and range that the "
            f"instrument expects, then {_AMEND}; the cells of a changed prompt are bought anew"
        )
    retry = f"`earmark retry {experiment.id}` sends what was cut off again"
    if experiment.may_retry(cell.id, in_doubt=False):
        return f"It was cut off at {attempt.max_tokens:,} tokens. The limit is higher now, so {retry}"
    reasoning = attempt.usage.reasoning if attempt.usage else 0
    spent = f", after {reasoning:,} tokens of reasoning" if reasoning else ""
    key = "length_retry_tokens" if attempt.escalated else "max_tokens"
    advice = f"It ended under a limit of {attempt.max_tokens:,} tokens{spent}. Raise the seat's `{key}`, then {_AMEND}"
    return f"{advice}; {retry}" if attempt.finish == "length" else advice


def _parser_advice(replay: Replay, attempt: Attempt, blind: bool) -> str:
    cell, reader = attempt.cell, replay.reader
    if reader.is_read_otherwise_now(cell, attempt, replay.reading(cell.id)):
        return f"The current parser reads it. Put `parser = {PARSER}` at the top of the design"
    text, kind = (replay.answers.of(attempt) or b"").decode(errors="replace"), reader.kind(cell)
    if not blind and (form := suggested_form(kind, text)):
        key = f"`form = {json.dumps(form, ensure_ascii=False)}`, or a `pattern`"
    else:
        key = "a `form` or a `pattern` that finds it" if kind.instrument.form_slots() else "a `pattern` that finds it"
    return f"It seems to hold a verdict in another form. Give instrument {cell.instrument} {key}"


def _fault(replay: Replay, attempt: Attempt, text: str) -> Fault:
    if (reading := replay.reading(attempt.cell.id)) and reading.reason == UNREAD:
        return "slow_pattern"
    if reading and reading.reason == NO_PROBABILITIES:
        return "logprobs"
    if attempt.finish in ("refusal", "refused"):
        return "refusal"
    usage = attempt.usage
    starved = not text and usage is not None and max(usage.reasoning, usage.completion) >= attempt.max_tokens
    if attempt.finish == "length" or starved:
        return "token_limit"
    if replay.reader.is_read_otherwise_now(attempt.cell, attempt, reading):
        return "parser"
    text = split_reasoning(text)[1]
    if len(text) > 2 * _CHARACTERS_SEARCHED:
        text = f"{text[:_CHARACTERS_SEARCHED]}\n{text[-_CHARACTERS_SEARCHED:]}"
    instrument = replay.experiment.design.instruments.get(attempt.cell.instrument)
    answered = attempt.finish != "content_filter" and instrument and kind_of(instrument).seems_answered(text)
    return "parser" if answered else "prompt"
