"""What an export holds, and what it must never hold."""

import csv
import json
import random
import sqlite3
from contextlib import closing

import pytest

from earmark import analysis, dispatcher
from earmark.analysis.bundle.files import content_line, read_content_line
from earmark.analysis.bundle.reader import open_bundle
from earmark.dispatcher import commands
from earmark.dispatcher.simulator import Fault, Marketplace, Model, on_calls
from earmark.ledger.design import Provider
from earmark.ledger.errors import Refused
from earmark.ledger.format.content import Content, unpack
from earmark.ledger.format.events import Responded
from tests.analysis.bundle.forging import files, read_events
from tests.golden.study import NOTICES, PROTOCOL, TEMPLATE
from tests.serving import gateway_study, serving
from tests.support import KEY, Study, rates_four


def holding(folder, text):
    spellings = {text.encode(), json.dumps(text)[1:-1].encode()}
    return [name for name, data in files(folder).items() if any(one in data for one in spellings)]


def test_the_same_log_gives_the_same_bytes(harbour, tmp_path):
    run = harbour.spawn("export", harbour.id, "--sqlite", "--out", tmp_path / "again")  # with another hash seed
    for name in ("a.zip", "b.zip"):
        harbour.cli("export", harbour.id, "--out", tmp_path / name)

    assert run.communicate()[1] == ""
    assert files(tmp_path / "again") == files(harbour.bundle)
    assert (tmp_path / "a.zip").read_bytes() == (tmp_path / "b.zip").read_bytes()
    assert analysis.verify(tmp_path / "a.zip").head == harbour.closed


def test_reading_commands_take_a_bundle_with_no_ledger(harbour, tmp_path, monkeypatch):
    stranger = Study(tmp_path)
    monkeypatch.chdir(harbour.folder)

    assert stranger.json("audit", "published") == harbour.json("audit", harbour.id)
    assert stranger.json("scores", harbour.bundle) == harbour.json("scores", harbour.id)
    assert NOTICES["plain"] in stranger.cli("log", harbour.bundle, "--attempt", 2).output
    stranger.cli("report", harbour.bundle, "--out", tmp_path / "report")
    written, published = files(tmp_path / "report"), files(harbour.bundle / "report")
    assert {name: written.pop(name) for name in published} == published
    assert set(written) == {"figures/clarity.svg", "tables/clarity.csv", "tables/clarity.tex"}
    assert "A pass does not prove" in stranger.cli("verify", "published").output
    assert not stranger.ledger.exists()


def test_the_tables_hold_the_verdicts_and_the_spend(harbour):
    def rows(name):
        with (harbour.bundle / name).open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    assert {row["name"]: row["verdict"] for row in rows("verdicts.csv")} == {"clear": "held", "superb": "failed"}
    assert [row["committed"] for row in rows("spend.csv")] == ["0.002"] * 9
    amendment = json.loads((harbour.bundle / "design/amendment-1.json").read_bytes())
    assert (amendment["design"]["budget"]["cap"], amendment["protocol"]) == ("0.06", PROTOCOL)
    with closing(sqlite3.connect(f"file:{harbour.bundle / 'projections.sqlite'}?immutable=1", uri=True)) as database:
        assert database.execute("SELECT count(*) FROM scores").fetchone() == (len(rows("scores.csv")),)


def test_frictionless_and_rocrate_accept_it(harbour, monkeypatch):
    import frictionless
    from rocrate.rocrate import ROCrate

    monkeypatch.chdir(harbour.bundle)
    report = frictionless.validate("datapackage.json")
    package, crate = frictionless.Package("datapackage.json"), ROCrate(harbour.bundle)

    assert report.valid, report.flatten(["type", "message"])
    assert len(package.get_table_resource("scores").read_rows()) == len(harbour.scores())
    assert (package.licenses[0]["name"], package.contributors[0]["title"]) == ("CC0-1.0", "The earmark project")
    assert (crate.license, crate.root_dataset["author"][0]["name"]) == ("CC0-1.0", "The earmark project")
    assert {part.id for part in crate.data_entities} == {resource.path for resource in package.resources}


