"""Search, conversations, spend by model, pilots, batches and early stops on the live page, and the route for texts."""

import json
import re
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from earmark import dispatcher
from earmark.dispatcher.daemon.page.attempt_view import conversation
from earmark.dispatcher.simulator import BatchFate, Fault, Marketplace
from tests.dispatcher.daemon.live_page import visit
from tests.raw_provider import END, STREAM, raw_provider
from tests.serving import gateway_study
from tests.stopping import stopping_study
from tests.support import Study, rates_four, seat

LOOK = {"name": "look", "arguments": '{"n": 1}'}
TURNS = [("system", "Be brief"), ("user", "Hello"), ("tool call", 'look({"n": 1})'), ("tool result", "Found")]
CHAT = [
    {"role": "system", "content": "Be brief"},
    {"role": "user", "content": [{"type": "text", "text": "Hello"}]},
    {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "type": "function", "function": LOOK}]},
    {"role": "tool", "tool_call_id": "c", "content": "Found"},
]


def test_held_attempts_and_an_items_cells_are_found_and_the_address_keeps_the_choice(page, served):
    study = served.study(*("timeout" if n == 3 else "markup" if n == 5 else f"plain {n}" for n in range(25)))
    study.run()
    visit(page, served, study)
    attempts = page.get_by_role("region", name="Attempts")
    page.get_by_role("button", name="Show them").click()
    expect(attempts).to_contain_text(re.compile("1 of 25.*part/3"))
    page.reload()
    expect(attempts).to_contain_text("1 of 25")
    expect(page.get_by_label("Show")).to_have_value("held")

    page.get_by_label("Show").select_option("")
    page.get_by_role("searchbox").press_sequentially("RT/2")
    expect(attempts).to_contain_text(re.compile("6 of 25.*6 cells"))
    attempts.get_by_role("button", name="rate/part/21/P1").click()
    expect(page).to_have_url(re.compile(r"q=RT%2F2&cell=rate%2Fpart%2F21"))
    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value("RT/2")
    expect(page.get_by_label("The chosen attempt")).to_contain_text("Rate: plain 21")
    page.locator("canvas").press("ArrowRight")
    expect(page.get_by_label("The chosen attempt")).to_contain_text("Rate: plain 22")

    def items(**query):
        return [row["item"] for row in served.view(study, "/find", **query)["attempts"]]

    request = served.view(study, "/attempt", number=1)["facts"]["Request id"]
    assert (items(show="invalid"), items(show="failed"), items(q=request)) == (["part/5"], ["part/3"], ["part/0"])
    assert items(q="%") == items(q="' OR 1 --") == items(q="P1") == items(seat="P9") == []
    assert len(items(page=3)) == len(items(page=99, seat="P1")) == 5
    study.cli("retry", study.id, exit_code=3)
    assert items(q="part/3") == items(q="part/3", seat="P1", show="failed") == ["part/3"] * 2


def test_amendments_leave_spend_with_its_model_and_superseded_cells_uncounted(page, served):
    study = served.study("plain", "other", "markup")
    study.run()
    study.amend(instruments={"quality": {"prompt": "Judge: {{ text }}"}})
    old = study.run().status.spend.committed
    study.amend(seats={"P1": {"model": "acme/newer"}})
    new = Decimal(study.run().status.spend.committed) - Decimal(old)
    visit(page, served, study)
    money = page.get_by_role("region", name="Money")
    expect(money.get_by_role("row", name="acme/judge replaced")).to_contain_text(f"${old}")
    expect(money.get_by_role("row", name="acme/newer")).to_contain_text(f"${new.normalize():f}")
    expect(page.get_by_role("region", name="Cells")).to_contain_text(re.compile("6 superseded.*2 of 3 valid"))
    assert served.view(study, "/grid")["letters"] == {"P1": "vvi"}


def test_a_streamed_tool_call_is_shown_after_its_conversation(page, served, tmp_path):
    pieces = [{"name": "look"}, {"arguments": '{"clar'}, {"arguments": 'ity": 6}'}]
    deltas = [{"choices": [{"delta": {"tool_calls": [{"index": 0, "function": piece}]}}]} for piece in pieces]
    tools = [{"type": "function", "function": {"name": "look", "parameters": {}}}]
    request = {"model": "acme/judge", "messages": CHAT, "tools": tools, "stream": True}
    with raw_provider(lambda: [*(f"data: {json.dumps(one)}\n\n".encode() for one in deltas), END], STREAM) as provider:
        study = gateway_study(tmp_path, provider, kind="openai", ledger=served.ledger, id="tools")
        headers = {"authorization": f"Bearer {study.json('gateway', study.path)['api_key']}"}
        assert "tool_calls" in served.http.post("/v1/chat/completions", json=request, headers=headers).text

    visit(page, served, study)
    page.get_by_role("button", name="Attempt 1").click()
    inspector = page.get_by_label("The chosen attempt")
    expect(inspector).to_contain_text("".join(role.capitalize() + text for role, text in TURNS))
    expect(inspector).to_contain_text('[tool call] {"name": "look", "arguments": {"clarity": 6}}')


