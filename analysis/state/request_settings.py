"""What a seat sends besides its prompt, in a form that two registrations can be compared by."""

from typing import Any

import msgspec

from earmark.ledger.format.events import Registration


def request_settings(registration: Registration, seat_name: str, instrument: str) -> dict[str, Any]:
    """The price ceiling is left out: it follows the catalogue from day to day, and shapes no answer."""
    design, requests = registration.design, registration.requests[seat_name]
    seat, body = design.seats[seat_name], msgspec.json.decode(requests.get(instrument, requests[""]))
    if isinstance(routing := body.get("provider"), dict):
        routing.pop("max_price", None)
    kind = design.providers[seat.provider].kind
    return {**body, "the provider's kind": kind, "pin": seat.pin, "min_discount": seat.min_discount}
