"""Answers that repeat withheld text. They must be published for the scores to replay, so the author is told."""

import re

import msgspec

from analysis.replay import Replay
from ledger.chain import Chain

QUOTED_WORDS = 12

_WORD = re.compile(r"\w+")


def attempts_that_quote(replay: Replay, whole: Chain) -> list[int]:
    """`replay` is of the bundle, and `whole` still has the prompts that the bundle leaves out."""
    experiment, quoting = replay.experiment, []
    bundle = experiment.chain
    templates = [content for one in experiment.registrations if (content := bundle.content(one.wording)) is not None]
    public = {
        run for content in templates for text in msgspec.json.decode(content.data).values() for run in _runs(text)
    }
    for attempt in experiment.attempts.records():
        if not attempt.answer or not attempt.cell.item:
            continue
        answer = replay.answers.of(attempt)
        said = _runs(answer.decode(errors="replace")) - public if answer else None
        if not said or bundle.content(attempt.cell.prompt):
            continue
        sent = whole.content(attempt.cell.prompt)
        if sent and any(said & _runs(message["content"]) for message in msgspec.json.decode(sent.data)):
            quoting.append(attempt.number)
    return quoting


def _runs(text: str) -> set[tuple[str, ...]]:
    words = _WORD.findall(text.replace("\\n", " ").casefold())  # an answer is often JSON, with its line ends escaped
    return {tuple(words[start : start + QUOTED_WORDS]) for start in range(len(words) - QUOTED_WORDS + 1)}
