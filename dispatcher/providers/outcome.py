"""From what an adapter read in a response to the event and contents that record it."""

import math
import re
import time
from collections.abc import Collection, Mapping
from datetime import UTC

from msgspec import Struct

from earmark.dispatcher.http.messages import Response
from earmark.dispatcher.providers.logprobs import number_tokens
from earmark.dispatcher.providers.loose_json import Json, as_nanos, as_object
from earmark.dispatcher.providers.safe_text import FINISH, MODEL, PROVIDER, Scrubber, admit, admit_request_id
from earmark.ledger.design.seats import public_name
from earmark.ledger.format.content import Content
from earmark.ledger.format.events import Failed, FailureCause, Responded, Tier, Usage
from earmark.ledger.rules.names import LOCAL_FILE

MAX_DETAIL_CHARACTERS = 500

_CAUSES: dict[int, FailureCause] = {
    401: "bad_key",
    402: "no_credit",
    404: "no_route",
    408: "timeout",
    429: "rate_limited",
    504: "timeout",
    524: "timeout",
}
_FINISHES = {
    **dict.fromkeys(("stop", "end_turn", "stop_sequence", "eos", "eos_token"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), "length"),
    "model_context_window_exceeded": "length",
}

TICK_EXPONENT = -10  # xAI's unit
_COST_KEYS = ("cost", "total_cost", "estimated_cost")
_COST_HEADER = "x-litellm-response-cost"


class Outcome(Struct, frozen=True, gc=False):
    event: Responded | Failed
    contents: list[Content]
    retry_after: float | None = None  # seconds


class ProviderReply(Struct, gc=False):
    """What an adapter found in a response. The names are as the provider sent them, of whatever type."""

    answer: str | None = None
    reasoning: str = ""
    finish: object = None
    model: object = None
    provider: object = None
    request_id: object = None
    usage: Usage | None = None
    cost: int | None = None  # the bill
    stated_cost: int | None = None  # a figure that may not be
    error: str | None = None  # the provider's words, if it reported an error in its own format
    cause: FailureCause | None = None  # where the body says more than the status
    before_inference: bool = False
    setting: str | None = None  # the one that the provider rejected
    tier: Tier | None = None
    joined_stream: bytes = b""
    logprobs: list[Json] | None = None  # one for each token


def make_outcome(
    attempt: int, response: Response, reading: ProviderReply, scrubber: Scrubber, declared_models: Collection[str]
) -> Outcome:
    if (cause := _cause(response, reading)) is not None:
        return _failure(attempt, response, reading, scrubber, cause)

    answer, envelope = Content.of(scrubber.scrub_text(reading.answer or "")), _envelope(response, reading, scrubber)
    contents = [answer, envelope]
    if reading.reasoning:
        contents.append(Content.of(scrubber.scrub_text(reading.reasoning)))
    if tokens := reading.logprobs and number_tokens(reading.logprobs, answer.data):
        contents.append(Content.of(tokens))
    finish = reading.finish
    event = Responded(
        attempt,
        answer.ref,
        envelope.ref,
        finish=(type(finish) is str and _FINISHES.get(finish.lower())) or admit(finish, FINISH, scrubber),
        model=_model_name(reading.model, declared_models, scrubber),
        provider=admit(reading.provider, PROVIDER, scrubber),
        usage=reading.usage,
        cost=reading.cost,
        stated_cost=reading.stated_cost if reading.cost is None else None,
        request_id=admit_request_id(reading.request_id, scrubber),
        reasoning=contents[2].ref if reading.reasoning else None,
        tier=reading.tier,
        probabilities=contents[-1].ref if tokens else None,
    )
    return Outcome(event, contents)


def _model_name(model: object, declared: Collection[str], scrubber: Scrubber) -> str | None:
    if type(model) is not str:
        return admit(model, MODEL, scrubber)
    if model in declared:  # it is public already, whatever its shape
        return model
    if (hashed := public_name(model)) == model:
        return admit(model, MODEL, scrubber)
    path = _letters(model)
    is_named = hashed not in declared and any(_letters(name.rpartition("/")[2]) in path for name in declared)
    return LOCAL_FILE + hashed.removeprefix("file:") if is_named else hashed


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _cause(response: Response, reading: ProviderReply) -> FailureCause | None:
    if response.broke or response.status is None:
        return response.broke or "cut"
    if reading.cause is not None:
        return reading.cause
    if response.status >= 400:
        return _CAUSES.get(response.status, "rejected" if response.status < 500 else "server_error")
    if reading.error is not None:
        return "provider_error"
    return "unreadable" if reading.answer is None or not 200 <= response.status < 300 else None


