import gc
import random
import tomllib
from decimal import Decimal

import pytest

from earmark import analysis, dispatcher
from earmark.analysis.instruments.parsing import Score
from earmark.analysis.instruments.table import kind_of
from earmark.dispatcher import commands
from earmark.dispatcher.http.messages import Request
from earmark.dispatcher.http.transport import Transport
from earmark.dispatcher.rehearsal import open_rehearsal
from earmark.dispatcher.rehearsal.judges import passing_answers
from earmark.dispatcher.rehearsal.task import example_reply
from earmark.dispatcher.simulator import Fault, Marketplace
from earmark.ledger.design import Choice, FixtureCheck, Rating, Stage
from earmark.ledger.design.load import Submission
from earmark.ledger.design.stages import Reference
from earmark.ledger.errors import Refused
from tests.support import KEY, Study, rates_four, seat


@pytest.fixture(autouse=True)
def sent(monkeypatch):
    """Every request, stopped before it leaves if it is for anywhere but this machine."""
    requests, send = [], Transport.send

    async def checked(self, request, *more):
        assert request.url.startswith("http://127.0.0.1:")
        requests.append(request)
        return await send(self, request, *more)

    monkeypatch.setattr(Transport, "send", checked)
    return requests


def rehearse(study, **options):
    return dispatcher.rehearse(study.path, ledger=study.ledger, **options)


def scores(study, rehearsed):
    return analysis.scores(study.id, ledger=rehearsed.ledger)


