"""What docs/format.md promises, and that the first format's files still open."""

import csv
import hashlib
import json
import shutil
import subprocess
import sys
from base64 import b64decode

import pytest
from jsonschema import Draft202012Validator

from earmark import analysis
from earmark.ledger.format import events
from tests.golden.make import GENERATED, GOLDEN, generated
from tests.support import ROOT, nanos

BUNDLE = GOLDEN / "bundle"
EXPECTED = json.loads((GOLDEN / "expected.json").read_bytes())


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def plain_verifier(folder):
    command = [sys.executable, "-I", "-S", GOLDEN / "plain_verifier.py", folder]  # no installed package is in reach
    return subprocess.run(command, capture_output=True, text=True)


def test_the_golden_bundle_verifies():
    found = analysis.verify(BUNDLE, expect=[EXPECTED["frozen"], EXPECTED["closed"]])

    assert nanos(found.spend.billed) == nanos(found.spend.committed) == EXPECTED["marketplace_bill"]
    assert [anchor.kind for anchor in found.anchors] == ["frozen", "closed"]


def test_the_golden_ledger_replays_and_exports_the_same_log(tmp_path):
    ledger = shutil.copy(GOLDEN / "ledger.sqlite", tmp_path)

    assert analysis.audit("harbour", ledger=ledger).head == EXPECTED["closed"]
    with (BUNDLE / "scores.csv").open(encoding="utf-8", newline="") as file:
        published = [row["value"] for row in csv.DictReader(file)]
    assert [str(row["value"] or "") for row in analysis.scores("harbour", ledger=ledger)] == published
    analysis.export("harbour", tmp_path / "again", ledger=ledger)
    for path in (BUNDLE / "events.jsonl", *BUNDLE.glob("contents/*")):
        assert (tmp_path / "again" / path.relative_to(BUNDLE)).read_bytes() == path.read_bytes()


def test_a_standard_library_verifier_agrees_with_the_marketplace():
    result = plain_verifier(BUNDLE)

    assert result.returncode == 0, result.stderr
    assert f"head {EXPECTED['closed']}, {EXPECTED['marketplace_bill']} nano-dollars" in result.stdout


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("events.jsonl", b'"amount":2500000', b'"amount":1500000'),
        ("spend.csv", b",0.002,billed", b",0.001,billed"),
        ("contents/answers.jsonl", b": 2}", b": 7}"),
    ],
)
def test_the_standard_library_verifier_can_fail(tmp_path, name, old, new):
    copy = shutil.copytree(BUNDLE, tmp_path / "copy")
    (copy / name).write_bytes((BUNDLE / name).read_bytes().replace(old, new, 1))

    assert "FAILED" in plain_verifier(copy).stderr


def test_the_schemas_and_vectors_are_current():
    on_disk = {path.name: path.read_bytes() for path in GENERATED.iterdir()}

    assert on_disk == generated(), "run `python -m tests.golden.make`"


def test_the_golden_bundle_meets_the_schemas():
    def validator(name):
        return Draft202012Validator(json.loads((GENERATED / f"{name}.schema.json").read_bytes()))

    logged, facts = lines(BUNDLE / "events.jsonl"), lines(BUNDLE / "contents/facts.jsonl")
    validator("bundle").validate(json.loads((BUNDLE / "bundle.json").read_bytes()))
    for event in logged:
        validator("event").validate(event)
    for content in facts:
        validator("content").validate(content)
        name = "cells" if content["ref"] in logged[0]["body"]["registration"]["cells"] else "items"
        validator(name).validate(json.loads(content["text"]))
    assert not validator("event").is_valid(logged[-1] | {"kind": "released"})


def test_the_vectors_follow_the_documented_formulas():
    vectors = json.loads((GENERATED / "vectors.json").read_bytes())

    for vector in vectors["contents"]:
        line, data = json.loads(vector["line"]), bytes.fromhex(vector["data"])
        assert data == (line["text"].encode() if "text" in line else b64decode(line["base64"]))
        assert hashlib.sha256(bytes.fromhex(line["salt"]) + data).hexdigest() == line["ref"]
    head = bytes(32)
    for line in vectors["chain"]["lines"]:
        event, body = json.loads(line), line.partition(',"body":')[2][:-2]
        head = hashlib.sha256(head + f"example\n{event['kind']}\n{event['at']}\n{body}".encode()).digest()
        assert head.hex() == event["hash"]
    assert vectors["money"]["worst_case"] == 1250 * ((500 + 1024) * 2 + 200 * 12)
    assert vectors["money"]["estimate"] == 1250 * (120 * 2 + 7 * 12)


def test_the_format_page_names_every_kind_of_event():
    page = (ROOT / "docs" / "format.md").read_text(encoding="utf-8")

    assert [kind for kind in events.KINDS if f"`{kind}`" not in page] == []