def _failure(
    attempt: int, response: Response, reading: ProviderReply, scrubber: Scrubber, cause: FailureCause
) -> Outcome:
    status = response.status
    used_tokens = reading.usage and (reading.usage.prompt or reading.usage.completion)
    worked = reading.cost or reading.stated_cost or reading.answer or used_tokens
    refused = reading.before_inference and not response.broke and (status or 0) >= 400 and not worked
    detail = Content.of(one_line(_describe(response, reading, cause), scrubber))
    envelope = None if status is None else _envelope(response, reading, scrubber)
    event = Failed(
        attempt,
        cause,
        free=cause == "unsent" or refused,
        status=status,
        cost=reading.cost,
        stated_cost=reading.stated_cost if reading.cost is None else None,
        request_id=admit_request_id(reading.request_id, scrubber),
        envelope=envelope.ref if envelope else None,
        detail=detail.ref,
        setting=reading.setting if refused else None,
    )
    return Outcome(event, [envelope, detail] if envelope else [detail], retry_after(response.headers))


def _describe(response: Response, reading: ProviderReply, cause: FailureCause) -> str:
    if response.broke or response.status is None:
        return response.detail or cause
    if 300 <= response.status < 400:
        words = "a redirect, which is never followed; check base_url"
    elif cause == "cut":
        words = "the stream ended before its reply was complete"
    else:
        body = reading.joined_stream or response.body
        words = reading.error or body.decode(errors="replace").strip() or "an empty body"
    return f"HTTP {response.status}: {words}"


def one_line(text: str, scrubber: Scrubber) -> str:
    """Fit for a terminal. The key goes first, so that shortening cannot leave half of it."""
    opening = scrubber.scrub_text(text)[: 16 * MAX_DETAIL_CHARACTERS].decode(errors="replace")
    line = " ".join("".join(each if each.isprintable() else " " for each in opening).split())
    return line if len(line) <= MAX_DETAIL_CHARACTERS else line[: MAX_DETAIL_CHARACTERS - 3] + "..."


def _envelope(response: Response, reading: ProviderReply, scrubber: Scrubber) -> Content:
    """The status, a line for each header, a blank line and the body."""
    head = "".join([f"{name}: {value}\n" for name, value in response.headers.items()])
    body = response.body
    if reading.joined_stream and any(map(scrubber.finds_key, (reading.answer or "", reading.reasoning))):
        body = reading.joined_stream  # the key may be spread over several chunks, where no search would find it
    if reading.logprobs and any(map(scrubber.finds_key, (reading.answer or "", reading.reasoning))):
        body = b"[left out, since its tokens spell the key]"
    return Content.of(scrubber.scrub(f"{response.status}\n{head}\n".encode(errors="surrogatepass") + body))


def retry_after(headers: Mapping[str, str]) -> float | None:
    text = headers.get("retry-after")
    if text is None:
        return None
    try:
        seconds = float(text)
    except ValueError:
        then = _http_date(text)
        if then is None:
            return None
        # The server's own clock, where it shows it, since ours may differ.
        seconds = then - (_http_date(headers.get("date", "")) or time.time())
    return max(seconds, 0.0) if math.isfinite(seconds) else None


def _http_date(text: str) -> float | None:
    from email.utils import parsedate_to_datetime

    try:
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def stated_cost(body: Json, headers: Mapping[str, str]) -> int | None:
    """The highest cost that a reply states, in any of the places where compatible servers and proxies put one.

    It is not known to be the bill, so it can raise an estimate but never lower it.
    """
    usage = as_object(body.get("usage"))
    figures = [as_nanos(usage[key]) for key in _COST_KEYS if key in usage]
    if type(cost := usage.get("cost")) is dict:
        figures.append(as_nanos(cost.get("total_cost")))
    if "cost_in_usd_ticks" in usage:
        figures.append(as_nanos(usage["cost_in_usd_ticks"], TICK_EXPONENT))
    if usage.get("is_byok") is True:  # `cost` is then only the marketplace's fee
        upstream = as_object(usage.get("cost_details")).get("upstream_inference_cost")
        figures.append((as_nanos(cost) or 0) + (as_nanos(upstream) or 0))
    if _COST_HEADER in headers:
        figures.append(as_nanos(headers[_COST_HEADER]))
    return max(filter(None, figures), default=None)
