"""The seats of a design in force, ready to be called: their adapters with keys, and their request parameters."""

from collections.abc import Mapping

from msgspec.structs import replace

from earmark.analysis.instruments.table import reply_schema
from earmark.dispatcher.http.messages import Request
from earmark.dispatcher.providers import Adapter, adapter_for
from earmark.dispatcher.registration.blinding import decode_messages
from earmark.dispatcher.registration.draft import request_parameters
from earmark.dispatcher.registration.prompts import prompt_bytes
from earmark.ledger.design import Design
from earmark.ledger.errors import Refused
from earmark.ledger.format.cells import Cell
from earmark.ledger.rules.experiment import Experiment
from earmark.ledger.rules.source import addressed


def unlocked_adapters(design: Design, environ: Mapping[str, str]) -> dict[str, Adapter]:
    """By provider, for those that some seat uses."""
    adapters = {
        seat.provider: adapter_for(seat.provider, design.providers[seat.provider]) for seat in design.seats.values()
    }
    for adapter in adapters.values():
        adapter.unlock(environ)
    return adapters


def _comparable(requests: dict[str, dict[str, str]]) -> dict[tuple[str, str], str]:
    """The name that a host needs for the token limit changes no answer."""
    return {
        (seat, instrument): text.replace('"max_completion_tokens":', '"max_tokens":', 1)
        for seat, by_instrument in requests.items()
        for instrument, text in by_instrument.items()
    }


class SeatClients:
    def __init__(self, experiment: Experiment, environ: Mapping[str, str]) -> None:
        self.design = design = addressed(experiment)
        if _comparable(request_parameters(design)) != _comparable(experiment.registration.requests):
            raise Refused(
                f"this release of earmark would word the requests of {design.id} differently from the frozen ones. "
                "Record that with `earmark amend DESIGN --reason TEXT`"
            )
        by_provider = unlocked_adapters(design, environ)
        self.adapters = {name: by_provider[seat.provider] for name, seat in design.seats.items()}
        self._parameters: dict[tuple[str, str, int], bytes] = {}

    def request(self, cell: Cell, messages: bytes, max_tokens: int, *, in_batch: bool = False) -> Request:
        adapter, seat = self.adapters[cell.seat], self.design.seats[cell.seat]
        if max_tokens != seat.max_tokens:  # a longer reply needs more time and room
            seat = replace(seat, max_tokens=max_tokens)
        key = (cell.seat, cell.instrument, max_tokens)
        if key not in self._parameters:
            instrument = self.design.instruments.get(cell.instrument)
            schema, weighted = (reply_schema(instrument), instrument.weighted) if instrument else (None, False)
            self._parameters[key] = adapter.parameters(seat, max_tokens, schema, weighted)
        request = adapter.chat(seat, self._parameters[key], messages, in_batch=in_batch)
        size = prompt_bytes(decode_messages(messages)) if cell.sources else cell.prompt_bytes
        return replace(adapter.with_ceiling(request, seat, size), cell=cell)
