"""Token probabilities: who gives them, how they are asked for, and what is kept of them."""

from contextlib import suppress
from decimal import Decimal
from math import isfinite

import msgspec

from earmark.dispatcher.providers.address import is_within
from earmark.dispatcher.providers.loose_json import Json, as_objects, as_text
from earmark.ledger.design import Seat
from earmark.ledger.format.probabilities import MOST_ALTERNATIVES, MOST_TOKENS, NUMBER_TOKEN, Token

REQUEST_FIELDS = {"logprobs": True, "top_logprobs": MOST_ALTERNATIVES}

_NOT_RANKED = -9999  # stands for "outside the likeliest twenty"
_HOSTS_WITHOUT = ("anthropic.com", "groq.com", "googleapis.com", "together.xyz", "together.ai")


def why_no_logprobs(kind: str, host: str, seat: Seat) -> str | None:
    if kind not in ("openai", "openrouter"):
        return f"a provider of kind {kind} is not known to give them"
    if is_within(host, *_HOSTS_WITHOUT):
        return f"{host} does not give them in OpenAI's form"
    if kind == "openrouter" and seat.model.startswith("anthropic/"):
        return "Anthropic's models give none"
    by_openai = is_within(host, "api.openai.com", "openai.azure.com")
    if by_openai and seat.reasoning and seat.reasoning.effort != "none":
        return 'OpenAI gives them only with `reasoning = { effort = "none" }`'
    return None


def number_tokens(entries: list[Json], answer: bytes) -> bytes | None:
    """As they are stored. None unless the tokens spell the answer, perhaps after reasoning or before an end mark."""
    pieces = list(map(_bytes_of, entries))
    if (start := b"".join(pieces).rfind(answer)) < 0:
        return None
    tokens, at, after_number = [], -start, False
    for entry, piece in zip(entries, pieces, strict=True):
        is_number = at + len(piece) > 0 and NUMBER_TOKEN.fullmatch(text := piece.decode("latin-1")) is not None
        if (is_number and at < len(answer)) or (after_number and at <= len(answer)):
            tokens.append(Token(at, text if is_number else "", _of_numbers(entry)))
        at, after_number = at + len(piece), is_number
    if len(tokens) > MOST_TOKENS:
        del tokens[MOST_TOKENS // 2 : -MOST_TOKENS // 2]
    return msgspec.json.encode(tokens)


def _bytes_of(entry: Json) -> bytes:
    """A token may be part of a character, which its text cannot show."""
    if type(given := entry.get("bytes")) is list:
        with suppress(TypeError, ValueError):
            return bytes(given)
    return as_text(entry.get("token")).encode(errors="replace")


def _of_numbers(entry: Json) -> dict[str, float]:
    found = {}
    for one in (entry, *as_objects(entry.get("top_logprobs"))[:MOST_ALTERNATIVES]):
        text, given = _bytes_of(one).decode("latin-1"), one.get("logprob")
        if NUMBER_TOKEN.fullmatch(text) and isinstance(given, int | float | Decimal):
            logprob = float(Decimal(given))
            if isfinite(logprob) and logprob > _NOT_RANKED:
                found[text] = min(logprob, 0.0)
    return found
