"""The report says what the log says, the same way every time, and other people's text stays text in it."""

import csv
import io
import json
import re
import sqlite3
from html.parser import HTMLParser

import pandas
import pytest
from markdown_it import MarkdownIt

from earmark import analysis
from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.figures.sql_tables import TABLES, write_projections
from earmark.analysis.state.replay import Replay
from earmark.analysis.text import write_csv
from earmark.dispatcher.simulator import Fault, Marketplace, on_calls
from earmark.ledger.store.reader import Log
from tests.analysis.imported import Imported
from tests.support import ROOT, Study, rates_four, seat

HOSTILE = '</script><img src=x onerror="alert(1)"> | [a](http://example.com) `b` *c* www.example.com \x1b[31m'
RULES = {
    "figures": {"mean": {"by": ["item", "seat"]}, "valid": {"statistic": "count"}},
    "predictions": {"P": {"figure": "mean", "at_least": 4}},
    "criteria": {"F": {"sql": "SELECT count(*) FROM scores WHERE value IS NULL", "above": 0}},
}


def report(study, *options, source=None):
    out = study.folder / "report"
    study.cli("report", source or study.id, "--out", out, *options)
    return {path.suffix[1:]: path.read_text() for path in out.glob("report.*")}


def tags(html):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(html)
    return found


def packs(html):
    return [json.loads(text) for text in re.findall(r'<script type="application/json">(.*?)</script>', html)]


def test_the_same_chain_gives_the_same_bytes_from_a_shared_ledger_and_a_bundle(tmp_path):
    with Marketplace(judge=rates_four, faults=on_calls({9: Fault.BILLED_504})) as market:
        other = Study(tmp_path / "other", market, id="other")
        other.run()
        study = Study(tmp_path / "own", market, ledger=other.ledger, seats={"P2": seat()}, **RULES)
        study.run()
        study.amend(title="A new title")
    first = report(study)
    study.cli("export", study.id, "--out", tmp_path / "bundle")

    assert first == report(study) == report(study, source=tmp_path / "bundle")
    assert not any(str(tmp_path) in text for text in first.values())
    numbers = json.loads(first["json"])
    assert numbers["status"]["spend"] == study.json("audit", study.id)["spend"]
    assert numbers["spend"]["committed_over_time"][-1][1] == numbers["status"]["spend"]["committed"]
    (missing,) = numbers["missing"]
    for text in (first["html"], first["md"]):
        assert all(part in text for part in (missing["cells"][0], "HTTP 504", study.status().head, "1 of 12 cells"))


def test_withheld_answers_are_shown_as_withheld_and_decide_nothing(tmp_path):
    with Marketplace(judge=lambda question: '{"clarity": 4, "why": "a secret reason"}') as market:
        study = Study(tmp_path, market, protocol="A secret plan.", **RULES)
        study.run()
    assert all(words in report(study)["html"] for words in ("a secret reason", "A secret plan."))
    study.cli("export", study.id, "--out", tmp_path / "bundle", "--withhold", "answers", "--withhold", "protocol")
    files = report(study, source=tmp_path / "bundle")

    assert not any("secret" in text for text in files.values())
    assert "[withheld]" in packs(files["html"])[1][0]
    assert {one["verdict"] for one in json.loads(files["json"])["registered"]["verdicts"]} == {"indeterminate"}


def test_hostile_text_stays_text(tmp_path):
    name = "=" + HOSTILE.partition("\x1b")[0].strip()
    with Marketplace(judge=lambda question: HOSTILE) as market:
        study = Study(tmp_path, market, items=[{"id": name, "text": "x"}], **RULES)
        study.edit(title=HOSTILE, labels=[HOSTILE], limits=[f"# {HOSTILE}", "---"], protocol=f"```\n{HOSTILE}")
        study.edit(predictions={"P": {"text": HOSTILE}}).run()
        study.amend(reason=f"- {HOSTILE}", authors=[HOSTILE])
    files = report(study)

    found = tags(files["html"])
    assert not [tag for tag, attributes in found if tag == "img" or {"onerror", "src"} & set(attributes)]
    assert all(attributes["href"].startswith("#") for tag, attributes in found if tag == "a")
    index, (strings, _) = packs(files["html"])
    assert index["items"] == [name] and HOSTILE in strings
    rendered = {tag for tag, _ in tags(MarkdownIt("commonmark").enable("table").render(files["md"]))}
    assert "table" in rendered and not rendered & {"img", "a", "script", "em", "hr"}
    assert "\x1b" not in files["md"] + files["html"] + study.cli("report", study.id, "--out", tmp_path).output
    (row,) = csv.DictReader(io.StringIO(study.cli("scores", study.id, "--csv").stdout))
    assert (row["item"], row["value"], study.scores()[0]["item"]) == (f"'{name}", "", name)


