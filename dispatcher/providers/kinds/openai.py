"""OpenAI, and any server that is compatible with it."""

import re

from earmark.dispatcher.http.messages import Response, is_loopback
from earmark.dispatcher.providers.address import ProviderDefaults, is_within
from earmark.dispatcher.providers.completions import REFUSAL_STATUSES, ChatCompletions, error_code
from earmark.dispatcher.providers.loose_json import Json, as_nanos, as_object
from earmark.dispatcher.providers.outcome import TICK_EXPONENT, ProviderReply
from earmark.dispatcher.providers.tiers import OPENAI_MODEL
from earmark.ledger.design import Seat

_REFUSAL_CODES = ("model_not_found", "context_length_exceeded", "unsupported_parameter", "unsupported_value")
_NO_CREDIT = ("insufficient_quota", "credit_balance_exhausted", "billing_hard_limit_reached")
_AZURE = ("openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com")
_TOO_LONG = "This model's maximum context length is"
# xAI and Google answer it with a 400.
_BAD_KEY = re.compile(r"Incorrect API key|API key not valid|Please pass a valid API key")


class OpenAI(ChatCompletions):
    defaults = ProviderDefaults("https://api.openai.com/v1", "OPENAI_API_KEY")
    unsupported = ("pin", "pin_aliases", "min_discount")

    def _limit_field(self) -> str:
        needs_newer = is_within(self.host, "api.openai.com", *_AZURE)
        return "max_completion_tokens" if needs_newer else super()._limit_field()

    def standard_tier(self, seat: Seat) -> str | None:
        if self.query.startswith("?api-version=2"):  # Azure's dated versions reject the field
            return None
        own = is_within(self.host, "api.openai.com", "openai.azure.com")
        return "default" if own or OPENAI_MODEL.match(seat.model) else None

    def _authorise(self, key: str) -> dict[str, str]:
        """Azure reads a bearer token as a sign-in on its older routes, and wants a key in a header of its own."""
        return super()._authorise(key) | ({"api-key": key} if self.query or is_within(self.host, *_AZURE) else {})

    def _read_dialect(self, response: Response, body: Json, reading: ProviderReply) -> None:
        reading.request_id = response.headers.get("x-request-id") or body.get("id")
        ticks = as_object(body.get("usage")).get("cost_in_usd_ticks")
        # Relayed by a reseller, xAI's charge is the reseller's cost: a stated cost, and not our bill.
        if ticks is not None and (is_within(self.host, "x.ai") or is_loopback(self.host)):
            reading.cost = as_nanos(ticks, TICK_EXPONENT) or None

        code, words = error_code(body), reading.error or ""
        if response.status in REFUSAL_STATUSES:
            # Compatible servers share no shape of error, so the status has to do.
            reading.before_inference = True
            if code in _NO_CREDIT or as_object(body.get("error")).get("type") in _NO_CREDIT:
                reading.cause = "no_credit"
        elif response.status == 400 and _BAD_KEY.match(words):
            reading.before_inference, reading.cause = True, "bad_key"
        elif response.status in (400, 404):
            reading.before_inference = code in _REFUSAL_CODES or words.startswith(_TOO_LONG)


ADAPTER = OpenAI
