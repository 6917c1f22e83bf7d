"""Simulated writers of a chosen length, and a simulated judge who likes nothing but length."""

from math import exp, log

from earmark.dispatcher.rehearsal.task import Judge, Task

_LENGTH_BIAS = 3.0  # log odds for each factor of e in length, so a text twice as long wins 8 times in 9


def writes_about(words: int) -> Judge:
    """A writer whose texts vary around this many words. One that passes the seat's `max_tokens` is cut off."""
    return lambda task: task.text(words)


def likes_length(task: Task) -> str:
    """A judge of choices who mostly picks the longer text, whoever wrote it and whatever it says."""
    first, second = (log(max(1, task.lengths.get(arm, 1))) for arm in task.shown)
    chosen = task.shown[task.random().random() * (1 + exp(_LENGTH_BIAS * (second - first))) >= 1]
    return task.reply(lambda _: chosen)
