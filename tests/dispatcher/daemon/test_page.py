"""The live page and its routes, against a real daemon, the simulated marketplace and headless Chromium."""

import json
from collections import Counter

import httpx
from playwright.sync_api import expect

from earmark.dispatcher import commands
from tests.dispatcher.daemon.live_page import MARKUP, confirm, visit
from tests.support import Study, nanos, seat

STATES = {"v": "valid", "i": "invalid", "f": "failed", "d": "in_doubt", "s": "in_flight", "x": "dropped"}
STATES |= {"p": "pending"}


def last_amounts(view, key):
    return next(chart for chart in view["charts"] if chart["key"] == key)["points"][-1][1:]


def amounts(total):
    return [nanos(total.billed), nanos(total.estimated), nanos(total.held)]


def test_charts_and_grid_follow_the_audit_through_every_kind_of_change(served):
    served.study().perform(commands.SetBudget("grant", "5"))
    seats = {"P1": seat(), "P2": seat(cap="0.5")}
    study = served.study("plain", "markup", "timeout", "uncharged", seats=seats, budget={"join": ["grant"]})
    changes = [
        lambda: study.cli("freeze", study.path) and study.run(),
        lambda: study.perform(commands.Retry(study.id, start=False)),
        study.run,
        lambda: study.perform(commands.Reconcile(study.id)),
        lambda: study.amend(instruments={"quality": {"prompt": "Judge: {{ text }}"}}, budget={"cap": "2"}),
        study.run,
    ]
    for change in changes:
        change()
        view, audit = served.view(study), study.audit()
        assert last_amounts(view, "experiment") == last_amounts(view, "budget grant") == amounts(audit.spend)
        for name in seats:
            assert last_amounts(view, f"seat {name}") == amounts(audit.by_seat[name])
            states = Counter(STATES[letter] for letter in served.view(study, "/grid")["letters"][name])
            assert all(getattr(audit.seats[name].cells, state) == states[state] for state in STATES.values())
        listed = served.view(study, "/find")["attempts"]
        rows = [(row["number"], row["seat"], row["committed"], row["basis"]) for row in listed]
        assert rows == [(line.attempt, line.seat, line.committed, line.basis) for line in audit.lines[:-11:-1]]

    caps = {chart["key"]: [amount for _, amount in chart["caps"]] for chart in view["charts"]}
    assert (caps["experiment"], caps["seat P2"][-1]) == ([nanos("1"), nanos("2")], nanos("0.5"))
    assert served.view(study, "/attempt", number=1)["messages"] == [{"role": "user", "content": "Rate: plain"}]


def test_the_day_chart_adds_up_every_experiment(served):
    day = max(served.unfinished().audit().by_day)
    served.unfinished()
    audits = [
        Study(served.ledger.parent / "any", ledger=served.ledger, id=status["id"]).audit()
        for status in served.http.get("/api/experiments").json()
    ]
    each = [amounts(audit.by_day[day]) for audit in audits if day in audit.by_day]

    shared = served.http.get("/api/page/shared", params={"day": day}).json()
    assert last_amounts(shared, "day") == list(map(sum, zip(*each, strict=True)))


def test_a_gateway_has_attempts_but_no_cells(page, served):
    study = served.study().edit(stages=None, instruments=None, items=None)
    access = study.json("gateway", study.path)
    request = {"model": "acme/judge", "messages": [{"role": "user", "content": "Say markup"}]}
    headers = {"authorization": f"Bearer {access['api_key']}"}
    served.http.post("/v1/chat/completions", json=request, headers=headers).raise_for_status()

    visit(page, served, study)
    page.get_by_role("button", name="Attempt 1").click()
    inspector = page.get_by_label("The chosen attempt")
    expect(inspector).to_contain_text("Say markup")
    expect(inspector).to_contain_text(MARKUP)
    expect(inspector).to_contain_text(f"${study.status().spend.billed} billed")
    assert page.locator("canvas, img").count() == 0


def test_the_server_gives_no_score_of_an_unfinished_run_until_it_is_revealed(served):
    study = served.unfinished()
    hidden = served.view(study, "/attempt", number=1)
    assert (hidden["texts"], hidden["scores"]) == ({}, [])
    assert "clarity" not in json.dumps([hidden, served.view(study), served.view(study, "/cell", seat="P1", place=0)])
    assert "reveal" in served.get(study, "/report").json()["error"]

    served.http.post(f"/api/experiments/{study.id}/reveal", json={"reason": "a look"}).raise_for_status()
    shown = served.view(study, "/attempt", number=1)
    assert (shown["texts"], shown["scores"]) == ({"Answer": '{"clarity": 6}'}, [{"measure": "clarity", "value": 6}])


