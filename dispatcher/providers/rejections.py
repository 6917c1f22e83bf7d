"""Settings that a provider rejects: those known beforehand, and those that an error names."""

import re
from collections.abc import Iterator

from earmark.dispatcher.providers.address import is_within
from earmark.dispatcher.providers.outcome import ProviderReply
from earmark.ledger.design import Seat
from earmark.ledger.errors import Refused

ANY_SETTING = "parameters"
"""Stands for a setting that the provider did not name."""

# By the name on the wire, the design's name for it.
_SETTINGS = {
    **{name: name for name in ("temperature", "top_p", "top_k", "seed", "service_tier", "logprobs")},
    **dict.fromkeys(("stop", "stop_sequences"), "stop"),
    **dict.fromkeys(("thinking", "budget_tokens", "effort", "reasoning", "reasoning_effort"), "reasoning"),
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens"), "max_tokens"),
    **dict.fromkeys(("response_format", "json_schema", "format"), "structured"),
    "top_logprobs": "logprobs",
}
_NAMED = re.compile(rf"\b(?:(?<=output_config\.)format|(?!format)(?:{'|'.join(_SETTINGS)}))\b")
_INVALID = re.compile(
    r"unsupported|not support|deprecated|unknown (?:name|parameter|field)|unrecogni[sz]ed|extra_forbidden|"
    r"not (?:permitted|allowed)|invalid (?:value|type|schema|')|(?:must|should|may only) be|cannot both|"
    r"is too large|maximum allowed"
)
# These depend on the prompt, or come after the model has run.
_NOT_THE_SETTING = re.compile(r"context|input tokens|was reached|generat|filter|policy")

# Both "claude-3-7-sonnet" and "claude-sonnet-4.5". A date is no minor version.
_CLAUDE = re.compile(r"(?:anthropic/)?claude-(?:[a-z]+-)?(\d)(?:[-.](\d))?(?!\d)")
_HOSTS_WITHOUT_SEED = ("generativelanguage.googleapis.com", "api.mistral.ai")


def note_rejected_setting(status: int | None, reading: ProviderReply) -> None:
    """Tells a request that failed validation, which is free, from other errors, which may follow generation."""
    words = (reading.error or "")[:2000].lower()
    if status not in (400, 422) or reading.cause or not _INVALID.search(words) or _NOT_THE_SETTING.search(words):
        return
    if named := _NAMED.search(words):
        reading.setting, reading.before_inference = _SETTINGS[named[0]], True


def refuse_known_rejections(name: str, seat: Seat, host: str) -> None:
    """No public catalogue has these. Each holds only at its own host, since a proxy may drop or translate it."""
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
