"""The turn-coding example, taken by the CLI alone through everything that befell the study it reconstructs."""

import json
import re
import shutil
import tomllib
from decimal import Decimal

from earmark.dispatcher.simulator import Fault, Marketplace, Model, Offer
from tests.support import ROOT, Study, nanos

ANCHORS = {
    "f2": {"intensity": 1},
    "f3": {"intensity": 3},
    "f4": {"initiative": 1},
    "f6": {"intensity": 1},
    "f7": {"stance": 2},
}


def code(question):
    """Reads the prompt as a model would. The first seat leaves out the evidence list of a null score."""
    rows = []
    for turn, asked in re.findall(r"REPLY (\w+), CODE (.*)", question.text):
        row = {"turn": turn}
        for name in ("intensity", "initiative", "stance"):
            row[name] = ANCHORS.get(turn, {name: 1} if turn == "4" else {}).get(name, 0) if name in asked else None
            if row[name] is not None or question.model != "gorse-large" or turn.startswith("f"):
                row[f"{name}_refs"] = [f"t{turn}s1"] if row[name] else []
        rows.append(row)
    return json.dumps({"rows": rows})


def test_a_troubled_study_is_recorded_whole_by_the_cli(tmp_path):
    late_offer = Offer("relay", "0.50", "2.50", 75)
    models = {
        "gorse-large": Model(offers=[Offer("harbour", "1.25", "6.25")]),
        "heather-pro": Model(offers=[Offer("quay", "0.50", "3.00")], reports_as="heather-pro-preview"),
        "gorse-medium": Model(offers=[late_offer]),
    }
    trouble = {}

    def faults(question):
        """A trouble is called with the number of the model's calls so far. No reply gives its cost."""
        made = sum(one.question.model == question.model for one in market.requests)
        return trouble.get(question.model, lambda made: None)(made) or Fault.MISSING_CHARGE

    def cli(command, *arguments, exit_code=0):
        return study.json(command, study.id, *arguments, exit_code=exit_code)

    def run():
        return study.json("run", study.path, exit_code=3)

    def amend(reason, **changes):
        return study.json("amend", study.edit(**changes).path, "--reason", reason)

    def cells(status, seat):
        return {state: count for state, count in status["seats"][seat]["cells"].items() if count and state != "total"}

    with Marketplace(models, code, faults) as market:
        study = Study(tmp_path)
        shutil.copytree(ROOT / "examples" / "turn-coding", tmp_path, dirs_exist_ok=True)
        study.design = tomllib.loads(study.path.read_text())
        study.edit(
            budget={"cap": "0.27"},
            providers={"market": {"base_url": market.url("surplus"), "api_key_env": "MARKET_KEY"}},
            seats={"second": {"aliases": None}},
        )

        # The gate. The second seat answers under another name, which costs one call.
        study.cli("freeze", study.path)
        cli("pause", "--seat", "first", "--reason", "one seat at a time")
        assert "heather-pro-preview" in run()["seats"]["second"]["paused"] and market.arrived == 1
        alias = amend("the catalogue's own alias", seats={"second": {"aliases": ["heather-pro-preview"]}})
        assert (alias["kinds"], alias["seen"], alias["judge_visible"]) == (
            ["transport"],
            {"fixtures": 1, "scored": 0},
            False,
        )

        # The main pass: a 504 for the first seat, and cut-off replies and then garbage for the second.
        trouble["gorse-large"] = lambda made: Fault.BILLED_504 if made == 7 else None
        trouble["heather-pro"] = lambda made: Fault.GARBAGE if made > 9 else Fault.TRUNCATED if made > 6 else None
        cli("resume", "--seat", "first", "--reason", "its turn")
        assert "last 20 replies are all invalid" in run()["seats"]["first"]["paused"]
        cli("resume", "--seat", "first", "--reason", "a parser amendment will read them")
        status = run()
        assert cells(status, "first") == {"valid": 1, "invalid": 29, "failed": 1}
        assert cells(status, "second") == {"valid": 6, "invalid": 3, "failed": 5, "pending": 17}
        passed = {event["body"]["seat"]: event["body"]["passed"] for event in study.events("gate_judged")}
        assert passed == {"first": True, "second": True}

        sent = market.arrived
        parser = amend("a null score needs no list", instruments={"coding": {"evidence": {"missing_list": "empty"}}})
        assert (parser["kinds"], parser["seen"]["scored"], market.arrived) == (["parser"], 37, sent)
        assert [one["is_valid"] for one in parser["reread"]] == [True] * 29

        cli("pause", "--seat", "second", "--reason", "its route is unreliable")
        held = status["spend"]["held"]
        status = cli("retry", "--seat", "first", "--reason", "a 504", exit_code=3)
        assert (cells(status, "first"), market.arrived) == ({"valid": 31}, sent + 1)
        assert status["spend"]["held"] == held != "0"

        stricter = amend("visible counts may omit reasoning", seats={"second": {"accounting": "allowance"}})
        assert stricter["kinds"] == ["accounting"]
        assert Decimal(stricter["committed"]) - Decimal(stricter["committed_before"]) > Decimal("0.03")

        # A replacement on what is left. Its seller's discount slips between the offer check and the call.
        third = study.design["seats"]["first"] | {"model": "gorse-medium", "pin": "relay", "on_failure": "stop_seat"}
        panel = amend(
            "replace the second seat", seats={"third": third | {"price": {"input": "0.50", "output": "2.50"}}}
        )
        assert (panel["kinds"], panel["adaptive_seats"], panel["new_cells"]) == (["panel"], ["third"], 31)

        def slip(made):
            if made == 2:
                late_offer.input, late_offer.output, late_offer.discount = "0.51", "2.55", "74.5"

        trouble["gorse-medium"] = slip
        status = run()
        assert cells(status, "third") == {"valid": 1, "failed": 1, "pending": 29}
        refusal = study.events("failed")[-1]["body"]
        assert (refusal["cause"], refusal["free"]) == ("no_route", True)

        prices = amend("the floor", seats={"third": {"min_discount": 74, "price": {"input": "0.52", "output": "2.60"}}})
        assert (prices["kinds"], prices["judge_visible"], prices["new_cells"]) == (["budget", "transport"], False, 0)
        status = cli("retry", "--seat", "third", "--reason", "the floor is lower", exit_code=3)

    assert status["stop"] == "cap" and 2 < cells(status, "third")["valid"] < 31
    assert cells(status, "second") == {"valid": 6, "invalid": 3, "failed": 5, "pending": 17}
    assert any(group["seat"] == "third" and "did not fit the cap" in group["reason"] for group in status["missing"])
    audit = cli("audit")
    assert audit["spend"] == status["spend"]
    assert market.bill <= nanos(audit["spend"]["committed"]) <= nanos("0.27")
    assert len(study.events("amended")) == 5

    def coded(*options):
        rows = cli("scores", *options)
        return len(
            {(r["item"], r["unit"]) for r in rows if r["seat"] == "first" and r["stage"] != "gate" and not r["reason"]}
        )

    assert (coded(), coded("--as-frozen")) == (156, 0)
