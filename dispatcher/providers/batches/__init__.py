"""The batch APIs of OpenAI and Anthropic. Nothing here touches the network."""

from earmark.dispatcher.http.messages import is_loopback
from earmark.dispatcher.providers.adapter import Adapter
from earmark.dispatcher.providers.batches.anthropic import AnthropicBatches
from earmark.dispatcher.providers.batches.api import BatchApi
from earmark.dispatcher.providers.batches.openai import OpenAIBatches
from earmark.ledger.design import Design, Seat
from earmark.ledger.errors import Refused

_APIS: dict[str, type[BatchApi]] = {"openai": OpenAIBatches, "anthropic": AnthropicBatches}


def batch_api(adapter: Adapter, seat: Seat) -> BatchApi:
    return _APIS[adapter.provider.kind](adapter, seat)


def has_batches(adapter: Adapter) -> bool:
    """Other hosts speak the same dialects, but not with the same discount or the same rules for what is billed."""
    return adapter.provider.kind in _APIS and adapter.host == adapter.defaults.host


def check_batch_seat(design: Design, name: str, adapter: Adapter) -> None:
    if not design.seats[name].batch:
        return
    if not (has_batches(adapter) or (adapter.provider.kind in _APIS and is_loopback(adapter.host))):
        raise Refused(
            f"seats.{name}.batch: batches go only to OpenAI's and Anthropic's own APIs, and provider {adapter.name} "
            f"is of kind {adapter.provider.kind} at {adapter.host}. Take `batch` out, or move the seat to one of those."
        )
    if not design.stages:
        raise Refused(
            f"seats.{name}.batch: a gateway's callers wait for replies, and a batch can take a day. Take `batch` out."
        )
