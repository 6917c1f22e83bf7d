"""The marketplaces' per-request bills, as CSV."""

import csv
import io
from collections.abc import Container, Iterable

from earmark.dispatcher.simulator.faults import Fault
from earmark.dispatcher.simulator.records import Charge, dollars

_COLUMNS = {
    "openrouter": "generation_id,created_at,cost_total,cost_web_search,cost_cache,cost_file_processing,"
    "byok_usage_inference,tokens_prompt,tokens_completion,tokens_reasoning,tokens_cached,model_permaslug,"
    "provider_name,variant,cancelled,streamed,user,finish_reason_raw,finish_reason_normalized,generation_time_ms,"
    "time_to_first_token_ms",
    "surplus": "request_id,created_at,model,input_tokens,output_tokens,buyer_cost_usd,direct_cost_usd,"
    "settlement_status,tx_hash",
}


def export(kind: str, charges: Iterable[Charge], blank: Container[str] = (), private: str = "") -> str:
    """Rows whose request id is in `blank` have no cost. `private` fills the column that identifies the account."""
    if kind not in _COLUMNS:
        raise ValueError(f"only {' and '.join(_COLUMNS)} have a per-request export, not {kind!r}")
    text = io.StringIO()
    text.write(_COLUMNS[kind] + "\n")
    row, style = (_surplus_row, csv.unix_dialect) if kind == "surplus" else (_openrouter_row, csv.excel)
    writer = csv.DictWriter(text, _COLUMNS[kind].split(","), dialect=style, lineterminator="\n")
    writer.writerows(row(charge, charge.request_id not in blank, private) for charge in charges)
    return text.getvalue()


def _openrouter_row(charge: Charge, priced: bool, private: str) -> dict[str, object]:
    row: dict[str, object] = {
        "generation_id": charge.request_id,
        "created_at": charge.created_at.replace("T", " ").removesuffix("Z"),
        "tokens_prompt": charge.prompt_tokens,
        "tokens_completion": charge.output_tokens,
        "model_permaslug": charge.model,
        "provider_name": charge.provider,
        "variant": "standard",
        "cancelled": "false",
        "user": private,
    }
    if priced and charge.fault is Fault.OWN_KEY:
        row |= {"cost_total": "0", "byok_usage_inference": dollars(charge.nanos)}
    elif priced:
        row["cost_total"] = dollars(charge.nanos)
    return row


def _surplus_row(charge: Charge, priced: bool, private: str) -> dict[str, object]:
    return {
        "request_id": charge.request_id,
        "created_at": charge.created_at,
        "model": charge.model,
        "input_tokens": charge.prompt_tokens,
        "output_tokens": charge.output_tokens,
        "buyer_cost_usd": dollars(charge.nanos, 6) if priced else "",
        "direct_cost_usd": dollars(charge.direct_nanos, 6),
        "settlement_status": "accrued",
        "tx_hash": private,
    }
