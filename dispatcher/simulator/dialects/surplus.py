"""Surplus: an order book of sellers, charges in whole micro-dollars, and a `usage.cost` that is not the bill."""

from decimal import Decimal
from math import ceil

import msgspec

from earmark.dispatcher.simulator.dialects.base import Declined, Problem, Route, Sale
from earmark.dispatcher.simulator.dialects.openai import OpenAIDialect
from earmark.dispatcher.simulator.faults import Fault
from earmark.dispatcher.simulator.generation import Generation
from earmark.dispatcher.simulator.models import Model, Offer, slug
from earmark.dispatcher.simulator.question import Question
from earmark.dispatcher.simulator.records import Charge, dollars
from earmark.dispatcher.simulator.wire import Json, Reply, Writer

SELLERS_FIGURE_FACTOR = 3


class SurplusDialect(OpenAIDialect):
    smallest_charge_nanos = 1000
    errors = {
        **OpenAIDialect.errors,
        Problem.NO_KEY: (402, "payment_required"),
        Problem.NO_CREDIT: (402, "insufficient_credit"),
        Problem.NO_MODEL: (404, "no_sellers_for_model"),
        Problem.NO_ROUTE: (404, "no_sellers_for_model"),
        Problem.DISCOUNT: (404, "minimum_discount_not_met"),
        Problem.UNHEALTHY: (503, "no_healthy_sellers"),
    }

    def request_id(self, now: float, unique: str) -> str:
        return f"01{unique.upper()}"

    def error_body(self, status: int, code: str, message: str, request_id: str | None) -> Json:
        return super().error_body(status, code, message, request_id) | {"request_id": request_id}

    def refusal(self, declined: Declined, writer: Writer, request_id: str) -> Reply:
        reply = super().refusal(declined, writer, request_id)
        reply.headers["x-si-marketplace-attempts"] = "0"
        return reply

    def route(self, question: Question, model: Model, generation: Generation, floor: int, now: float) -> Route:
        offers = [offer for offer in model.order_book() if offer.available and offer.trusted]
        if pin := question.body.get("provider"):
            pins = {slug(name) for name in msgspec.convert([pin] if isinstance(pin, str) else pin, list[str])}
            offers = [offer for offer in offers if pins & {slug(offer.provider), _offer_id(offer)}]
        if not offers:
            raise Declined(Problem.NO_ROUTE)
        if not (offers := [offer for offer in offers if offer.healthy]):
            raise Declined(Problem.UNHEALTHY)
        for offer in offers:
            if Decimal(offer.discount) >= floor:
                return Route(offer.provider, offer.input, offer.output, offer=offer)
        best = max(Decimal(offer.discount) for offer in offers)
        raise Declined(Problem.DISCOUNT, f"The best discount on offer is {best}%, below the minimum of {floor}%.")

    def envelope(self, sale: Sale, kind: str) -> Json:
        envelope = super().envelope(sale, kind) | {"provider": sale.charge.provider}
        if sale.charge.fault is Fault.SLOW:
            envelope["surplus"] = self._marketplace_values(sale)
        return envelope

    def headers(self, sale: Sale) -> dict[str, str]:
        values = {} if sale.charge.fault is Fault.SLOW else self._marketplace_values(sale)
        return super().headers(sale) | {f"x-si-{name.replace('_', '-')}": str(value) for name, value in values.items()}

    def usage(self, sale: Sale) -> Json:
        usage = super().usage(sale)
        usage["cost"] = Decimal(dollars(sale.charge.nanos * SELLERS_FIGURE_FACTOR))
        if sale.reports_cost:
            usage["buyer_cost_micro"] = sale.charge.nanos // 1000
        return usage

    def _marketplace_values(self, sale: Sale) -> Json:
        # In a body, only `truncated` (for x-si-truncated) has been seen; these names follow its pattern.
        values: Json = {"provider_family": slug(sale.charge.provider), "marketplace_attempts": 1}
        if sale.reports_cost:
            values["buyer_cost_micro"] = sale.charge.nanos // 1000
        return values


def order_book(name: str, model: Model) -> Json:
    offers = []
    for rank, offer in enumerate(model.order_book(), start=1):
        input_micros, output_micros = ceil(Decimal(offer.input) * 10**6), ceil(Decimal(offer.output) * 10**6)
        offers.append(
            {
                "id": _offer_id(offer),
                "provider": offer.provider,
                "rank": rank,
                "price_input_per_1m": input_micros,
                "price_output_per_1m": output_micros,
                "direct_input_per_1m": offer.direct(input_micros),
                "direct_output_per_1m": offer.direct(output_micros),
                "cost_multiplier": offer.multiplier,
                "cap_remaining": None,
                "available": offer.available,
                "healthy": offer.healthy,
                "trusted": offer.trusted,
            }
        )
    return {"model": name, "offers": offers}


def request_record(charge: Charge) -> Json:
    return {
        "id": charge.request_id,
        "request_id": charge.request_id,
        "created_at": charge.created_at,
        "model": charge.model,
        "input_tokens": charge.prompt_tokens,
        "output_tokens": charge.output_tokens,
        "buyer_cost_micro": charge.nanos // 1000,
        "direct_cost_micro": charge.direct_nanos // 1000,
        "settlement_status": "accrued",
    }


def _offer_id(offer: Offer) -> str:
    return f"offer-{slug(offer.provider)}-{offer.input}-{offer.output}"
