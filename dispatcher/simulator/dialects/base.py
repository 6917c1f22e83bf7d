"""What a dialect must supply, and the defaults of a provider that sells its own models.

Those include what it does unasked: dated names, service tiers, rejections and caching.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import Enum
from typing import ClassVar

from earmark.dispatcher.simulator.faults import Fault
from earmark.dispatcher.simulator.generation import Generation
from earmark.dispatcher.simulator.models import Model, Offer
from earmark.dispatcher.simulator.question import Question
from earmark.dispatcher.simulator.records import Charge
from earmark.dispatcher.simulator.wire import Json, Reply, Writer

PRIORITY_FACTOR = "1.75"
SHORTEST_CACHED_PROMPT = 1024
CACHE_STEP = 128

_REJECTED = {
    r"claude-[a-z]+-(?:4[.-][7-9]|[5-9])(?![0-9])": ("temperature", "top_p", "top_k"),
    r"^(?:o[1-9]|gpt-5)(?:-|$)": ("temperature", "top_p"),
    r"^(?:gemini|mistral)-": ("seed",),
}


class Problem(Enum):
    """Each value is the usual message."""

    BAD_REQUEST = "The request is not valid."
    NO_KEY = "No API key was sent."
    BAD_KEY = "The API key is not valid."
    NO_CREDIT = "The account has no credit left."
    NO_MODEL = "There is no such model."
    NOT_FOUND = "Nothing was found."
    RATE_LIMIT = "Too many requests."
    NO_ROUTE = "No provider meets the request's constraints."
    DISCOUNT = "No offer meets the minimum discount."
    UNHEALTHY = "No seller is healthy."
    TIMEOUT = "The provider took too long."
    UPSTREAM = "The provider failed while answering."


class Declined(Exception):
    """A refusal made before any inference, which is therefore free."""

    def __init__(self, problem: Problem, message: str | None = None) -> None:
        super().__init__(message or problem.value)
        self.problem = problem


@dataclass(slots=True)
class Route:
    """Who serves a call, and at what prices."""

    provider: str
    input: str
    output: str
    request_fee: str = "0"
    cache_written: bool = False
    offer: Offer | None = None
    priority: bool = False
    cached_tokens: int = 0
    cache_read: str | None = None

    def nanos(self, generation: Generation) -> Decimal:
        micros = generation.prompt_tokens * Decimal(self.input) + generation.output_tokens * Decimal(self.output)
        micros -= self.cached_tokens * (Decimal(self.input) - Decimal(self.cache_read or self.input))
        micros *= Decimal(PRIORITY_FACTOR) if self.priority else 1
        return micros * 1000 + Decimal(self.request_fee) * 10**9


@dataclass(slots=True)
class Sale:
    """An accepted call: everything that its reply may report."""

    question: Question
    generation: Generation
    route: Route
    charge: Charge
    reported_model: str

    @property
    def reports_usage(self) -> bool:
        return self.charge.fault is not Fault.MISSING_USAGE

    @property
    def reports_cost(self) -> bool:
        return self.charge.fault not in (Fault.MISSING_USAGE, Fault.MISSING_CHARGE)


class Dialect(ABC):
    chat_path: ClassVar[str] = "/v1/chat/completions"
    generates: ClassVar[bool] = True  # otherwise only the input is billed
    id_header: ClassVar[str] = "x-request-id"
    smallest_charge_nanos: ClassVar[int] = 1
    errors: ClassVar[Mapping[Problem, tuple[int, str]]]  # status and code

    @abstractmethod
    def error_body(self, status: int, code: str, message: str, request_id: str | None) -> Json: ...

    @abstractmethod
    def answer(self, sale: Sale, writer: Writer) -> Reply: ...

    def request_id(self, now: float, unique: str) -> str:
        return f"req_{unique}"

    def limit(self, question: Question, model: Model) -> int:
        for name in model.limit_fields:
            limit: int | None = question.body.get(name)
            if limit is not None:
                return limit
        return model.max_output

    def route(self, question: Question, model: Model, generation: Generation, floor: int, now: float) -> Route:
        for name in rejected_fields(question.model, model):
            if question.body.get(name) not in ((None,) if name == "seed" else (None, 1)):
                raise Declined(Problem.BAD_REQUEST, f"Unsupported parameter: '{name}' is not supported by this model.")
        return Route(
            model.provider,
            model.input,
            model.output,
            priority=_is_priority(question, model),
            cached_tokens=_cached_tokens(question, generation.prompt_tokens),
            cache_read=model.cache_read,
        )

    def error(self, problem: Problem, writer: Writer, request_id: str | None, message: str | None = None) -> Reply:
        status, code = self.errors[problem]
        body = self.error_body(status, code, message or problem.value, request_id)
        return writer.json(status, body, {self.id_header: request_id} if request_id else None)

    def refusal(self, declined: Declined, writer: Writer, request_id: str) -> Reply:
        return self.error(declined.problem, writer, request_id, str(declined))

    def error_in_200(self, sale: Sale, writer: Writer) -> Reply:
        return replace(self.error(Problem.UPSTREAM, writer, sale.charge.request_id), status=200)

    def headers(self, sale: Sale) -> dict[str, str]:
        return {self.id_header: sale.charge.request_id}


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


def _is_priority(question: Question, model: Model) -> bool:
    asked = question.body.get("service_tier") or "auto"
    return (model.default_tier if asked == "auto" else asked) == "priority"


def _cached_tokens(question: Question, prompt_tokens: int) -> int:
    """OpenAI caches a long prompt in whole steps, and reads it back when the prompt comes again."""
    repeated = question.kind == "openai" and question.times_asked > 1 and prompt_tokens >= SHORTEST_CACHED_PROMPT
    return prompt_tokens // CACHE_STEP * CACHE_STEP if repeated else 0
