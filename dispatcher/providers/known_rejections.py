"""Settings that a provider is known to reject, where no public catalogue says so.

Each rule holds only at the provider's own host, since a proxy may drop or translate the setting.
"""

import re
from collections.abc import Iterator

from earmark.dispatcher.providers.address import is_within
from earmark.ledger.design import Seat
from earmark.ledger.errors import Refused

# Both "claude-3-7-sonnet" and "claude-sonnet-4.5". A date is no minor version.
_CLAUDE = re.compile(r"(?:anthropic/)?claude-(?:[a-z]+-)?(\d)(?:[-.](\d))?(?!\d)")
_HOSTS_WITHOUT_SEED = ("generativelanguage.googleapis.com", "api.mistral.ai")


def refuse_known_rejections(name: str, seat: Seat, host: str) -> None:
    for setting, remedy in _rejected(seat, host):
        raise Refused(f"seats.{name}.{setting}: {seat.model} at {host} rejects this setting. {remedy}.")


def _rejected(seat: Seat, host: str) -> Iterator[tuple[str, str]]:
    if seat.seed is not None and is_within(host, *_HOSTS_WITHOUT_SEED):
        yield "seed", "Take it out"
    direct = is_within(host, "api.anthropic.com")
    if not (direct or is_within(host, "openrouter.ai")) or not (claude := _CLAUDE.match(seat.model)):
        return
    version = int(claude[1]), int(claude[2] or 0)
    if version >= (4, 7) and seat.temperature not in (None, 1):
        yield "temperature", "Take it out"
    if version >= (4, 7) and seat.top_p is not None and seat.top_p < 0.99:
        yield "top_p", "Take it out"
    if direct and version in ((4, 5), (4, 6)) and None not in (seat.temperature, seat.top_p):
        yield "top_p", "Give `temperature` or `top_p`, not both"
    if direct and seat.reasoning:  # OpenRouter translates between an effort and a budget
        if version >= (4, 7) and seat.reasoning.max_tokens:
            yield "reasoning", "Give an `effort` in place of `max_tokens`"
        if version <= (4, 5) and seat.reasoning.effort not in (None, "none"):
            yield "reasoning", "Give a budget in `reasoning.max_tokens` in place of an `effort`"
