"""`python -m tests.golden.make` writes the JSON Schemas and test vectors in docs/format/.

The golden ledgers and bundles were written by 0.1.0, and are never made again.
"""

from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import msgspec

from earmark.analysis.bundle.files import ContentLine, Manifest, content_line, event_line, pretty
from earmark.ledger.design import Price
from earmark.ledger.format import events
from earmark.ledger.format.cells import Cell, ItemFacts
from earmark.ledger.format.chain import GENESIS, Entry, link
from earmark.ledger.format.content import Content
from earmark.ledger.rules.tariff import Tariff
from tests.support import ROOT

GOLDEN = Path(__file__).parent
GENERATED = ROOT / "docs" / "format"
_DRAFT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def event_schema():
    kinds = events.KINDS
    bodies, definitions = msgspec.json.schema_components(kinds.values())
    properties = {
        "event": {"type": "integer", "minimum": 1},
        "kind": {"enum": list(kinds)},
        "at": {"type": "string", "pattern": r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$"},
        "hash": {"type": "string", "pattern": "^[0-9a-f]{64}$"},
        "body": {"type": "object"},
    }
    by_kind = [
        {"if": {"properties": {"kind": {"const": kind}}}, "then": {"properties": {"body": body}}}
        for kind, body in zip(kinds, bodies, strict=True)
    ]
    line = {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
    return {"title": "A line of events.jsonl"} | line | {"allOf": by_kind, "$defs": definitions}


def vectors():
    salt = bytes(range(16))
    contents = [Content(salt, data) for data in (b"A", b"", "caf\u00e9\n".encode(), b"\xff\x00")]
    usage = events.Usage(prompt=120, completion=7, total=127)
    tariff = Tariff(Price(input=Decimal(2), output=Decimal(12)), Fraction(1, 4), 1024, Fraction(0), 0, "bill")
    worst_case, estimate = tariff.worst_case(500, 200), tariff.estimate(usage, "stop", 200)
    attempt = [
        events.Reserved(1, worst_case, "rate/i1/P1/p1/r1"),
        events.Dispatched(1),
        events.Responded(1, contents[0].ref, contents[3].ref, finish="stop", usage=usage),
        events.Released(1, worst_case - estimate, "estimated"),
    ]
    head, lines, at = GENESIS, [], "2027-01-31T18:00:00.000Z"
    for number, event in enumerate(attempt, 1):
        kind, body = events.KIND_NAMES[type(event)], msgspec.json.encode(event)
        head = link(head, "example", kind, at, body)
        lines.append(event_line(Entry(number, number, kind, at, body, head, None, event)).decode())
    return {
        "contents": [{"data": one.data.hex(), "line": content_line(3, one.ref, one).decode()} for one in contents],
        "chain": {"id": "example", "previous": GENESIS.hex(), "lines": lines},
        "money": {
            "price": {"input": "2", "output": "12"},
            "headroom": "0.25",
            "framing": 1024,
            "prompt_bytes": 500,
            "max_tokens": 200,
            "worst_case": worst_case,
            "usage": usage,
            "estimate": estimate,
        },
    }


def generated():
    types = {"bundle": Manifest, "content": ContentLine, "cells": list[Cell], "items": list[ItemFacts]}
    schemas = {"event": event_schema()} | {name: msgspec.json.schema(one) for name, one in types.items()}
    files = {f"{name}.schema.json": pretty(_DRAFT | schema) for name, schema in schemas.items()}
    return files | {"vectors.json": pretty(vectors())}


if __name__ == "__main__":
    GENERATED.mkdir(exist_ok=True)
    for name, data in generated().items():
        (GENERATED / name).write_bytes(data)
