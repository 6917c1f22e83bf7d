"""OpenAI, and any server that is compatible with it."""

import re

from earmark.dispatcher.http.messages import Response, is_loopback
from earmark.dispatcher.providers.address import ProviderDefaults, is_within
from earmark.dispatcher.providers.completions import REFUSAL_STATUSES, ChatCompletions, error_code
from earmark.dispatcher.providers.loose_json import Json, as_nanos, as_object
from earmark.dispatcher.providers.outcome import TICK_EXPONENT, ProviderReply

_REFUSAL_CODES = ("model_not_found", "context_length_exceeded", "unsupported_parameter", "unsupported_value")
_TOO_LONG = "This model's maximum context length is"
_BAD_KEY = re.compile(r"Incorrect API key|API key not valid")  # xAI and Google answer it with a 400


class OpenAI(ChatCompletions):
    defaults = ProviderDefaults("https://api.openai.com/v1", "OPENAI_API_KEY")
    unsupported = ("pin", "pin_aliases", "min_discount")

    def _limit_field(self) -> str:
        needs_newer = is_within(self.host, "api.openai.com", "openai.azure.com")
        return "max_completion_tokens" if needs_newer else super()._limit_field()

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
            if code == "insufficient_quota":
                reading.cause = "no_credit"
        elif response.status == 400 and _BAD_KEY.match(words):
            reading.before_inference, reading.cause = True, "bad_key"
        elif response.status in (400, 404):
            reading.before_inference = code in _REFUSAL_CODES or words.startswith(_TOO_LONG)


ADAPTER = OpenAI
