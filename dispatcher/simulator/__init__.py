"""A simulated marketplace that keeps its own bill.

It shares no code with the ledger, so its bill is an independent account to judge the ledger's against. `Marketplace`
serves it on loopback; `Market.handle` is the same marketplace as a plain function, with no network.
"""

from earmark.dispatcher.simulator.batches import BatchFate
from earmark.dispatcher.simulator.faults import Fault, at_random, every, on_calls
from earmark.dispatcher.simulator.market import Market
from earmark.dispatcher.simulator.models import Endpoint, Model, Offer, Tier, Window
from earmark.dispatcher.simulator.question import Question
from earmark.dispatcher.simulator.records import Arrival, Charge
from earmark.dispatcher.simulator.server import Marketplace
from earmark.dispatcher.simulator.wire import Delivery, Reply, Request

__all__ = [
    "Arrival",
    "BatchFate",
    "Charge",
    "Delivery",
    "Endpoint",
    "Fault",
    "Market",
    "Marketplace",
    "Model",
    "Offer",
    "Question",
    "Reply",
    "Request",
    "Tier",
    "Window",
    "at_random",
    "every",
    "on_calls",
]
