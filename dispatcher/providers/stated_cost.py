"""What a reply says that it cost, where that is not known to be the bill. It can raise an estimate, never lower it."""

from collections.abc import Mapping

from earmark.dispatcher.providers.loose_json import Json, as_nanos, as_object

TICK_EXPONENT = -10  # xAI's unit
_KEYS = ("cost", "total_cost", "estimated_cost")
_HEADER = "x-litellm-response-cost"


def stated_cost(body: Json, headers: Mapping[str, str]) -> int | None:
    """The highest figure in any of the places where compatible servers and proxies put one."""
    usage = as_object(body.get("usage"))
    figures = [as_nanos(usage[key]) for key in _KEYS if key in usage]
    if type(cost := usage.get("cost")) is dict:
        figures.append(as_nanos(cost.get("total_cost")))
    if "cost_in_usd_ticks" in usage:
        figures.append(as_nanos(usage["cost_in_usd_ticks"], TICK_EXPONENT))
    if usage.get("is_byok") is True:  # `cost` is then only the marketplace's fee
        upstream = as_object(usage.get("cost_details")).get("upstream_inference_cost")
        figures.append((as_nanos(cost) or 0) + (as_nanos(upstream) or 0))
    if _HEADER in headers:
        figures.append(as_nanos(headers[_HEADER]))
    return max(filter(None, figures), default=None)
