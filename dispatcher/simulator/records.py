"""The marketplace's own account of what arrived and what it charged, and its per-request bills as CSV."""

import csv
import io
from collections import Counter
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from earmark.dispatcher.simulator.faults import Fault
from earmark.dispatcher.simulator.question import Question

NANOS_A_DOLLAR = 10**9

_COLUMNS = {
    "openrouter": "generation_id,created_at,cost_total,cost_web_search,cost_cache,cost_file_processing,"
    "byok_usage_inference,tokens_prompt,tokens_completion,tokens_reasoning,tokens_cached,model_permaslug,"
    "provider_name,variant,cancelled,streamed,user,finish_reason_raw,finish_reason_normalized,generation_time_ms,"
    "time_to_first_token_ms",
    "surplus": "request_id,created_at,model,input_tokens,output_tokens,buyer_cost_usd,direct_cost_usd,"
    "settlement_status,tx_hash",
}


def dollars(nanos: int, places: int = 9) -> str:
    """Exact, provided that `nanos` has no digit beyond `places`."""
    whole, fraction = divmod(nanos, NANOS_A_DOLLAR)
    return f"{whole}.{f'{fraction:09d}'[:places]}"


@dataclass(slots=True)
class Arrival:
    """A chat request that arrived, whether or not it was accepted."""

    question: Question
    headers: Mapping[str, str]  # names in lower case
    path: str
    fault: Fault | None = None


@dataclass(slots=True)
class Charge:
    request_id: str
    model: str
    text: str  # the question's
    nanos: int
    fault: Fault | None = None
    disclosed: bool = True  # the request id was sent to the caller
    kind: str = "openai"
    provider: str = ""
    created: float = 0.0
    prompt_tokens: int = 0
    output_tokens: int = 0  # reasoning included
    direct_nanos: int = 0  # Surplus: the price without the discount
    lookups: int = 0

    @property
    def created_at(self) -> str:
        return datetime.fromtimestamp(self.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass
class Account:
    """With `itemised` off only totals are kept, and one small entry for each distinct prompt."""

    itemised: bool = True
    nanos: int = 0
    calls: int = 0
    paid_twice: int = 0
    charges: dict[str, Charge] = field(default_factory=dict)
    _times_paid: Counter[int] = field(default_factory=Counter)

    def add(self, charge: Charge) -> None:
        self.nanos += charge.nanos
        self.calls += 1
        prompt = hash((charge.model, charge.text))
        self._times_paid[prompt] += 1
        self.paid_twice += self._times_paid[prompt] == 2
        if self.itemised:
            self.charges[charge.request_id] = charge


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
