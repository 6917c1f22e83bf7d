"""Simulated token probabilities. A number was the likeliest choice, and its neighbours share most of the rest."""

import re
from math import log

from earmark.dispatcher.simulator.question import Question
from earmark.dispatcher.simulator.wire import Json

_TOKEN = re.compile(r"[0-9]{1,3}| ?[^\W0-9]{1,6}|.", re.DOTALL)
_NOT_RANKED = -9999.0


def logprobs_of(question: Question, text: str) -> Json:
    random, most = question.random_for("logprobs"), question.body.get("top_logprobs") or 0
    content = []
    for token in _TOKEN.findall(text):
        choices = {token: 0.0}
        if token.isascii() and token.isdigit():
            number, below, above = int(token), random.uniform(0.01, 0.15), random.uniform(0.01, 0.15)
            choices = {token: log(0.99 - below - above), str(number + 1): log(above), str(number - 1): log(below)}
            choices |= {str(number + 10): log(1e-7), "The": _NOT_RANKED}
        entries = [{"token": one, "logprob": value, "bytes": list(one.encode())} for one, value in choices.items()]
        content.append(entries[0] | {"top_logprobs": entries[:most]})
    return {"content": content}