@pytest.mark.parametrize(
    "request_body",
    [
        {
            "instructions": "Be brief",
            "input": [CHAT[1], {"type": "function_call"} | LOOK, {"type": "function_call_output", "output": "Found"}],
        },
        {
            "system": [{"type": "text", "text": "Be brief"}],
            "messages": [
                CHAT[1],
                {"role": "assistant", "content": [{"type": "tool_use", "name": "look", "input": '{"n": 1}'}]},
                {"role": "user", "content": [{"type": "tool_result", "content": "Found"}]},
            ],
        },
    ],
)
def test_every_dialect_reads_as_one_conversation(request_body):
    assert [(turn.role, turn.content) for turn in conversation(json.dumps(request_body).encode())] == TURNS


def test_a_pilot_shows_its_replies_and_its_study_links_to_it(page, served):
    study = served.study("plain", "other", "third")
    pilot = dispatcher.run(study.path, pilot=2, ledger=study.ledger).status
    study.cli("freeze", study.path)
    visit(page, served, study)
    expect(page.get_by_role("region", name="Money")).to_contain_text(f"${pilot.spend.committed} by pilots")
    page.get_by_role("region", name="Pilots").get_by_role("link", name=pilot.id).click()
    expect(page.get_by_role("region", name="Pilot", exact=True)).to_contain_text(re.compile("2 of 2.*clarity = 6"))


def test_an_open_batch_is_a_calm_wait(page, served, tmp_path):
    with Marketplace(judge=rates_four, batch_fate=lambda _: BatchFate(seconds=10**9)) as market:
        study = Study(
            tmp_path, market, kind="openai", ledger=served.ledger, id="batched", seats={"P1": seat(batch=True)}
        )
        dispatcher.run(study.path, wait=False, ledger=study.ledger)
        visit(page, served, study)
        expect(page.get_by_role("region", name="Batches")).to_contain_text(re.compile("running5 of 5"))
        expect(page.get_by_role("region", name="Attempts")).to_contain_text("in batch 1")
        expect(page.get_by_role("region", name="History")).to_contain_text("Batch 1 accepted")
        found = served.view(study, "/situation")[study.id]
        assert (found["label"], found["tone"], found["held"]) == ("waiting", "calm", "")
        page.get_by_role("button", name="Cancel the batches").click()
        page.get_by_label("Reason").press("Enter")
        expect(page.get_by_role("region", name="History")).to_contain_text("Batch 1 cancelled")


@pytest.mark.parametrize("score", [0, 1])
def test_a_run_nears_its_stop_without_showing_which_way(page, served, tmp_path, score):
    def stall(question):
        return Fault.STALL if question.number == 12 else None

    with Marketplace(judge=lambda _: json.dumps({"clarity": score}), faults=stall) as market:
        study = stopping_study(tmp_path, market=market, id=f"stops-{score}", concurrency=1, bar=0.8 - 0.6 * (1 - score))
        study.ledger = served.ledger
        study.cli("run", study.path, "--detach")
        visit(page, served, study)
        standing = page.get_by_role("region", name="Where it stands")
        expect(standing).to_contain_text(re.compile(r"After 1[01] of 200 items it has .* of the evidence needed"))
        assert served.get(study, "/report").is_client_error
        market.release()
        expect(standing).to_contain_text(re.compile("Stage rate is settled, so .* were saved"))
        expect(page.get_by_role("button", name="Buy the rest")).to_be_visible()


def test_texts_are_served_once_the_run_is_finished(served):
    changes = {"instruments": {"answer": {"kind": "generation", "prompt": "{{ text }}"}}}
    stages = [{"name": "write", "instrument": "answer"}, {"name": "rate", "instrument": "quality"}]
    study = served.study("prose", seats={"alpha": seat(role="writer")}, stages=stages, **changes)
    study.edit(seats={"P1": seat()}, instruments={"quality": {"prompt": "Rate: {{ alpha }}"}})
    study.cli("freeze", study.path)
    path = f"/api/experiments/{study.id}/texts"
    assert served.http.get(path).status_code == 409
    study.run()
    assert served.http.get(path).json() == study.json("texts", study.id)
    assert "zebra" in served.http.get(path).text
