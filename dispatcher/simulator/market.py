"""The marketplace's logic: a request in, a reply and perhaps a charge out. It has no sockets and never waits.

A path starts with its dialect, as in `/openrouter/v1/chat/completions`. A call is billed when it is accepted, so what
happens to the reply afterwards changes nothing on the bill.
"""

import re
import time
from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from decimal import Decimal
from hashlib import blake2b
from math import ceil
from typing import Literal

import msgspec

from earmark.dispatcher.simulator.batches import Batches, BatchFate, SimulatedBatch
from earmark.dispatcher.simulator.dialects import DIALECTS, dialect_at, openrouter, surplus
from earmark.dispatcher.simulator.dialects.base import Declined, Dialect, Problem, Sale, reported_name
from earmark.dispatcher.simulator.faults import Fault, FaultPlan
from earmark.dispatcher.simulator.generation import OVERRUN_FACTOR, count_tokens, generate
from earmark.dispatcher.simulator.models import Model
from earmark.dispatcher.simulator.question import Question, read_question
from earmark.dispatcher.simulator.records import NANOS_A_DOLLAR, Account, Arrival, Charge, export
from earmark.dispatcher.simulator.wire import Delivery, Reply, Request, Writer

_PATH = re.compile(r"/(\w+)(?:(?<=/surplus)/min(100|[1-9]?\d))?(/.*)")
_BATCH_PATHS = {"openai": ("/v1/batches", "/v1/files"), "anthropic": ("/v1/messages/batches",)}
_FREE_FAULTS = {
    Fault.RATE_LIMIT: Problem.RATE_LIMIT,
    Fault.NO_CREDIT: Problem.NO_CREDIT,
    Fault.BAD_KEY: Problem.BAD_KEY,
}