def test_bad_requests_are_refused_with_their_cause_and_none_is_answered_without_the_token(served):
    study = served.unfinished()
    for path, query, cause in [
        ("x", {}, "no experiment"),
        ("/attempt", {"number": "-1"}, "whole number"),
        ("/find", {"show": "all"}, "Invalid enum value"),
        ("/cell", {"id": "nothing"}, "no cell"),
        ("/attempt", {"number": 99}, "no attempt 99"),
        ("/attempt", {}, "no attempt 0"),
        ("/cell", {"seat": "P1", "place": 5}, "no cell"),
        ("/cell", {"seat": "P9", "place": 0}, "no cell"),
    ]:
        response = served.get(study, path, **query)
        assert response.is_client_error
        assert cause in response.json()["error"]
        assert httpx.get(response.url).status_code == 401

    shell = httpx.get(served.url)
    assert "unsafe" not in shell.headers["content-security-policy"]
    assert served.token not in shell.text


def test_the_token_is_pasted_or_linked_and_leaves_the_address_bar(page, served):
    page.goto(served.url)
    page.get_by_label("Owner token").fill("wröng")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("did not accept")
    page.get_by_label("Owner token").fill(f" {served.token} ")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Experiments")).to_be_visible()

    page.evaluate("sessionStorage.clear()")
    page.goto(f"{served.url}/#token={served.token}")
    expect(page).to_have_url(f"{served.url}/")
    page.reload()
    expect(page.get_by_role("heading", name="Experiments")).to_be_visible()


def test_by_keyboard_on_a_narrow_screen_a_reveal_is_recorded_and_markup_stays_text(page, served):
    study = served.unfinished()
    study.amend(MARKUP, budget={"cap": "0.06"})
    page.set_viewport_size({"width": 400, "height": 800})
    visit(page, served, study)
    inspector = page.get_by_label("The chosen attempt")
    page.locator("canvas").press("Enter")
    expect(inspector).to_contain_text("Hidden until the run is finished")
    page.keyboard.press("ArrowRight")
    expect(inspector).to_contain_text(f"Rate: markup {MARKUP}")

    inspector.get_by_role("button", name="Reveal scores").press("Enter")
    confirm(page, "to mend the parser")
    expect(inspector.get_by_text(MARKUP, exact=True)).to_be_visible()
    page.locator("canvas").press("ArrowRight")
    expect(inspector).to_contain_text(f"${study.audit().lines[2].committed} held")

    assert [event["body"]["reason"] for event in study.events("scores_revealed")] == ["to mend the parser"]
    expect(page.get_by_role("region", name="Amendments")).to_contain_text(MARKUP)
    assert page.locator("img, #injected").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_a_run_is_followed_paused_and_resumed_without_a_reload(page, served):
    study = served.study("plain", "stall", "plain again")
    study.cli("freeze", study.path)
    visit(page, served, study)
    corner = "canvas => canvas.getContext('2d').getImageData(5, 5, 1, 1).data.join()"
    pending_colour = page.locator("canvas").evaluate(corner)
    study.perform(commands.Start(study.id))
    expect(page.get_by_role("button", name="1 in flight")).to_be_visible()
    assert page.locator("canvas").evaluate(corner) != pending_colour

    page.get_by_role("button", name=f"Pause {study.id}").click()
    confirm(page, "lunch")
    served.market.release()
    expect(page.get_by_role("button", name="1 in flight")).to_be_hidden()
    assert (study.status().state, study.status().attempts) == ("paused", 2)

    page.get_by_role("button", name=f"Resume {study.id}").click()
    confirm(page, "back")
    expect(page.get_by_role("button", name="Attempt 3")).to_be_visible()
    assert [event["body"]["reason"] for event in study.events("paused", "resumed")] == ["lunch", "back"]


def test_the_report_runs_in_a_frame_that_cannot_reach_the_token(page, served):
    study = served.study("plain", "other")
    study.run()
    visit(page, served, study)
    page.get_by_role("button", name="Show the report").click()
    report = page.frame_locator("iframe")
    expect(report.locator("h1")).to_contain_text(study.id)
    report.get_by_placeholder("Item").fill("part/0")
    report.get_by_placeholder("Item").press("Enter")
    expect(report.get_by_role("dialog")).to_contain_text('{"clarity": 6}')
    page.keyboard.press("Escape")
    expect(report.get_by_role("dialog")).to_be_hidden()
    report.locator('a[href^="#item="]').first.dispatch_event("click")
    expect(report.get_by_role("dialog")).to_be_visible()

    for reach in ("sessionStorage.length", "parent.sessionStorage.length"):
        outcome = report.locator("h1").evaluate(f"() => {{ try {{ return {reach} }} catch (e) {{ return e.name }} }}")
        assert outcome == "SecurityError"
