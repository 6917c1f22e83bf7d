"""What is kept of a reply's token probabilities: only those of numbers, so they hold none of its words."""

import re
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

NUMBER_TOKEN = re.compile(r"(\W{0,8})([0-9]{1,3})(\W{0,8})", re.ASCII)
"""Digits, with the signs or spaces that a tokenizer may join to them."""

MOST_ALTERNATIVES = 20
MOST_TOKENS = 400  # half from each end of the reply, which is where a verdict stands


class Token(Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    """A number's token, or the token after one, which shows how likely the number was to go on."""

    at: int  # in the answer's bytes
    text: str  # empty if it is no number
    logprobs: Annotated[dict[str, Annotated[float, Meta(le=0)]], Meta(max_length=MOST_ALTERNATIVES + 1)]


decode_tokens = msgspec.json.Decoder(Annotated[list[Token], Meta(max_length=MOST_TOKENS)]).decode