@pytest.mark.parametrize("kind", ["openai", "openrouter", "surplus", "anthropic"])
def test_no_secret_is_in_any_byte_of_an_export(tmp_path, kind):
    secrets = ["acct_7Q2LmX", "someone@example.org", "https://files.example.org/x?sig=9f3ab1", "balance-41.07"]
    faults = [fault for fault in Fault if fault not in (Fault.STALL, Fault.ENDLESS, Fault.WRONG_MODEL)]
    options = {"secrets": secrets, "echo_in_answer": True, "other_work": 2}
    plan = on_calls({2 * number: fault for number, fault in enumerate(faults, 1)})
    with Marketplace(judge=rates_four, faults=plan, any_model=Model(), **options) as market:
        other = Study(tmp_path / "other", market, id="unrelated-study", items=1, ledger=tmp_path / "ledger.sqlite")
        other.perform(commands.SetBudget("day", "987.654"))
        dispatcher.freeze(other.path, ledger=other.ledger)
        check = {"name": "lint", "command": f"echo {tmp_path}"}
        study = Study(tmp_path, market, kind=kind, items=2 * len(faults), checks=[check])
        printed = ""
        while study.status().cells.pending if printed else True:
            result = study.cli("run", study.path, exit_code=3)
            printed += result.output + study.cli("resume", study.id).output
        if kind in ("openrouter", "surplus"):
            (tmp_path / "bill.csv").write_text(market.bill_csv(kind))
            printed += study.cli("reconcile", study.id, tmp_path / "bill.csv").output
    study.perform(commands.Resolve(study.id, 2, "0.001", "From the invoice.", evidence=secrets[0]))
    study.cli("export", study.id, "--out", tmp_path / "out", "--sqlite")

    with closing(sqlite3.connect(study.ledger)) as ledger:
        packs = ledger.execute("SELECT attached FROM events WHERE attached NOTNULL UNION ALL SELECT data FROM packs")
        stored = b"".join(content.data for (pack,) in packs for content in unpack(pack).values())
    assert all(secret.encode() in stored for secret in secrets)
    assert KEY.encode() not in stored + printed.encode() + b"".join(p.read_bytes() for p in tmp_path.glob("ledger*"))
    for secret in (KEY, *secrets, str(tmp_path), market.url(kind), "unrelated-study", "987.654"):
        assert holding(tmp_path / "out", secret) == [], secret
    numbers = [event["event"] for event in read_events(tmp_path / "out")]
    assert numbers == list(range(1, len(numbers) + 1)) != [event["seq"] for event in study.events()]
    assert "not closed" in study.cli("verify", tmp_path / "out").output
    assert "not closed" in (tmp_path / "out/README.md").read_text()


@pytest.mark.parametrize(
    ("address", "published"),
    [
        ("https://gateway.ai.example.com/v1/4c1d9e/main/openai", "*://*.example.com/*"),
        ("https://Our-Lab.openai.example.net:8443/v1", "*://*.example.net/*"),
        ("https://example.org/api/v1", "*://example.org/*"),
        ("http://127.0.0.1:8000/v1", "*://127.0.0.1/*"),
        ("http://192.0.2.7:8000/v1", "*://*/*"),
        ("http://[2001:db8::1]/v1", "*://*/*"),
        ("http://lab-box/v1", "*://*/*"),
    ],
)
def test_an_address_is_published_only_as_its_domain(address, published):
    assert Provider(kind="openai", base_url=address).public_url == published


