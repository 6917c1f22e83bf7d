"""Surplus Intelligence: sellers behind an order book. It has a discount floor, and no price ceiling that works."""

import re
from collections.abc import Sequence
from datetime import date, timedelta
from urllib.parse import quote

from earmark.dispatcher.http.messages import Request, Response, Send, is_loopback
from earmark.dispatcher.providers.address import ProviderAddress, ProviderDefaults, host_of
from earmark.dispatcher.providers.bills import BillRow, looked_up, read_export, settled_cost
from earmark.dispatcher.providers.completions import REFUSAL_STATUSES, ChatCompletions, error_code
from earmark.dispatcher.providers.lookups import find_each, look_up
from earmark.dispatcher.providers.loose_json import Json, as_nanos, as_object, parse
from earmark.dispatcher.providers.outcome import ProviderReply
from earmark.dispatcher.providers.pricing.bounds import Bound
from earmark.dispatcher.providers.pricing.surplus import MICRO_EXPONENT, order_book_bound, read_order_book
from earmark.dispatcher.providers.safe_text import INADMISSIBLE, PROVIDER, admit
from earmark.ledger.design import Price, Provider, Seat
from earmark.ledger.errors import Refused
from earmark.ledger.format.events import Offer

_FLOOR_NOT_MET = "minimum_discount_not_met"
_NO_ROUTE = (_FLOOR_NOT_MET, "no_sellers_for_model", "no_healthy_sellers", "unsupported_provider")


class Surplus(ChatCompletions):
    defaults = ProviderDefaults("https://api.surplusintelligence.ai/v1", "SURPLUS_API_KEY")
    is_marketplace = True
    has_bills = True

    def __init__(self, name: str, provider: Provider, address: ProviderAddress) -> None:
        super().__init__(name, provider, address)
        self._root = self.base_url.removesuffix("/v1")
        if re.search(r"[^/]/min[0-9]+$", self._root):
            raise Refused(f"providers.{name}.base_url: take the /min part out, and give each seat a `min_discount`.")

    def _parameters(self, seat: Seat, max_tokens: int, schema: Json | None) -> Json:
        return super()._parameters(seat, max_tokens, schema) | {"provider": seat.pin}

    def _chat_url(self, seat: Seat) -> str:
        floor = "" if seat.min_discount is None else f"/min{seat.min_discount}"
        return f"{self._root}{floor}/v1/chat/completions"

    def _read_dialect(self, response: Response, body: Json, reading: ProviderReply) -> None:
        # The body's `id`, `provider`, `cost` and `usage.cost` are the seller's, not the marketplace's.
        reading.stated_cost = None  # it is up to 13 times the charge
        reading.request_id = (
            response.headers.get("x-request-id") or _stated("request-id", response, body) or body.get("request_id")
        )
        reading.provider = _stated("provider-family", response, body)
        charges = as_object(body.get("usage")).get("buyer_cost_micro"), _stated("buyer-cost-micro", response, body)
        known = [nanos for charge in charges if (nanos := as_nanos(charge, MICRO_EXPONENT)) is not None]
        reading.cost = max(known, default=None)
        if _stated("truncated", response, body) in (1, "1", "true"):
            reading.finish = "length"
        if reading.error is None:
            return

        code, sellers_tried = error_code(body), _stated("marketplace-attempts", response, body)
        if code in _NO_ROUTE:
            reading.cause = "no_route"
        elif response.status == 402 and not self._credentials:
            reading.cause = "bad_key"
        if sellers_tried in (None, 0, "0"):
            unrouted = code == _FLOOR_NOT_MET or (code in _NO_ROUTE and sellers_tried is not None)
            reading.before_inference = unrouted or response.status in REFUSAL_STATUSES

    def offer_request(self, seat: Seat) -> Request:
        return Request("GET", f"{self._root}/api/markets/{quote(seat.model)}", {})

    def read_offer(self, seat: Seat, response: Response) -> Offer | None:
        if response.broke or response.status != 200 or seat.price is None:
            return None
        for listing in read_order_book(seat, parse(response.body)):
            if listing.ready and all(listing.discounted(seat.min_discount)):
                # The cheapest seller gets the call, so a dearer one within the bounds would be no protection.
                for_input, for_output = listing.prices
                if for_input > seat.price.input or for_output > seat.price.output:
                    return None
                name = admit(listing.provider, PROVIDER, self.scrubber) or INADMISSIBLE
                return Offer(name, Price(input=for_input, output=for_output))
        return None

    async def _bound(self, seat: Seat, send: Send) -> Bound:
        return order_book_bound(seat, await self._fetch_catalogue(self.offer_request(seat).url, send))

    async def fetch_bills(self, request_ids: Sequence[str], first_day: str, last_day: str, send: Send) -> list[BillRow]:
        """The export gives most rows in one request. The request log has those that it still lacks."""
        exported = await self._fetch_export(first_day, last_day, send)
        rows = {row.request_id: row for row in exported or ()}

        async def find(request_id: str) -> BillRow | None:
            url = f"{self._root}/v1/requests/{quote(request_id, safe='')}"
            response = await self._ask_account(url, send, key_is_good=exported is not None)
            record = parse(response.body)
            if response.status != 200 or "buyer_cost_micro" not in record:
                return None
            cost = settled_cost(as_nanos(record["buyer_cost_micro"], MICRO_EXPONENT), record.get("settlement_status"))
            facts = record.get("model"), record.get("created_at"), record.get("input_tokens")
            return looked_up(request_id, cost, *facts, "Surplus's request log")

        lacking = [each for each in request_ids if each.strip(".") and (each not in rows or rows[each].cost is None)]
        return list((rows | {row.request_id: row for row in await find_each(lacking, find)}).values())

    async def _fetch_export(self, first_day: str, last_day: str, send: Send) -> list[BillRow] | None:
        # Whether `to` is inclusive is not documented, and a call can settle after midnight.
        until = date.fromisoformat(last_day) + timedelta(days=1)
        url = f"{self._root}/v1/buyer/usage/export?format=csv&from={date.fromisoformat(first_day)}&to={until}"
        response = await self._ask_account(url, send)
        if response.status in (301, 302, 303, 307, 308):
            signed = self._download_url(response.headers.get("location", ""))
            response = await look_up(Request("GET", signed, {}), send)  # another host may serve it, so no key is sent
        if response.broke or response.status != 200:
            return None
        text = self.scrubber.scrub(response.body).decode("utf-8-sig", errors="replace")
        return read_export("Surplus's export", text) if text.strip() else []

    def _download_url(self, location: str) -> str:
        if location.startswith("/") and not location.startswith("//"):
            location = "/".join(self._root.split("/")[:3]) + location
        host = host_of(location)
        if host and (is_loopback(self.host) if is_loopback(host) else location.lower().startswith("https:")):
            return location
        raise Refused(
            f"providers.{self.name}: {self.host} put its export at an address that is not https, or is on this "
            "machine. Download the export yourself, and reconcile from the file."
        )


def _stated(name: str, response: Response, body: Json) -> object:
    """An x-si header's value. A slow call has sent its headers early, and puts these in the body."""
    moved = as_object(body.get("surplus"))
    return moved.get(name.replace("-", "_"), moved.get(f"x-si-{name}", response.headers.get(f"x-si-{name}")))


ADAPTER = Surplus
