"""Writers answer each item, and later stages judge their texts under the same cap and log."""

import json
import re
import zipfile
from collections import Counter

import pytest
from msgspec import structs

import earmark
from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.state.replay import Replay
from earmark.dispatcher.engine import prompts
from earmark.dispatcher.engine.batches import collector
from earmark.dispatcher.registration.prompts import Prompter
from earmark.dispatcher.rehearsal import likes_length, rehearse, writes_about
from earmark.dispatcher.simulator import Fault, Marketplace, Model
from earmark.ledger.errors import BrokenLog, Refused
from earmark.ledger.store.reader import Log
from tests.serving import serving
from tests.support import Study, nanos, seat

WRITERS = ("alpha", "beta", "gamma")
ASK = "For {{ text }}\n<A>{{ A }}</A>\n<B>{{ B }}</B>"
WRITE, JUDGE = {"name": "write", "instrument": "answer"}, {"name": "judge", "instrument": "better"}


def text_of(question):
    """Later writers are wordier."""
    rank = WRITERS.index(question.model.split("/")[1].removesuffix("-2"))
    return f"Zebra{rank} on {question.text}" + " más" * 5 * rank


class Market(Marketplace):
    def __init__(self, write=text_of, **options):
        super().__init__(models={}, any_model=Model("2", "12"), judge=self.answer, **options)
        self.write, self.judged = write, []

    def answer(self, question):
        if not question.text.startswith("For "):
            return self.write(question)
        self.judged.append(question.text)
        first, second = re.findall(r"<[AB]>(.*?)</", question.text, re.DOTALL)
        return "A" if len(first) > len(second) else "B"


def study_of(folder, market=None, items=3, **changes):
    return Study(
        folder,
        market,
        items=items,
        concurrency=4,
        seats={name: seat(f"{name}co/{name}", role="writer") for name in WRITERS},
        instruments={
            "quality": None,
            "answer": {"kind": "generation", "prompt": "Answer: {{ text }}"},
            "better": {"kind": "choice", "arms": list(WRITERS), "prompt": ASK},
        },
        stages=[WRITE, JUDGE],
    ).edit(**changes)


def reasons(study):
    return Counter(row["reason"] for row in study.scores())


def test_judges_see_every_pair_of_texts_and_each_call_reserves_by_its_real_prompt(tmp_path):
    with Market() as market:
        study = study_of(tmp_path, market)
        plan = study.json("plan", study.path)
        study.cli("run", study.path)
    assert plan["stages"] == {"write": 9, "judge": 18}
    assert Counter(row["value"] for row in study.scores()) == {"gamma": 12, "beta": 6}
    assert not any(name in prompt for prompt in market.judged for name in WRITERS)
    amounts = [line.reserved for line in study.audit().lines]
    assert len(amounts) == 27
    assert sum(map(nanos, amounts)) < nanos(plan["worst_case"])
    assert sorted(map(nanos, amounts[9:])) == sorted(
        1250 * (2 * (len(prompt.encode()) + 1024) + 12 * 50) for prompt in market.judged
    )
    assert study.committed() == market.bill
    cell = study.scores()[0]["cell"]
    assert "<A>Zebra" in study.cli("log", study.id, "--cell", cell).output
    texts = study.json("texts", study.id)
    assert {(row["item"], row["writer"]): row["text"] for row in texts}["i1", "alpha"].endswith("Passage number 1.")
    assert texts == earmark.texts(study.id, ledger=study.ledger)
    study.cli("report", study.id, "--out", tmp_path / "report")


def test_a_cut_off_text_makes_its_cells_missing_until_it_is_bought_whole(tmp_path):
    def write(question):
        return "word " * 100 if "gamma" in question.model and "number 0" in question.text else text_of(question)

    with Market(write) as market:
        study = study_of(tmp_path, market)
        assert study.run().status.state != "complete"
        lacking = "not sent: the text of writer gamma is missing (cut off at the token limit)"
        assert reasons(study) == {None: 14, lacking: 4}
        study.amend(seats={"gamma": {"max_tokens": 200}})
        study.cli("retry", study.id)
    assert reasons(study) == {None: 18}
    assert len(market.judged) == 18
    assert Counter(row["reason"] for row in study.scores(as_frozen=True)) == {None: 14, lacking: 4}
    study.audit()


