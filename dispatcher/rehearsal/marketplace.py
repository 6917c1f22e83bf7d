"""The simulated marketplace as a design's providers: what it sells, who answers, and how requests reach it."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from decimal import ROUND_DOWN, Decimal
from itertools import count
from urllib.parse import urlsplit

from msgspec.structs import replace

from earmark.dispatcher import simulator
from earmark.dispatcher.http.messages import Request
from earmark.dispatcher.providers import adapter_for
from earmark.dispatcher.rehearsal.judges import SeededJudges
from earmark.dispatcher.rehearsal.task import Faults, Judge, Task
from earmark.dispatcher.simulator import Endpoint, Fault, Marketplace, Model, Offer, Question
from earmark.dispatcher.simulator.batches import SimulatedBatch
from earmark.dispatcher.simulator.wire import Writer
from earmark.ledger.design import Design, Seat
from earmark.ledger.format.cells import Cell

PLACEHOLDER_KEY = "placeholder-for-a-rehearsal"

_CALL_HEADER = "x-rehearsal-call"
_USUAL_DISCOUNT = 80
# Providers of different kinds may share an address, so the rest of it tells whose lookup a request is.
_LOOKUPS = {
    "/surplus": ("/api/", "/v1/buyer/", "/v1/requests/"),
    "/openai/v1": ("/batches", "/files"),
    "/anthropic/v1": ("/messages/batches",),
    "/openrouter/v1": ("/models/", "/generation?"),
}


class RehearsalMarketplace(Marketplace):
    seeded_judges: SeededJudges

    def __init__(self, seed: int, *, itemised: bool) -> None:
        super().__init__({}, self._answer, self._fault, seed, keep_records=itemised)
        self.set_judges({}, None)
        self.written: dict[str, int] = {}  # the length of each generated text, by cell
        self._roots: dict[str, tuple[str, str]] = {}  # by seat: where its provider is, and the same place here
        self._call_numbers, self._expected = count(), dict[str, Cell]()

    def set_judges(self, judges: Mapping[str, Judge], faults: Faults | None) -> None:
        """Who answers from now on, in place of the seeded judges, and what goes wrong."""
        self._judges, self._faults = judges, faults
        self._tries: Counter[str] = Counter()

    def stand_in_for(self, design: Design) -> None:
        by_model = defaultdict(list)
        for name, seat in design.seats.items():
            by_model[seat.model].append(seat)
            provider = design.providers[seat.provider]
            root, here = adapter_for(seat.provider, provider).base_url, self.url(provider.kind)
            if provider.kind == "surplus":  # its order book and discount floors are outside /v1
                root, here = root.removesuffix("/v1"), here.removesuffix("/v1")
            self._roots[name] = root, here
        self.models = {model: _on_sale(seats) for model, seats in by_model.items()}

    def reroute(self, request: Request) -> Request:
        """Every way out of here names this marketplace, so an address that it does not know meets a 404."""
        self._expected.update(request.lines or {})
        if (cell := request.cell) is not None:
            root, here = self._roots[cell.seat]
            self._expected[number := str(next(self._call_numbers))] = cell
            return replace(
                request, url=here + request.url[len(root) :], headers=request.headers | {_CALL_HEADER: number}
            )
        for root, here in sorted(self._roots.values(), key=lambda pair: -len(pair[0])):
            tail = request.url.removeprefix(root)
            if tail != request.url and tail.startswith(_LOOKUPS[here.removeprefix(self.origin)]):
                return replace(request, url=here + tail)
        parts = urlsplit(request.url)
        return replace(request, url=f"{self.origin}/{parts.path.lstrip('/')}?{parts.query}")

    def handle(self, request: simulator.Request) -> simulator.Reply:
        # This never waits, so the cell stays that of the request in hand until it returns.
        self._cell = self._expected.pop(request.headers.get(_CALL_HEADER, ""), None)
        self._task: Task | None = None
        reply = super().handle(request)
        if "location" in reply.headers:  # an adapter will not follow a provider's redirect to this machine
            reply.headers["location"] = reply.headers["location"].removeprefix(self.origin)
        return reply

    def _sell_line(self, batch: SimulatedBatch, name: str, writer: Writer) -> simulator.Reply:
        self._cell, self._task = self._expected.pop(name, None), None
        return super()._sell_line(batch, name, writer)

    def _fault(self, question: Question) -> Fault | None:
        if self._cell is not None:
            self._tries[self._cell.id] += 1
            self._task = self.seeded_judges.task(self._cell, question, self._tries[self._cell.id])
        return self._faults(self._task) if self._faults and self._task else None

    def _answer(self, question: Question) -> str:
        if (task := self._task) is None:
            return ""
        reply = self._judges.get(task.cell.seat, Task.reply)(task)
        if task.instrument and task.instrument.generates:
            self.written[task.cell.id] = len(reply.strip())
        return reply


def placeholder_keys(*designs: Design) -> dict[str, str]:
    variables = (adapter_for(*named).key_variable for design in designs for named in design.providers.items())
    return dict.fromkeys(filter(None, variables), PLACEHOLDER_KEY)


def _on_sale(seats: list[Seat]) -> Model:
    """At the bounds of the seat that allows least, and from every provider that a seat pins."""
    model = Model()
    if prices := [seat.price for seat in seats if seat.price is not None]:
        model.input = _in_micros(min(price.input for price in prices))
        model.output = _in_micros(min(price.output for price in prices))
        model.request_fee = _in_micros(min(price.request for price in prices))
    pins = dict.fromkeys(seat.pin for seat in seats if seat.pin)
    discount = max(_USUAL_DISCOUNT, *(seat.min_discount or 0 for seat in seats))
    model.endpoints = [Endpoint(pin, model.input, model.output, request_fee=model.request_fee) for pin in pins]
    model.offers = [Offer(seller, model.input, model.output, discount) for seller in (model.provider, *pins)]
    return model


def _in_micros(price: Decimal) -> str:
    return f"{price.quantize(Decimal('0.000001'), ROUND_DOWN):f}"
