"""Every state has its true cause and next step on the page and in the list, and only buttons that do something."""

import re
import shlex
import sqlite3
import subprocess
from contextlib import closing

import pytest
from playwright.sync_api import expect

from earmark.dispatcher import commands
from earmark.dispatcher.simulator import Marketplace
from earmark.ledger.errors import Refused
from tests.dispatcher.daemon.live_page import MARKUP, confirm, fault_named_in, judge, serving, visit
from tests.serving import HELLO, until
from tests.support import EARMARK, Study, closed_port, rates_four, seat

LONG = "long " * 9000


def standing(page):
    return page.get_by_role("region", name="Where it stands")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def situation(served, study):
    return served.view(study, "/situation")[study.id]


def test_a_run_at_its_cap_says_why_and_goes_on_once_reconcile_has_released_a_hold(page, served):
    seats = {"P1": seat(max_tokens=1000)}
    study = served.study("unmetered", "plain", seats=seats, budget={"cap": "0.02"}, concurrency=1)
    result = study.run()
    assert (result.stop, situation(served, study)["steps"]) == ("cap", result.next_steps)
    page.goto(f"{served.url}/#token={served.token}")
    row = page.get_by_role("listitem").filter(has_text=re.compile(rf"^{study.id}\s"))
    expect(row).to_contain_text(re.compile(f"at its cap.*{re.escape(result.note[1:])}.*Next: earmark reconcile"))

    row.get_by_role("link").click()
    expect(standing(page)).to_contain_text(result.note[1:])
    expect(standing(page)).to_contain_text("is held for 1 call that ended with no known cost")
    assert button(page, f"Resume {study.id}").count() == 0
    button(page, "Reconcile").click()
    page.get_by_role("dialog").get_by_role("button", name="Reconcile").click()
    expect(standing(page)).to_contain_text("1 call newly matched")
    expect(standing(page)).to_contain_text("the next one fits now")
    expect(standing(page)).not_to_contain_text("raise the limit")
    assert study.status().spend.held == "0"

    button(page, f"Resume {study.id}").click()
    confirm(page, "the bill came")
    expect(page.get_by_role("heading", level=1)).to_contain_text("complete")
    expect(page.get_by_role("region", name="History")).to_contain_text("Run startedthe bill came")


@pytest.mark.parametrize(
    ("texts", "changes", "label", "cause", "step"),
    [
        ((LONG,), {"seats": {"P1": seat(cap="0.01"), "P2": seat()}}, "at a seat's cap", "cap of seat P1", "its `cap`"),
        (("a", "b"), {"budget": {"stop_at": "0.000001"}}, "at its stop line", "reaches the stop line", "the limit"),
        ((LONG,), {"budget": {"join": ["small"]}}, "at a shared budget", "shared budget small", "earmark budget"),
        (("a", "timeout"), {}, "calls failed", "1 failed", "earmark retry"),
        (("prose",) * 7, {}, "invalid replies", "first 5 replies are all invalid", "--seat P1` buys more"),
    ],
)
def test_the_page_gives_the_steps_that_the_cli_gives(served, texts, changes, label, cause, step):
    served.study().perform(commands.SetBudget("small", "0.01"))
    study = served.study(*texts, **changes)
    result = study.run()
    assert "zebra" not in served.get(study, "/situation").text
    study.perform(commands.Reveal(study.id))
    found = situation(served, study)

    assert (found["label"], found["tone"], found["steps"]) == (label, "warning", result.next_steps)
    assert cause in " ".join(found["causes"]) and step in " ".join(found["steps"])
    assert "run" not in found["offers"]
    listed = [(one["seat"], one["state"], one["count"], one["reason"]) for one in found["missing"]]
    assert listed == [(one.seat, one.state, len(one.cells), one.reason) for one in result.missing]


def test_each_retry_on_the_page_sends_again(page, served):
    study = served.study("plain", "timeout")
    study.run()
    visit(page, served, study)
    for attempt in (3, 4):
        button(page, "Retry failed cells").click()
        confirm(page, "")
        expect(page.get_by_role("row").filter(has=button(page, f"Attempt {attempt}"))).to_contain_text("504")


def test_a_reason_of_spaces_is_none(page, served):
    study = served.unfinished()
    visit(page, served, study)
    button(page, "Reveal scores").click()
    page.get_by_label("Reason").fill("   ")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("Give a reason")
    with pytest.raises(Refused, match="give a reason"):
        study.perform(commands.Reveal(study.id, "\t\u200b"))
    study.cli("pause", study.id, "--reason", "  ")
    served.http.post(f"/api/experiments/{study.id}/close", json={"reason": " \n"}).raise_for_status()
    assert [one["body"]["reason"] for one in study.events("paused", "closed", "scores_revealed")] == ["", ""]