def test_every_kind_of_provider_is_stood_in_for_without_the_users_key(tmp_path, sent, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", KEY)
    providers = {kind: {"kind": kind, "requests_per_minute": 1} for kind in ("openrouter", "surplus", "anthropic")}
    providers |= {"market": {"kind": "openai", "base_url": "https://llm.example.org/api/v4"}}
    unpriced = {"max_tokens": 50, "model": "birch/judge"}
    seats = {
        "pinned": unpriced | {"provider": "openrouter", "pin": "google-vertex/europe"},
        "seller": unpriced | {"provider": "surplus", "model": "fir", "pin": "quay", "min_discount": 90},
        "cheap": seat(provider="surplus", price={"input": "0.1234567", "output": "0.3"}),
        "direct": seat("cedar", provider="anthropic"),
    }
    study = Study(tmp_path, items=2, providers=providers, seats=seats)
    rehearsed = rehearse(study)
    assert rehearsed.result.complete and rehearsed.result.status.simulated
    assert Decimal(rehearsed.result.status.spend.committed) >= Decimal(rehearsed.bill) > 0
    assert rehearsed.notes == ["the price of pinned, seller is made up; `earmark plan` looks up the real one"]
    assert not any(KEY in str(request.headers) for request in sent)
    assert not study.ledger.exists()


@pytest.mark.parametrize("kind", ["openrouter", "surplus"])
def test_bills_are_looked_up_on_the_simulator_and_unknown_addresses_stay_on_it(tmp_path, kind):
    study = Study(tmp_path, items=2, kind=kind, providers={"market": {"base_url": None}})
    with open_rehearsal(study.path, ledger=study.ledger, faults=lambda task: Fault.BILLED_504) as rehearsal:
        assert rehearsal.run().status.cells.failed == 2
        assert Decimal(rehearsal.perform(commands.Reconcile(study.id)).committed) * 10**9 == rehearsal.market.bill
        for url in ("https://example.org//example.org/x", "https://example.org@example.net/", "nonsense"):
            assert rehearsal.market.reroute(Request("GET", url, {})).url.startswith(f"{rehearsal.market.origin}/")


def test_a_rehearsal_is_seeded_whatever_the_concurrency_and_replaces_the_last(tmp_path):
    study = Study(tmp_path, items=30, seats={"P2": seat()})
    first = [row["value"] for row in scores(study, rehearse(study))]
    assert [row["value"] for row in scores(study, rehearse(study.edit(concurrency=8)))] == first
    assert [row["value"] for row in scores(study, rehearse(study, seed=1))] != first
    assert len(set(first)) > 3
    assert sum(abs(one - other) <= 1 for one, other in zip(first[::2], first[1::2], strict=True)) >= 25


def test_gold_is_usually_picked_and_a_seats_judge_can_be_swapped(tmp_path):
    items = [{"id": n, "a": f"x{n}", "b": f"y{n}", "best": "ab"[n % 2]} for n in range(30)]
    better = {"kind": "choice", "prompt": "{{ A }} {{ B }}", "arms": ["a", "b"], "gold": "best", "tie": "Same"}
    stages = [{"name": "pick", "instrument": "better"}]
    study = Study(tmp_path, items=items, seats={"P2": seat()}, instruments={"better": better}, stages=stages)
    rows = scores(study, rehearse(study, judges={"P2": lambda task: "B"}))
    assert 42 <= sum(row["value"] == "ab"[int(row["item"]) % 2] for row in rows if row["seat"] == "P1") < 60
    assert {row["slot"] for row in rows if row["seat"] == "P2"} == {"B"}


@pytest.mark.parametrize(
    "pattern",
    [
        r"\[\[(\d+)\]\]",
        r"(?im)^\**final score\**\s*[:=]\s*([1-7])\s*(?:/\s*7)?$",
        r"(?<=Score: )\d",
        r"\b[1-7]\b",
        r"(?s)<think>.+?</think>\s*(\{.*\})",
        r"```json\n(.*)\n```",
        r"Clarity:\s+(?<clarity>\d)",
        r"(\p{Nd})",
    ],
)
def test_a_rating_is_worded_to_fit_its_pattern(pattern):
    instrument, meant = Rating(scales={"clarity": (1, 7)}, pattern=pattern), (Score("clarity", 5),)
    assert kind_of(instrument).read(example_reply(kind_of(instrument), meant)) == meant


@pytest.mark.parametrize("pattern", [r"a=(?P<a>\d+)|b=(?P<b>\d+)", r"(?s)A: (?P<a>\d).*?B: (?P<b>\d+)", r"JSON:(.+)"])
def test_several_scales_are_worded_to_fit_their_pattern(pattern):
    instrument, meant = Rating(scales={"a": (1, 7), "b": (0, 10)}, pattern=pattern), (Score("a", 5), Score("b", 10))
    assert kind_of(instrument).read(example_reply(kind_of(instrument), meant)) == meant


@pytest.mark.parametrize(
    "options",
    [
        {"structured": True, "tie": "Same"},
        {"pattern": r"\[\[(A)\]\]|\[\[(B)\]\]|\[\[(C)\]\]", "tie": "C"},
        {"pattern": r"Output \((a|b)\) is better", "labels": ("a", "b")},
        {"pattern": r"^([AB]); *\S[^\n]{3,}$"},
        {"pattern": r"(?<=Verdict: )[AB](?=\.)"},
        {"pattern": r'"winner":\s*"(\w+)"', "labels": ("first", "second")},
    ],
)
def test_a_choice_is_worded_to_fit_its_pattern(options):
    instrument, shown = Choice(**options), ("left", "right")
    for arm in (*shown, "tie")[: len(instrument.answers)]:
        reply = example_reply(kind_of(instrument, "better", shown), [Score("better", arm)])
        assert kind_of(instrument, "better", shown).read(reply)[0].value == arm


def test_any_checks_that_some_scores_meet_are_met():
    chance, instrument = random.Random(7), Rating(scales={"x": (-2, 7)})
    for _ in range(200):
        hidden, checks = {item: chance.randint(-2, 7) for item in "abcde"}, []
        for _ in range(10):
            item, other = chance.choice("abcde"), chance.choice([*"abcde", None, None])
            name, slack = chance.choice([("at_least", 0), ("at_most", 0), ("equals", 0), ("above", -1), ("below", 0.5)])
            bar = {name: Decimal(hidden[item] - hidden.get(other, 0) + slack)}
            checks.append(FixtureCheck(item=item, measure="x", minus=other and Reference(item=other), **bar))
        found = passing_answers(Stage(name="gate", checks=tuple(checks)), "q", instrument)
        for check in checks:
            assert check.holds(
                found[check.item, None, "x"] - (found[check.minus.item, None, "x"] if check.minus else 0)
            )


def test_a_rehearsal_takes_reuse_budgets_and_frozen_designs_from_the_real_ledger_and_leaves_it_alone(tmp_path):
    with Marketplace(judge=rates_four) as market:
        real = Study(tmp_path, market)
        spent = Decimal(real.run().status.spend.committed)
        real.cli("budget", "set", "day", spent + Decimal("0.0035"))
        before = real.ledger.read_bytes()

        reuse, budget = {"experiment": real.id, "scores": True}, {"join": ["thesis"]}
        later = Study(tmp_path / "later", market, ledger=real.ledger, id="later", reuse=reuse, budget=budget)
        rehearsed = rehearse(later)
        assert (rehearsed.result.stop, rehearsed.result.status.cells.valid) == ("day_cap", 3)
        assert "earmark budget set thesis" in rehearsed.notes[0]
        assert [row["value"] for row in analysis.scores(real.id, ledger=rehearsed.ledger)] == [4] * 6
        for name in (real.id, later.id):
            with pytest.raises(Refused, match="is a rehearsal"):
                dispatcher.run(name, ledger=rehearsed.ledger)

        by_id = real.json("run", real.id, "--simulate")
        assert by_id["simulated"] and analysis.audit(real.id, ledger=by_id["ledger"]).cells.valid == 6
    assert (market.arrived, real.ledger.read_bytes()) == (6, before)


@pytest.mark.parametrize("occupant", ["notes", "experiment", "budget"])
def test_only_an_earlier_rehearsal_is_ever_replaced(tmp_path, occupant):
    study, path = Study(tmp_path), tmp_path / "ledger.rehearsal-study.sqlite"
    if occupant == "notes":
        path.write_text("my notes")
    elif occupant == "experiment":
        dispatcher.freeze(study.path, ledger=path)
    else:
        dispatcher.perform(commands.SetBudget("day", "5"), ledger=path)
    before = path.read_bytes()
    assert "left alone" in study.cli("run", study.path, "--simulate", exit_code=2).stderr
    assert path.read_bytes() == before


def test_the_starter_rehearses_as_it_is_and_is_never_overwritten(tmp_path):
    study = Study(tmp_path)
    design = study.json("init", tmp_path / "new")["design"]
    assert "--ledger" in study.cli("run", design, "--simulate").stdout
    assert "already there" in study.cli("init", tmp_path, exit_code=2).stderr
    assert not (tmp_path / "items.csv").exists() and tomllib.loads(study.path.read_text()) == study.design


def test_an_open_rehearsal_does_not_keep_the_items_in_memory(tmp_path):
    study = Study(tmp_path, id="forgetful")
    with open_rehearsal(study.path, ledger=study.ledger) as rehearsal:
        rehearsal.run()
        gc.collect()
        assert not any(type(one) is Submission and one.design.id == study.id for one in gc.get_objects())
