"""A design as the log holds it.

Every key of format 1 is written out, so that a later change of its default cannot alter a frozen design. Any other key
is written only when set, so that a design which does not use it needs no release that knows it. The default of such a
key must therefore mean "as before this key existed", for ever.
"""

from functools import cache
from typing import Any

from msgspec import NODEFAULT, structs

from earmark.ledger.design.base import Part

# By the class that declares them. This is a record of format 1: never add to it.
_FORMAT_1_KEYS = {
    "Analysis": "inference seed resamples confidence",
    "Annotation": "units measures unit_key span_length span_prefix evidence pattern structured",
    "Bar": "at_least at_most above below equals",
    "Blinding": "banned barred_families author_field",
    "Budget": "cap stop_at join headroom framing allowance",
    "Choice": "arms order labels tie gold pattern structured",
    "Claim": "figure where minus rows sql failed_gate failed_check rule verdict all any not_",
    "Condition": "instrument arms values",
    "Criterion": "text each beside qualifies voids fails excludes_from replaces",
    "Critic": "seat prompt required_above",
    "Design": (
        "id budget title authors license protocol forecasts limits labels items covariates concurrency "
        "providers seats instruments conditions stages blinding failures critic checks reuse analysis "
        "subsets figures predictions criteria"
    ),
    "Evidence": "min max source on_zero missing_list",
    "Failures": "retries retry_refusals on_failure length_retry_tokens",
    "Figure": (
        "statistic title note descriptive of subset where without by chooses invalid between match "
        "absolute floor against raters chance alternative query"
    ),
    "FixtureCheck": "item unit measure minus chooses",
    "MaterialCheck": "name command timeout",
    "Measure": "range units evidence_key",
    "Minus": "figure where times",
    "Prediction": "text given fails_if beside",
    "Price": "input output request",
    "Provider": (
        "kind base_url api_key_env allow_http timeout max_reply_bytes requests_per_minute tokens_per_minute limit_field"
    ),
    "Rating": "scales pattern structured",
    "Reasoning": "effort max_tokens",
    "Reference": "item unit",
    "Reuse": "experiment items prompts scores",
    "Seat": (
        "provider model max_tokens price aliases role family temperature top_p seed stop reasoning "
        "reasoning_allowance pin pin_aliases min_discount cap accounting on_failure length_retry_tokens"
    ),
    "Stage": (
        "name kind instrument conditions seats passes imported items where once_per scored shown order_by "
        "slot_by separator seat_by_seat barrier at_cap checks"
    ),
    "Prompted": "prompt system",
}


def written(value: object) -> Any:
    """A design, or any part of one, as values for msgspec to encode."""
    if isinstance(value, Part):
        config = value.__struct_config__
        members = {} if config.tag_field is None else {config.tag_field: config.tag}
        for name, key, unwritten in _keys(type(value)):
            if (member := getattr(value, name)) != unwritten:
                members[key] = written(member)
        return members
    if isinstance(value, dict):
        return {key: written(member) for key, member in value.items()}
    return [written(member) for member in value] if isinstance(value, tuple | list) else value


@cache
def _keys(part: type[Part]) -> list[tuple[str, str, object]]:
    """Each field's name, its key in the log, and the value at which it is left out."""
    always = {name for base in part.__mro__ for name in _FORMAT_1_KEYS.get(base.__name__, "").split()}
    return [
        (field.name, field.encode_name, NODEFAULT if field.name in always else _default(field))
        for field in structs.fields(part)
    ]


def _default(field: structs.FieldInfo) -> object:
    return field.default if field.default_factory is NODEFAULT else field.default_factory()