def test_a_gate_and_a_control_give_no_score_away(page, served):
    check = {"instrument": "quality", "where": {"id": "part/0"}}
    check["checks"] = [{"item": "part/0", "measure": "clarity", "at_most": 3}]
    stages = [
        check | {"name": "control", "kind": "control"},
        check | {"name": "check", "kind": "gate", "seats": ["P1"]},
        {"name": "rate", "instrument": "quality", "where": {"id": "part/1"}},
    ]
    study = served.study("plain", LONG, seats={"P1": seat(), "P2": seat()}, stages=stages, budget={"cap": "0.05"})
    assert any("at most 3" in group.reason for group in study.run().missing)
    visit(page, served, study)
    button(page, "1 dropped").click()
    expect(page.get_by_label("The chosen attempt")).to_contain_text("halted by gate check")
    expect(standing(page)).to_contain_text("halted by gate check")
    expect(page.locator("main")).not_to_contain_text(re.compile("at most 3|missed the checks of control"))
    study.perform(commands.Reveal(study.id))
    expect(standing(page)).to_contain_text("at most 3")


def test_a_blocking_finding_is_read_without_a_reveal_and_its_command_works(page, served):
    study = served.study("plain", seats={"C": seat("acme/critic", role="critic")}, critic={"seat": "C"})
    study.run()
    visit(page, served, study)
    expect(standing(page)).to_contain_text(f"A flaw. {MARKUP}")
    assert "A flaw" in served.view(study, "/attempt", number=1)["texts"]["Answer"]
    assert button(page, f"Resume {study.id}").count() == 0
    _, *arguments = shlex.split(page.locator(".finding code").first.inner_text())
    subprocess.run([EARMARK, *arguments], check=True, capture_output=True)
    expect(button(page, f"Resume {study.id}")).to_be_visible()
    assert study.events("scores_revealed") == []


def test_a_gateway_that_refuses_calls_says_why(page, served):
    study = served.study(budget={"cap": "0.0001"}).edit(stages=None, instruments=None, items=None)
    headers = {"authorization": f"Bearer {study.json('gateway', study.path)['api_key']}"}
    assert served.http.post("/v1/chat/completions", json=HELLO, headers=headers).status_code == 402
    visit(page, served, study)
    expect(page.get_by_role("heading", level=1)).to_contain_text("refusing calls")
    expect(standing(page)).to_contain_text(re.compile("did not fit a cap.*1insufficient_quota.*Raise the limit"))

    study.amend(budget={"cap": "1"})
    served.http.post("/v1/chat/completions", json=HELLO, headers=headers).raise_for_status()
    expect(standing(page)).to_contain_text("It is open for calls")


def test_a_wait_for_a_provider_is_told(page, served):
    with closed_port() as nobody:
        study = served.study("plain", providers={"market": {"base_url": f"http://127.0.0.1:{nobody.getsockname()[1]}"}})
        study.cli("run", study.path, "--detach")
        visit(page, served, study)
        expect(standing(page)).to_contain_text(re.compile("Waiting for the provider of seat P1.*goes on by itself"))
        study.perform(commands.Pause(study.id))


def test_an_empty_ledger_a_dead_daemon_its_restart_and_the_call_left_in_doubt(page, tmp_path):
    ledger = tmp_path / "ledger.sqlite"
    with Marketplace(judge=judge, faults=fault_named_in) as market:
        with serving(ledger, market) as first:
            page.goto(f"{first.url}/#token={first.token}")
            expect(page.locator("main")).to_contain_text(re.compile(f"{re.escape(str(ledger))}.*earmark init"))
            study = first.study("stall")
            study.cli("run", study.path, "--detach")
            until(lambda: market.arrived)
            visit(page, first, study)
        expect(page.get_by_role("alert")).to_contain_text(re.compile("not answering.*earmark serve --ledger"))

        with serving(ledger, market, port=first.url.rpartition(":")[2]) as second:
            expect(page.locator("main")).to_contain_text(re.compile("daemon has restarted.*earmark serve --link"))
            page.get_by_label("Owner token").fill(second.token)
            page.keyboard.press("Enter")
            expect(page.get_by_role("heading", level=1)).to_contain_text("calls in doubt")
            expect(standing(page)).to_contain_text(f"earmark retry {study.id} --in-doubt")
            button(page, "Retry cells in doubt").click()
            confirm(page, "it was lost")
            expect(button(page, "Attempt 2")).to_be_visible()


def test_a_copy_and_a_damaged_log_are_told(page, tmp_path):
    with Marketplace(judge=rates_four) as market:
        study, other = (
            Study(tmp_path / name, market, id=name, ledger=tmp_path / "l.sqlite") for name in ("one", "two")
        )
        study.cli("freeze", study.path)
        other.run()
        with closing(sqlite3.connect(study.ledger)) as original, closing(sqlite3.connect(tmp_path / "copy")) as copy:
            original.backup(copy)
            for (trigger,) in copy.execute(
                "SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = 'events'"
            ).fetchall():
                copy.execute(f"DROP TRIGGER {trigger}")
            copy.execute("UPDATE events SET hash = x'00' WHERE seq = (SELECT max(seq) FROM events)")
            copy.commit()
        with serving(tmp_path / "copy", market) as served:
            page.goto(f"{served.url}/#token={served.token}")
            expect(page.locator("main")).to_contain_text(re.compile("paused: a copy.*Nothing is sent.*earmark resume"))
            page.get_by_role("link", name=re.compile("^two damaged")).click()
            expect(standing(page)).to_contain_text("earmark audit two")