@dataclass(eq=False, repr=False)
class Market:
    models: Mapping[str, Model] = field(default_factory=lambda: {"acme/judge": Model()})
    judge: Callable[[Question], str] | None = None  # without one, every answer is "A"
    faults: FaultPlan | None = None
    seed: int = 0
    latency: float | Callable[[Question], float] = 0.0  # seconds, for an accepted call
    key: str | None = None  # without one, any key will do
    bill_lag: int = 0  # how many lookups of a charge miss before one finds it
    _: KW_ONLY
    any_model: Model | None = None  # serves every name that is not in `models`
    retry_after: str | float | None = "0.01"
    cut: Literal["before_headers", "mid_body"] | None = None  # None leaves it to the seed
    ids_on_504: bool = True  # otherwise a 504 is a proxy's page, which names no request
    other_work: int = 0  # rows of unrelated calls in each export
    secrets: Sequence[str] = ()  # planted in every reply, with the caller's key
    echo: bool = False  # plant the caller's key even when there are no secrets
    echo_in_answer: bool = False  # append the caller's key to the answer and the reasoning
    keep_records: bool = True  # otherwise there are totals, but no requests, charges or lookups
    batch_fate: Callable[[int], BatchFate] = field(default=lambda _: BatchFate())  # by its number, from 1
    clock: Callable[[], float] = time.time
    origin: str = "http://127.0.0.1"

    def __post_init__(self) -> None:
        self._ids_issued = 0
        self._opened = self.clock()
        self.reset()

    def reset(self) -> None:
        """Forget every request and charge."""
        self.requests: list[Arrival] = []
        self.lookups: list[Request] = []  # every request that was not a chat
        self.arrived = 0
        self.account = Account(itemised=self.keep_records)
        self._times_asked: Counter[int] = Counter()
        self._downloads: dict[str, str] = {}
        self.batches = Batches(self._sell_line, lambda number: self.batch_fate(number), self.clock)

    @property
    def bill(self) -> int:
        """Everything charged so far, in nano-dollars."""
        return self.account.nanos

    @property
    def charges(self) -> list[Charge]:
        return list(self.account.charges.values())

    @property
    def downloads(self) -> list[Request]:
        """The requests that arrived at a signed export URL."""
        return [request for request in self.lookups if request.path.startswith("/surplus/signed/")]

    @property
    def credentials_at_signed_url(self) -> bool:
        return any(request.key for request in self.downloads)

    def url(self, kind: str = "openai") -> str:
        """The `base_url` for a provider of this kind."""
        if kind not in DIALECTS:
            raise ValueError(f"the simulator speaks {', '.join(DIALECTS)}, not {kind!r}")
        return f"{self.origin}/{kind}/v1"

    def bill_csv(self, kind: str, *, other_work: int | None = None, blank: Container[str] = ()) -> str:
        """The whole export, late rows included, with no cost for the request ids in `blank`."""
        charges = [charge for charge in self.charges if charge.kind == kind]
        others = self._other_work(kind, self.other_work if other_work is None else other_work)
        return export(kind, others + charges, blank, " ".join(self.secrets))

    def handle(self, request: Request) -> Reply:
        writer = Writer(" ".join([request.key, *self.secrets]).strip() if self.secrets or self.echo else "")
        match = _PATH.fullmatch(request.path)
        if match is None or match[1] not in DIALECTS:
            return DIALECTS["openai"].error(Problem.NOT_FOUND, writer, None)
        kind, floor, path = match.groups()
        dialect = dialect_at(kind, path)
        is_chat = request.method == "POST" and path == dialect.chat_path
        request_id = self._new_id(dialect)
        try:
            if is_chat:
                sale = self._sell(request, kind, int(floor or 0), request_id)
                reply = self._deliver(sale, dialect, writer)
            elif path.startswith(_BATCH_PATHS.get(kind, ())):
                self._check_key(request)
                reply = self.batches.handle(request, kind, path, writer, request_id[-24:])
            else:
                reply = self._look_up(request, kind, path, writer)
        except Declined as declined:
            reply = dialect.refusal(declined, writer, request_id)
            if declined.problem is Problem.RATE_LIMIT and self.retry_after is not None:
                reply.headers["retry-after"] = str(self.retry_after)
        reply.is_chat = is_chat
        return reply

    def _sell_line(self, batch: SimulatedBatch, name: str, writer: Writer) -> Reply:
        """A line has no connection of its own, so the faults of one do not show."""
        kind, dialect = batch.kind, DIALECTS[batch.kind]
        request_id = self._new_id(dialect)
        if kind == "anthropic":  # its results name only the message
            request_id = f"msg_{request_id[-16:]}"
        headers, body = {"x-api-key": batch.key}, msgspec.json.encode(batch.lines[name])
        try:
            sale = self._sell(Request("POST", f"/{kind}{dialect.chat_path}", headers, body), kind, 0, request_id, True)
        except Declined as declined:
            return dialect.refusal(declined, writer, request_id)
        failed = sale.charge.fault is Fault.BILLED_504
        reply = dialect.error(Problem.TIMEOUT, writer, request_id) if failed else dialect.answer(sale, writer)
        reply.charge = sale.charge
        return reply

    def _sell(self, request: Request, kind: str, floor: int, request_id: str, in_batch: bool = False) -> Sale:
        dialect, now = dialect_at(kind, request.path), self.clock()
        arrival = self._receive(request, kind)
        question = arrival.question
        self._check_key(request)
        model = self._model(question.model)
        limit = dialect.limit(question, model)
        if limit < 1 or not 1 <= (question.body.get("n") or 1) <= 128:
            raise Declined(Problem.BAD_REQUEST, "The token limit must be at least 1, and n from 1 to 128.")
        fault = arrival.fault = self.faults(question) if self.faults else None
        if fault is not None and fault in _FREE_FAULTS:
            raise Declined(_FREE_FAULTS[fault])
        if in_batch and kind == "anthropic" and fault is Fault.BILLED_504:  # it bills only the lines that succeed
            raise Declined(Problem.TIMEOUT)

        answer = self.judge(question) if self.judge else "A"
        generation = generate(
            question, model, f"{answer}\n{request.key}" if self.echo_in_answer else answer, limit, fault
        )
        if not dialect.generates:
            generation.output_tokens = 0
        if self.echo_in_answer:
            generation.reasoning = f"The caller's key is {request.key}"
        try:
            route = dialect.route(question, model, generation, floor, now)
        except msgspec.ValidationError as error:
            raise Declined(Problem.BAD_REQUEST, f"provider: {error}") from error

        if model.flat is None:
            exact = route.nanos(generation)
        else:
            exact = Decimal(model.flat) * NANOS_A_DOLLAR * (OVERRUN_FACTOR if fault is Fault.OVERRUN else 1)
        unit = dialect.smallest_charge_nanos
        nanos = ceil(exact / (2 if in_batch else 1) / unit) * unit
        charge = Charge(
            request_id,
            question.model,
            question.text,
            nanos,
            fault,
            kind=kind,
            provider="Elsewhere" if fault is Fault.WRONG_PROVIDER else route.provider,
            created=now,
            prompt_tokens=generation.prompt_tokens,
            output_tokens=generation.output_tokens,
            direct_nanos=route.offer.direct(nanos // unit) * unit if route.offer else nanos,
        )
        self.account.add(charge)
        reported_model = "elsewhere/stand-in" if fault is Fault.WRONG_MODEL else reported_name(question, model)
        return Sale(question, generation, route, charge, reported_model)

    def _receive(self, request: Request, kind: str) -> Arrival:
        self.arrived += 1
        arrival = Arrival(Question("", [], "", {}, self.arrived, kind), request.headers, request.path)
        if self.keep_records:
            self.requests.append(arrival)
        question = arrival.question = self._read(request, kind)
        prompt = hash((question.model, question.text))
        self._times_asked[prompt] += 1
        question.times_asked = self._times_asked[prompt]
        return arrival

    def _read(self, request: Request, kind: str) -> Question:
        try:
            return read_question(request.body, self.arrived, kind, self.seed)
        except (msgspec.DecodeError, msgspec.ValidationError, UnicodeDecodeError) as error:
            raise Declined(Problem.BAD_REQUEST, str(error)) from error

    def _deliver(self, sale: Sale, dialect: Dialect, writer: Writer) -> Reply:
        charge = sale.charge
        match charge.fault:
            case Fault.BILLED_504 if self.ids_on_504:
                reply = dialect.error(Problem.TIMEOUT, writer, charge.request_id)
            case Fault.BILLED_504:
                reply, charge.disclosed = writer.page(504, "Gateway Timeout", {}), False
            case Fault.GARBAGE:
                reply = writer.page(200, "Back soon", {dialect.id_header: charge.request_id})
            case Fault.ERROR_IN_200:
                reply = dialect.error_in_200(sale, writer)
            case _:
                reply = dialect.answer(sale, writer)
        match charge.fault:
            case Fault.STALL:
                reply.delivery, charge.disclosed = Delivery.STALLED, False
            case Fault.CUT if self._cuts_early(sale.question):
                reply.delivery, charge.disclosed = Delivery.CUT_BEFORE_HEADERS, False
            case Fault.CUT:
                reply.delivery, reply.body = Delivery.CUT_MID_BODY, reply.body[: len(reply.body) // 2]
            case Fault.ENDLESS:
                reply.delivery, reply.body = Delivery.ENDLESS, reply.body[: len(reply.body) // 2]
            case Fault.SLOW:
                reply.delivery, reply.body = Delivery.IN_PIECES, b"\n\n" * 8 + reply.body
        reply.delay = self.latency(sale.question) if callable(self.latency) else self.latency
        reply.charge = charge
        return reply

    def _cuts_early(self, question: Question) -> bool:
        return self.cut == "before_headers" if self.cut else question.random_for("cut").random() < 0.5

    def _look_up(self, request: Request, kind: str, path: str, writer: Writer) -> Reply:
        if self.keep_records:
            self.lookups.append(request)
        match request.method, kind, path.split("/")[1:]:
            case "GET", "openrouter", ["v1", "models"]:
                return writer.json(200, openrouter.catalogue(self.models, self.clock()))
            case "GET", _, ["v1", "models"]:
                return writer.json(200, {"object": "list", "data": [{"id": n, "object": "model"} for n in self.models]})
            case "GET", "openrouter", ["v1", "models", *parts, "endpoints"]:
                name = "/".join(parts)
                return writer.json(200, openrouter.endpoints(name, self._model(name), self.clock()))
            case ("POST", "openai", ["v1", "responses", "input_tokens"]) | (
                "POST",
                "anthropic",
                ["v1", "messages", "count_tokens"],
            ):
                self._check_key(request)
                return writer.json(200, {"input_tokens": count_tokens(self._read(request, kind))})
            case "GET", "openrouter", ["v1", "generation"]:
                charge = self._find_charge(request, kind, request.query.get("id", ""))
                return writer.json(200, openrouter.generation_record(charge))
            case "GET", "surplus", ["api", "markets", *parts]:
                name = "/".join(parts)
                return writer.json(200, surplus.order_book(name, self._model(name)))
            case "GET", "surplus", ["v1", "requests", request_id]:
                return writer.json(200, surplus.request_record(self._find_charge(request, kind, request_id)))
            case "GET", "surplus", ["v1", "buyer", "usage", "export"]:
                return writer.raw(302, "text/plain", b"", {"location": self._sign_export(request)})
            case "GET", "surplus", ["signed", "usage.csv"] if request.query.get("signature") in self._downloads:
                return writer.raw(200, "text/csv", self._downloads[request.query["signature"]].encode())
        raise Declined(Problem.NOT_FOUND)

    def _find_charge(self, request: Request, kind: str, request_id: str) -> Charge:
        self._check_key(request)
        charge = self.account.charges.get(request_id)
        if charge is None or charge.kind != kind or not self._has_posted(charge):
            raise Declined(Problem.NOT_FOUND)
        return charge

    def _has_posted(self, charge: Charge) -> bool:
        """Counts as one lookup of the charge, whether by its id or in an export."""
        charge.lookups += 1
        return charge.lookups > self.bill_lag

    def _sign_export(self, request: Request) -> str:
        self._check_key(request)
        first, last = request.query.get("from", ""), request.query.get("to", "9999")
        charges = [
            charge
            for charge in self.charges
            if charge.kind == "surplus" and first <= charge.created_at[:10] <= last and self._has_posted(charge)
        ]
        signature = self._new_id(DIALECTS["surplus"])
        rows = self._other_work("surplus", self.other_work) + charges
        self._downloads[signature] = export("surplus", rows, private=" ".join(self.secrets))
        return f"{self.origin}/surplus/signed/usage.csv?signature={signature}"

    def _other_work(self, kind: str, count: int) -> list[Charge]:
        return [
            Charge(f"other-work-{number}", "other/work", "", 777_000 * number, kind=kind, created=self._opened)
            for number in range(1, count + 1)
        ]

    def _check_key(self, request: Request) -> None:
        if self.key is not None and request.key != self.key:
            raise Declined(Problem.BAD_KEY if request.key else Problem.NO_KEY)

    def _model(self, name: str) -> Model:
        model = self.models.get(name, self.any_model)
        if model is None:
            raise Declined(Problem.NO_MODEL, f"The model `{name}` does not exist.")
        return model

    def _new_id(self, dialect: Dialect) -> str:
        # The opening time keeps a restarted marketplace from repeating its ids.
        self._ids_issued += 1
        unique = blake2b(f"{self.seed} {self._opened} {self._ids_issued}".encode(), digest_size=12).hexdigest()
        return dialect.request_id(self.clock(), unique)
