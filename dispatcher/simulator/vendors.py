"""What providers that sell their own models do unasked: dated names, service tiers, rejections and caching."""

import re
from collections.abc import Sequence

from earmark.dispatcher.simulator.models import Model
from earmark.dispatcher.simulator.question import Question

PRIORITY_FACTOR = "1.75"
SHORTEST_CACHED_PROMPT = 1024
CACHE_STEP = 128

_REJECTED = {
    r"claude-[a-z]+-(?:4[.-][7-9]|[5-9])(?![0-9])": ("temperature", "top_p", "top_k"),
    r"^(?:o[1-9]|gpt-5)(?:-|$)": ("temperature", "top_p"),
    r"^(?:gemini|mistral)-": ("seed",),
}


def rejected_fields(name: str, model: Model) -> Sequence[str]:
    if model.rejects is not None:
        return model.rejects
    return next((fields for pattern, fields in _REJECTED.items() if re.search(pattern, name)), ())


def reported_name(question: Question, model: Model) -> str:
    name = question.model
    if model.reports_as or not model.snapshot or re.search(r"[/:]|[0-9]{4}|-latest$", name):
        return model.reports_as or name
    date = {"openai": model.snapshot, "anthropic": model.snapshot.replace("-", "")}.get(question.kind)
    return f"{name}-{date}" if date else name


def is_priority(question: Question, model: Model) -> bool:
    asked = question.body.get("service_tier") or "auto"
    return (model.default_tier if asked == "auto" else asked) == "priority"


def cached_tokens(question: Question, prompt_tokens: int) -> int:
    """OpenAI caches a long prompt in whole steps, and reads it back when the prompt comes again."""
    repeated = question.kind == "openai" and question.times_asked > 1 and prompt_tokens >= SHORTEST_CACHED_PROMPT
    return prompt_tokens // CACHE_STEP * CACHE_STEP if repeated else 0