@pytest.mark.parametrize(
    ("withhold", "gone", "kept"),
    [
        ("materials", [NOTICES["ferry"], NOTICES["plain"], NOTICES["café"]], [TEMPLATE, PROTOCOL]),
        ("prompts", [TEMPLATE], [NOTICES["ferry"], PROTOCOL]),
        ("protocol", [PROTOCOL], [TEMPLATE, NOTICES["ferry"]]),
        ("Answers, reasoning", ["is all I can say", "Three notices are few"], [TEMPLATE, NOTICES["ferry"]]),
    ],
)
def test_what_is_withheld_is_in_no_file_and_the_rest_replays(harbour, tmp_path, withhold, gone, kept):
    harbour.cli("export", harbour.id, "--out", tmp_path, "--sqlite", "--withhold", withhold)

    assert all(holding(harbour.bundle, text) for text in gone)
    assert [holding(tmp_path, text) for text in gone] == [[]] * len(gone)
    assert all(holding(tmp_path, text) for text in kept)
    found = analysis.verify(tmp_path, expect=harbour.closed)
    assert found.spend == harbour.audit().spend
    assert f"Withheld: {', '.join(found.withheld)}" in (tmp_path / "README.md").read_text()
    if "answers" in found.withheld:
        assert {row["value"] for row in analysis.scores(tmp_path)} == {None}
        assert any("answers are withheld" in line for line in found.unchecked)
    else:
        assert analysis.scores(tmp_path) == harbour.scores()


def test_reasoning_goes_with_the_materials_and_so_does_a_quoting_answer(tmp_path):
    text = "Gulls wheel over the slipway while the last trawler noses in past the green buoy."
    items = [{"id": "long", "text": text}, {"id": "short", "text": "Fog."}]
    with Marketplace(judge=lambda question: question.text + '\n{"clarity": 4}', echo_in_answer=True) as market:
        study = Study(tmp_path, market, items=items)
        study.run()

    whole = study.json("export", study.id, "--out", tmp_path / "whole")
    less = study.json("export", tmp_path / "whole", "--out", tmp_path / "less", "--withhold", "materials")
    assert "contents/reasoning.jsonl" in set(whole["files"]) - set(less["files"])
    assert (less["readings"], holding(tmp_path / "less", text), holding(tmp_path / "less", "Fog.")) == (2, [], [])


def test_any_bytes_survive_a_content_line():
    chance = random.Random(7)
    for data in (b"", b"\x00", b"\xed\xa0\x80", *(chance.randbytes(chance.randrange(9)) for _ in range(3000))):
        content = Content.of(data)
        line = content_line(1, content.ref, content)
        assert len(line.splitlines()) == 1
        assert read_content_line(line) == (1, content.ref, content)


def test_any_unicode_survives_the_round_trip(tmp_path):
    chance = random.Random(7)
    odd = [
        "\x00",
        "\r\n",
        "\u2028\u0085",
        "\ufeff\uffff",
        '","body":{}}\n',
        "</script>",
        "=1+1",
        "\U0010ffff",
        "e\u0301",
    ]
    odd += [
        "".join(chr(chance.choice([chance.randrange(0xD800), chance.randrange(0xE000, 0x110000)])) for _ in range(9))
        for _ in range(12)
    ]
    odd = [f"{text} Score: 4" for text in odd]  # a row of invalid replies would pause the seat
    with Marketplace(judge=lambda question: odd[question.number - 1]) as market:
        study = Study(tmp_path, market, items=len(odd), title="<b>\u2028`x`", authors=["\x1b[2J"])
        study.edit(instruments={"quality": {"pattern": r"Score: (\d)"}}).run()
    study.perform(commands.Close(study.id, "".join(odd)))
    analysis.export(study.id, tmp_path / "out.zip", ledger=study.ledger, sqlite=True)

    assert analysis.verify(tmp_path / "out.zip").closed
    with open_bundle(tmp_path / "out.zip") as bundle:
        replies = [entry for entry in bundle.entries() if isinstance(entry.event, Responded)]
        assert [bundle.content(entry.event.answer, entry.seq).data for entry in replies] == [
            one.encode() for one in odd
        ]