def test_an_amendment_shows_the_result_as_frozen_and_as_of_shows_the_past(tmp_path):
    with Marketplace(judge=lambda question: "Score: 5") as market:
        study = Study(tmp_path, market, items=5, **RULES)
        study.run()
    before, last = report(study), study.status().events
    study.amend("the replies are prose", instruments={"quality": {"pattern": r"Score: (\d)"}})
    after = report(study)

    assert "| P | indeterminate | held |" in after["md"] and "Seen by then: 5 scored replies" in after["md"]
    assert report(study, "--as-of", last) == before
    assert "not sent" in report(study, "--as-of", 1)["md"]


def test_the_result_as_frozen_is_the_one_in_force_only_until_the_analysis_is_amended(tmp_path):
    with Marketplace(judge=lambda question: "5") as market:
        study = Study(tmp_path, market, items=5, **RULES)
        study.run()
    frozen = json.loads(report(study)["json"])["registered"]
    study.amend("more at once", concurrency=13)
    found = json.loads(report(study)["json"])
    assert found["as_frozen"] == found["registered"] == frozen

    study.amend("a higher bar", predictions={"P": {"at_least": 6}})
    found = json.loads(report(study)["json"])
    assert found["as_frozen"] == frozen != found["registered"]


def test_an_amendment_that_renames_the_scale_of_imported_scores_still_gives_a_report(tmp_path):
    study = Imported(tmp_path).rate(a=[4, 5])
    study.amend(instruments={"quality": {"scales": {"clarity": None, "fluency": [1, 7]}}})

    assert "Imported ratings" in report(study)["md"]


def test_a_score_leads_to_the_text_that_it_cites(tmp_path):
    instrument = {
        "kind": "annotation",
        "prompt": "{{ units }}",
        "units": "turns",
        "span_length": 6,
        "measures": {"tone": {"range": [0, 3]}},
        "evidence": {},
    }
    with Marketplace(judge=lambda question: '{"rows": [{"unit": 1, "tone": 2, "tone_refs": ["u1s2"]}]}') as market:
        study = Study(tmp_path, market, items=[{"id": "a", "turns": ["Hello there!"]}]).edit(instruments=None)
        study.edit(instruments={"quality": instrument}).run()

    assert {"unit 1, tone: 2", "u1s2: there!"} <= set(packs(report(study)["html"])[1][0])


def test_a_design_with_no_stages_has_a_report(tmp_path):
    study = Study(tmp_path, stages=None)
    study.cli("freeze", study.path)

    assert "No call was made." in report(study)["md"]
    assert "cannot be written" in study.cli("report", study.id, "--out", study.path / "below", exit_code=2).stderr


def test_the_projections_are_those_of_the_manual_and_add_up(tmp_path):
    with Marketplace(judge=rates_four) as market:
        study = Study(tmp_path, market)
        study.run()
    connection = sqlite3.connect(":memory:")
    with Log(study.ledger) as log:
        write_projections(ScoreSet(Replay.of(log.chain(study.id))), connection)

    assert connection.execute("SELECT sum(committed) FROM attempts").fetchone() == (market.bill,)
    assert pandas.read_sql("SELECT * FROM scores", connection).value.sum() == 24
    assert list(pandas.DataFrame(analysis.scores(study.id, ledger=study.ledger))) == list(TABLES["scores"])
    manual = (ROOT / "docs" / "analysis.md").read_text()
    assert all(
        f"| `{name}` | {', '.join(columns)} |" in manual for name, columns in TABLES.items() if "earlier" not in name
    )


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", "  =1", "\uff1d1"])
def test_formulas_are_inert_in_csv_and_numbers_stay_numbers(text):
    stream = io.StringIO(newline="")
    write_csv([text], [[text], [-3], ["-0.25"]], stream)
    stream.seek(0)

    assert list(csv.reader(stream)) == [[f"'{text}"], [f"'{text}"], ["-3"], ["-0.25"]]


def test_a_formula_far_down_a_long_csv_is_inert_and_the_other_rows_are_untouched():
    rows = [[f"item {number}", number, None] for number in range(2500)]
    stream = io.StringIO(newline="")
    write_csv(["item", "n", "note"], [*rows, ["=1", 1, "a"]], stream)
    stream.seek(0)

    assert list(csv.reader(stream))[1:] == [*([item, str(n), ""] for item, n, _ in rows), ["'=1", "1", "a"]]