def test_a_failed_writer_is_retried_and_its_cells_then_go(tmp_path):
    faults = iter([None, None, None, Fault.BILLED_504])
    with Market(faults=lambda question: next(faults, None)) as market:
        study = study_of(tmp_path, market, concurrency=1)
        study.run()
        assert sum("is missing (" in (reason or "") for reason in reasons(study).elements()) == 4
        study.cli("retry", study.id)
    assert reasons(study) == {None: 18}
    study.audit()


@pytest.mark.parametrize(
    ("change", "reason", "mended"),
    [
        ({"blinding": {"banned": ["ZEBRA2"]}}, "holds a banned string", {"blinding": None}),
        (
            {"instruments": {"answer": {"max_bytes": 55}}},
            "passes its frozen bound",
            {"instruments": {"answer": {"max_bytes": 500}}},
        ),
    ],
)
def test_a_prompt_that_may_not_be_sent_is_not_until_an_amendment_allows_it(tmp_path, change, reason, mended):
    with Market() as market:
        study = study_of(tmp_path, market, **change)
        assert study.run().status.state != "complete"
        assert len(market.judged) == 6
        assert not any("Zebra2" in prompt for prompt in market.judged)
        assert sum(reason in (one or "") for one in reasons(study).elements()) == 12
        study.amend(**mended)
        study.cli("run", study.path)
    assert len(market.judged) == 18
    assert sum(row["value"] is None for row in study.scores(as_frozen=True)) == 12
    study.audit()


def test_amending_a_writer_makes_new_only_the_judgements_of_its_texts(tmp_path):
    with Market() as market:
        study = study_of(tmp_path, market)
        study.run()
        first = study.scores()
        study.amend(seats={"beta": {"model": "betaco/beta-2"}})
        study.run()
        assert len(market.judged) == 18 + 12
        study.amend(instruments={"answer": {"prompt": "Reply: {{ text }}"}})
        study.run()
        assert len(market.judged) == 18 + 12 + 18
        study.amend(seats={"beta": {"model": "betaco/beta"}}, instruments={"answer": {"prompt": "Answer: {{ text }}"}})
        study.run()
    assert len(market.judged) == 48
    assert study.scores() == study.scores(as_frozen=True) == first
    study.audit()


def test_a_change_to_a_filter_is_a_change_to_the_prompt(tmp_path):
    def ask(length):
        return {"better": {"prompt": ASK.replace("{{ A }}", f"{{{{ A[:{length}] }}}}")}}

    with Market() as market:
        study = study_of(tmp_path, market, items=1, instruments=ask(30))
        study.run()
        study.amend(instruments=ask(40))
        study.run()
    assert len(market.judged) == 12
    study.audit()


def test_a_writer_can_revise_anothers_text_and_a_rating_can_name_it(tmp_path):
    with Market(lambda question: "4" if "Rate" in question.text else f"<{question.text}>") as market:
        study = study_of(
            tmp_path,
            market,
            items=1,
            seats={"gamma": None},
            instruments={
                "better": None,
                "revise": {"kind": "generation", "prompt": "Revise {{ alpha }}"},
                "q": {"kind": "rating", "prompt": "Rate {{ beta }}", "scales": {"q": [1, 7]}, "pattern": r"(\d)"},
            },
            stages=[
                WRITE | {"seats": ["alpha"]},
                {"name": "revise", "instrument": "revise", "seats": ["beta"]},
                {"name": "rate", "instrument": "q"},
            ],
        )
        study.cli("run", study.path)
    (row,) = study.scores()
    assert "Rate <Revise <Answer: Passage number 0.>>" in study.cli("log", study.id, "--cell", row["cell"]).output


def test_a_judge_can_be_barred_from_its_own_familys_texts(tmp_path):
    study = study_of(tmp_path, seats={"P2": seat("alphaco/judge")}, blinding={"bar_own_family": True})
    rows = earmark.scores(study.id, ledger=rehearse(study.path, ledger=study.ledger).ledger)
    assert {row["condition"] for row in rows if row["seat"] == "P2"} == {"beta-vs-gamma"}
    assert sum(row["seat"] == "P1" for row in rows) == 18


