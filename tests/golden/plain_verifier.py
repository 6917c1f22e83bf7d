"""Checks a bundle's chain, contents and spend by docs/format.md, with nothing but the standard library.

python plain_verifier.py BUNDLE
"""

import base64
import csv
import hashlib
import json
import sys
from collections import Counter
from decimal import Decimal
from pathlib import Path


def require(holds, fault):
    if not holds:
        sys.exit(f"FAILED: {fault}")


def nanos(dollars):
    return Decimal(dollars) * 10**9


def check(folder):
    manifest, contents = json.loads((folder / "bundle.json").read_bytes()), {}
    require(manifest["format"] in (1, 2), "an unknown format")
    for path in folder.glob("contents/*.jsonl"):
        for one in map(json.loads, path.read_bytes().splitlines()):
            salt = bytes.fromhex(one["salt"])
            data = one["text"].encode() if "text" in one else base64.b64decode(one["base64"])
            require(len(salt) == 16 and hashlib.sha256(salt + data).hexdigest() == one["ref"], f"content {one['ref']}")
            contents[one["ref"]] = data

    head, number, seat_of, by_attempt, by_seat = bytes(32), 0, {}, Counter(), Counter()
    for number, line in enumerate((folder / "events.jsonl").read_bytes().splitlines(), 1):
        event, stored = json.loads(line), line[line.index(b',"body":') + 8 : -1]
        kind, body = event["kind"], event["body"]
        head = hashlib.sha256(head + f"{manifest['id']}\n{kind}\n{event['at']}\n".encode() + stored).digest()
        require((event["event"], event["hash"]) == (number, head.hex()), f"the hash of event {number}")
        require((kind == "frozen") == (number == 1), "the freeze comes first, once")
        if kind in ("frozen", "amended"):
            design, seats = body["registration"]["design"], {}
            for ref in body["registration"]["cells"]:
                for stage, condition, item, seat, pass_, order, revision, *_ in json.loads(contents[ref]):
                    seats[f"{stage}{condition and ':' + condition}/{item}/{seat}/p{pass_}{order}/r{revision}"] = seat
        if kind in ("reserved", "released"):
            attempt, change = body["attempt"], body["amount"] if kind == "reserved" else -body["amount"]
            for_a_call = kind == "reserved" and body.get("reason", "call") == "call"
            if for_a_call:
                seat_of[attempt] = seats[body["cell"]] if "cell" in body else body["gateway"]["seat"]
            by_attempt[attempt] += change
            by_seat[seat := seat_of[attempt]] += change
            for cap, spent in (design["budget"]["cap"], by_seat.total()), (design["seats"][seat]["cap"], by_seat[seat]):
                require(not for_a_call or cap is None or spent < nanos(cap) + 1, f"event {number} passes a cap")
    require((number, head.hex()) == (manifest["events"], manifest["head"]), "the chain ends elsewhere")

    with (folder / "spend.csv").open(encoding="utf-8", newline="") as file:
        published = {int(row["attempt"]): nanos(row["committed"]) for row in csv.DictReader(file)}
    require(published == dict(by_attempt), "spend.csv differs from the events")
    print(f"{number} events, head {head.hex()}, {by_seat.total()} nano-dollars committed")


if __name__ == "__main__":
    check(Path(sys.argv[1]))