def test_an_export_overwrites_nothing_and_a_refused_one_leaves_nothing(harbour, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")

    assert "already exists" in harbour.cli("export", harbour.id, "--out", tmp_path, exit_code=2).output
    for source, options in (("nothing", {}), (harbour.id, {"withhold": ["facts"]})):
        with pytest.raises(Refused):
            analysis.export(source, tmp_path / "out", ledger=harbour.ledger, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_diff_finds_what_changed_and_nothing_else(harbour, tmp_path):
    with Marketplace(
        judge=lambda q: '{"clarity": 2}' if "Grade: Passage number 1" in q.text else rates_four(q)
    ) as market:
        first = Study(tmp_path / "a", market, items=3, ledger=tmp_path / "ledger.sqlite")
        second = Study(tmp_path / "b", market, items=4, ledger=first.ledger, id="again", budget={"cap": "2"})
        first.run()
        second.edit(instruments={"quality": {"prompt": "Grade: {{ text }}"}}).run()
    analysis.export("again", tmp_path / "again", ledger=first.ledger, withhold="prompts")

    found = first.json("diff", first.id, second.id)
    assert found["design"] == [{"place": "budget.cap", "a": "1.00", "b": "2"}]
    assert [pair["place"] for pair in found["wording"]] == ["instruments.quality.prompt"]
    assert (found["items"]["same"], found["items"]["only_b"], len(found["prompts"]["changed"])) == (3, 1, 3)
    assert found["scores"]["changed"] == [{"place": "rate/i1/P1/p1/clarity", "a": 4, "b": 2}]
    assert "+Grade: {{ text }}" in first.cli("diff", first.id, second.id).output
    withheld = first.json("diff", first.id, tmp_path / "again")
    assert (withheld["prompts"]["unknown"], withheld["wording_withheld"]) == (3, ["templates"])
    same = analysis.diff(harbour.id, harbour.bundle, ledger=harbour.ledger)
    assert [same.design, same.wording, same.providers, same.spend, same.scores.changed] == [[]] * 5


def test_the_report_quotes_no_evidence_from_withheld_materials(tmp_path):
    measures = {"menace": {"range": [0, 3]}}
    marking = {
        "kind": "annotation",
        "prompt": "Mark: {{ units }}",
        "units": "scenes",
        "measures": measures,
        "evidence": {},
    }
    with Marketplace(judge=lambda _: '{"rows": [{"unit": "1", "menace": 2, "menace_refs": ["u1s1"]}]}') as market:
        items = [{"id": "story", "scenes": ["The lighthouse went dark."]}]
        stages = [{"name": "mark", "instrument": "marking"}]
        study = Study(tmp_path, market, items=items, instruments={"marking": marking}, stages=stages)
        study.run()
    study.cli("export", study.id, "--out", tmp_path / "whole")
    study.cli("export", study.id, "--out", tmp_path / "less", "--withhold", "materials", "--sqlite")

    assert "report/report.html" in holding(tmp_path / "whole", "lighthouse")
    assert holding(tmp_path / "less", "lighthouse") == []
    assert [(row["value"], row["evidence"]) for row in analysis.scores(tmp_path / "less")] == [(2, ("u1s1",))]


def test_a_gateway_export_names_no_user_and_no_key(tmp_path):
    chat = {"model": "acme/judge", "messages": [{"role": "user", "content": "Is the ferry late?"}]}
    with Marketplace() as market, serving(tmp_path / "ledger.sqlite") as daemon:
        study = gateway_study(tmp_path, market)
        key = study.json("gateway", study.path)["api_key"]
        with daemon.client(key) as client:
            client.post("/v1/chat/completions", json=chat | {"user": "user-5521", "metadata": {"org": "org-8810"}})
        study.cli("export", study.id, "--out", tmp_path / "out")

    assert market.requests[0].question.body["user"] == "user-5521"
    assert holding(tmp_path / "out", "Is the ferry late?") == ["contents/prompts.jsonl"]
    assert [holding(tmp_path / "out", text) for text in ("user-5521", "org-8810", key, KEY)] == [[]] * 4
    assert analysis.verify(tmp_path / "out").spend == study.status().spend