@pytest.mark.parametrize("withheld", ["", "materials", "prompts", "answers", "reasoning"])
def test_a_bundle_verifies_and_holds_no_text_that_may_quote_what_is_withheld(tmp_path, withheld):
    with Market() as market:
        study = study_of(
            tmp_path,
            market,
            blinding={"banned": ["zebra1 on answer: passage number 2"]},
            figures={"longer": {"statistic": "longer_share"}},
        )
        study.run()
    earmark.export(study.id, out := tmp_path / "b.zip", ledger=study.ledger, withhold=withheld.split())
    earmark.verify(out)
    with zipfile.ZipFile(out) as bundle:
        published = b"".join(map(bundle.read, bundle.namelist()))
    assert (b"Zebra" in published) == (withheld in ("", "reasoning"))
    rows = earmark.analyse(out).figures["longer"].rows
    assert [(row.value, row.n) for row in rows] == ([] if withheld == "answers" else [(1, 14)])
    earmark.export(out, tmp_path / "again", withhold=["answers"])
    earmark.verify(tmp_path / "again")


def test_an_audit_finds_a_prompt_that_is_not_the_frozen_one(tmp_path, monkeypatch):
    with Market() as market:
        study = study_of(tmp_path, market, items=1)
        study.cli("freeze", study.path)
        messages = Prompter.messages
        monkeypatch.setattr(Prompter, "messages", lambda self, item, order: messages(self, item, "AB"))
        study.cli("run", study.id)
    with pytest.raises(BrokenLog, match="not the frozen outline"):
        study.audit()


def test_an_audit_finds_a_prompt_that_is_larger_than_its_reservation_says(tmp_path, monkeypatch):
    monkeypatch.setattr(prompts, "prompt_bytes", lambda messages: 1)
    with Market() as market:
        (study := study_of(tmp_path, market, items=1)).run()
    with pytest.raises(BrokenLog, match="it reserved for 1"):
        study.audit()


def test_the_rules_refuse_a_prompt_past_its_bound_or_before_its_texts(tmp_path):
    with Market() as market:
        (study := study_of(tmp_path, market, items=1)).run()
    with Log(study.ledger) as log:
        chain = log.chain(study.id)
        entries = list(chain.entries())
        judged = next(entry for entry in entries if getattr(entry.event, "prompt", None))
        first_call = next(entry for entry in entries if entry.kind == "reserved")
        too_large = structs.replace(judged.event.prompt, prompt_bytes=10**6)
        for before, changes, problem in (
            (judged, {"prompt": too_large}, "its frozen bound is"),
            (judged, {"prompt": None}, "logs its prompt if"),
            (first_call, {"attempt": 1}, "has no whole reply"),
        ):
            experiment = Replay.of(chain, before.seq - 1).experiment
            with pytest.raises(BrokenLog, match=problem):
                experiment.apply(structs.replace(judged, event=structs.replace(judged.event, **changes)))


def test_a_rehearsed_judge_that_likes_length_prefers_the_wordy_writer(tmp_path):
    study = study_of(tmp_path, items=20, seats={name: {"max_tokens": 300} for name in WRITERS})
    judges = {"alpha": writes_about(120), "beta": writes_about(20), "gamma": writes_about(50), "P1": likes_length}
    ledger = rehearse(study.path, ledger=study.ledger, judges=judges).ledger
    wins = Counter(row["value"] for row in earmark.scores(study.id, ledger=ledger))
    assert [name for name, _ in wins.most_common()] == ["alpha", "gamma", "beta"]
    with Log(ledger) as log:
        score_set = ScoreSet(Replay.open(log.chain(study.id)))
        assert all(60 <= score_set.lengths(score)["alpha"][1] <= 180 for score in score_set.rows)
    assert json.loads(study.cli("run", study.path, "--simulate", "--json").stdout)


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"stages": [JUDGE, WRITE]}, "stage judge, item 'i0' .* alpha, which the later stage write writes"),
        ({"instruments": {"answer": {"prompt": "{{ text }} {{ beta }}"}}}, "this same stage writes"),
        ({"seats": {"text": seat(role="writer")}}, "writer text becomes a field of that name, and item 'i0'"),
        ({"stages": [WRITE, WRITE | {"name": "again"}, JUDGE]}, "also writes for item 'i0' in stage write"),
        ({"stages": [WRITE | {"passes": 2}, JUDGE]}, "one pass and one condition"),
        ({"stages": [WRITE | {"seats": ["P1"]}]}, 'needs role = "writer"'),
        ({"stages": [WRITE, JUDGE | {"seats": ["alpha"]}]}, "alpha is a writer, and judges nothing"),
        ({"seats": dict.fromkeys(WRITERS)}, "it has no writer"),
        ({"instruments": {"better": {"prompt": ASK + "{{ gamma }}"}}}, "would unblind the choice"),
        (
            {"seats": {"P1": {"family": "alphaco"}}, "blinding": {"bar_own_family": True}},
            "every judge is of the family",
        ),
        ({"seats": {"P1": {"model": "bare"}}, "blinding": {"bar_own_family": True}}, "seats.P1: .* which `family`"),
        ({"seats": {"alpha": {"max_tokens": 10**8}}}, "a prompt's limit is"),
    ],
)
def test_bad_input_gets_its_place_and_cause_before_anything_is_spent(tmp_path, changes, problem):
    with Market() as market, pytest.raises(Refused, match=problem):
        study_of(tmp_path, market, **changes).run()
    assert market.bill == 0


