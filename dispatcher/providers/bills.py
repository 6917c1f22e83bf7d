"""A marketplace's bill, a row for each request, from a saved file or a downloaded export."""

import re
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from pathlib import Path

from msgspec import Struct, structs

from earmark.dispatcher.providers.loose_json import as_count, as_text
from earmark.ledger.errors import Refused
from earmark.ledger.money import MAX_DOLLARS, is_amount, to_nanos
from earmark.ledger.tables import Row, Table, read_table
from earmark.ledger.tables.columns import ColumnNames, Spellings
from earmark.ledger.tables.delimited import read_delimited
from earmark.ledger.tables.times import read_times

# A marketplace's own name comes before the plain one.
_IDS = ("generation_id", "request_id")
_COSTS = ("buyer_cost_usd", "cost_total", "cost", "spend")
_OWN_KEY_COST = "byok_usage_inference"
_REQUIRED = (_IDS, _COSTS)
_WANTED = (
    *_IDS,
    *_COSTS,
    _OWN_KEY_COST,
    "currency",
    "created_at",
    "settlement_status",
    ("model", "model_permaslug"),
    ("input_tokens", "tokens_prompt", "prompt_tokens"),
)
BILL_ROLES = {
    "request_id": _IDS,
    "cost": _COSTS,
    **{role: (role,) for role in ("currency", "created_at", "model", "input_tokens")},
}
_SETTLED = ("", "accrued", "settled", "confirmed")
_US_DOLLARS = ("", "USD", "USDC", "US$", "$", "US DOLLAR", "US DOLLARS")
_NO_REQUEST = ("", "total", "totals", "grand total", "sum")
# A count has no fraction, so a mark before three digits can only group thousands.
_COUNT = re.compile(r"([0-9]{1,9}|[0-9]{1,3}(?:[.,'\s][0-9]{3}){1,2})(?:[.,]00?)?")


class BillRow(Struct, frozen=True, gc=False):
    request_id: str
    cost: int | None  # nano-dollars, own-key usage included; None where the bill does not say yet
    model: str | None = None
    at: datetime | None = None
    prompt_tokens: int | None = None
    place: str = ""


def read_bill(path: Path, columns: Mapping[str, str] | None = None) -> list[BillRow]:
    """Read an export of either marketplace, or a plain `request_id,cost`, whole or not at all.

    `columns` names the column of any of BILL_ROLES. No other column is then taken for that role.
    """
    named = dict(columns or {})
    if unknown := set(named) - set(BILL_ROLES):
        raise Refused(f"a bill has no role {min(unknown)!r}; its roles are {', '.join(BILL_ROLES)}")
    if len(set(named.values())) < len(named):
        raise Refused("one column cannot have two roles in a bill")
    replaced = {name for role in named for name in BILL_ROLES[role]}
    required: list[Spellings] = [BILL_ROLES[role] for role in ("request_id", "cost") if role not in named]
    required += named.values()
    wanted = [one for one in _WANTED if (one if isinstance(one, str) else one[0]) not in replaced]
    table = read_table(path, required, wanted, explain=lambda _: "Name it with --column cost=NAME or request_id=NAME.")
    if named:
        keys = {name: name for name in table.columns if name not in replaced and name not in named.values()}
        keys |= {column: role for role, column in named.items()}
        rows = [
            Row(row.line, {keys[key]: cell for key, cell in row.values.items() if key in keys}) for row in table.rows
        ]
        table = structs.replace(table, columns=tuple(keys.values()), rows=rows)
    return _rows(table)


def read_export(name: str, text: str) -> list[BillRow]:
    return _rows(read_delimited(Path(name), text, ColumnNames(_REQUIRED, _WANTED)))


def looked_up(request_id: str, cost: int | None, model: object, at: object, tokens: object, place: str) -> BillRow:
    """A row from the values of a provider's JSON."""
    return BillRow(request_id, cost, as_text(model) or None, read_times([at])[0], as_count(tokens), place)


def settled_cost(cost: int | None, status: object) -> int | None:
    """Not all of Surplus's statuses are known, and a 0 under a strange one may only mean "not yet"."""
    return None if cost == 0 and _text(status).lower() not in _SETTLED else cost


def _rows(table: Table) -> list[BillRow]:
    if not table.rows:
        return []
    id_column = next(name for name in _IDS if name in table.columns)
    costs = _costs(table, next(name for name in _COSTS if name in table.columns))
    own_key_costs = _costs(table, _OWN_KEY_COST)
    found: dict[str, BillRow] = {}
    for row, cost, own_key_cost, at in zip(table.rows, costs, own_key_costs, table.times("created_at"), strict=True):
        values = row.values
        request_id = _text(values.get(id_column))
        if request_id.lower() in _NO_REQUEST:
            continue
        if (currency := _text(values.get("currency"))).upper() not in _US_DOLLARS:
            raise Refused(f"{table.place(row)}: the currency is {currency[:20]!r}. Give the bill in US dollars.")
        nanos = None if cost is None else to_nanos(cost) + (to_nanos(own_key_cost) if own_key_cost else 0)
        bill_row = BillRow(
            request_id,
            settled_cost(nanos, values.get("settlement_status")),
            _text(values.get("model")) or None,
            at,
            _count(_text(values.get("input_tokens"))),
            table.place(row),
        )
        first = found.setdefault(request_id, bill_row)
        if first is not bill_row and _facts(first) != _facts(bill_row):
            raise Refused(
                f"{bill_row.place}: request {request_id[:100]!r} is also on {first.place}, with other figures. "
                "Keep the row that is right, or export the bill again."
            )
    if not found:
        raise Refused(f"{table.place(table.rows[0])}: no row has a {id_column}. Export the bill of single requests.")
    return list(found.values())


def _costs(table: Table, column: str) -> list[Decimal | None]:
    if column not in table.columns:
        return [None] * len(table.rows)
    costs = table.decimals(column)
    for row, cost in zip(table.rows, costs, strict=True):
        if cost is not None and not is_amount(cost):
            raise Refused(
                f"{table.place(row)}: {column} is {cost}, and a cost must be from 0 to {MAX_DOLLARS:,} dollars. "
                "Give each request what was paid for it in the end."
            )
    return costs


def _count(text: str) -> int | None:
    """Token counts only help to suggest a row for a call in doubt, so an odd one does not refuse the bill."""
    match = _COUNT.fullmatch(text)
    return None if match is None else int(match[1] if match[1].isdecimal() else re.sub(r"\D", "", match[1]))


def _facts(row: BillRow) -> tuple[object, ...]:
    return row.cost, row.model, row.at, row.prompt_tokens


def _text(value: object) -> str:
    return "" if value is None else str(value).strip()
