"""Telling a request that failed validation, which is free, from other errors, which may follow generation."""

import re

from earmark.dispatcher.providers.outcome import ProviderReply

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


def note_rejected_setting(status: int | None, reading: ProviderReply) -> None:
    words = (reading.error or "")[:2000].lower()
    if status not in (400, 422) or reading.cause or not _INVALID.search(words) or _NOT_THE_SETTING.search(words):
        return
    if named := _NAMED.search(words):
        reading.setting, reading.before_inference = _SETTINGS[named[0]], True