@pytest.mark.parametrize(("frozen", "amendments", "missing"), [(["zebra2"], [[]], 12), ([], [["zebra2"], []], 0)])
def test_the_result_as_frozen_follows_the_frozen_banned_strings(tmp_path, frozen, amendments, missing):
    with Market() as market:
        study = study_of(tmp_path, market, blinding={"banned": frozen})
        study.cli("freeze", study.path)
        for banned in amendments:
            study.amend(blinding={"banned": banned})
            study.run()
    assert reasons(study) == {None: 18}
    assert sum("banned string" in (row["reason"] or "") for row in study.scores(as_frozen=True)) == missing
    assert sum(row["value"] is None for row in study.scores(as_frozen=True)) == missing


def test_a_writers_reasoning_is_not_shown_to_a_judge(tmp_path):
    def write(question):
        return "<think>I am me.</think>\n\n" + ("" if "gamma" in question.model else text_of(question))

    with Market(write) as market:
        (study := study_of(tmp_path, market, items=1)).run()
    assert not any("I am me" in prompt for prompt in market.judged)
    lacking = "not sent: the text of writer gamma is missing (reasoning with no text after it)"
    assert reasons(study) == {None: 2, lacking: 4}
    study.audit()


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_batch_seats_write_and_judge(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(collector, "FIRST_WAIT_SECONDS", 0.01)
    with Market() as market:
        provider = {"market": {"kind": kind, "base_url": market.url(kind)}}
        study = study_of(
            tmp_path, market, providers=provider, seats={name: {"batch": True} for name in (*WRITERS, "P1")}
        )
        assert study.run().complete
    assert sum(len(batch.lines) for batch in market.batches.created) == 27 - 4
    assert Counter(row["value"] for row in study.scores()) == {"gamma": 12, "beta": 6}
    earmark.export(study.id, tmp_path / "bundle", ledger=study.ledger)
    earmark.verify(tmp_path / "bundle")


def test_a_daemon_generates_and_its_page_shows_the_prompt_that_was_sent(tmp_path):
    with Market() as market, serving((study := study_of(tmp_path, market, items=1)).ledger) as daemon:
        study.cli("run", study.path)
        view = daemon.api.get("/api/page/experiments/study/attempt", params={"number": 5}).json()
    assert view["messages"][0]["content"] in market.judged
    assert reasons(study) == {None: 6}


def test_the_fields_of_the_scores_include_the_writers_texts(tmp_path):
    with Market() as market:
        study = study_of(tmp_path, market, items=1)
        study.run()

    row = study.json("scores", "study", "--fields")[0]
    assert (row["text"], row["alpha"]) == ("Passage number 0.", "Zebra0 on Answer: Passage number 0.")


def test_an_expected_cost_that_rests_on_the_size_bound_says_so(tmp_path):
    with Market() as market:
        study = study_of(tmp_path, market)
        study.cli("run", study.path, "--pilot", 1)
        plan = earmark.plan(study.path, ledger=study.ledger)
        assert plan.expected_at_size_bound and "Expected: up to " in plan._repr_html_()
        assert re.search(r"Expected: +up to \$.*fills `max_bytes`", study.cli("plan", study.path).stdout)
        study.cli("run", study.path)
        assert "max_bytes" not in earmark.plan(study.path, ledger=study.ledger).describe_expected()
