"""A weighted score comes from the probabilities at the score's own token, or is missing with a reason."""

import json
from math import log

import pytest

from earmark import analysis
from earmark.analysis.instruments.table import kind_of
from earmark.analysis.instruments.weighted import weighted_scores
from earmark.dispatcher.providers.logprobs import number_tokens
from earmark.dispatcher.simulator.dialects import openai
from earmark.ledger.design import Rating
from earmark.ledger.errors import Refused
from tests.support import Study, flat, seat

WEIGHTED = {"quality": {"weighted": True}}


def token(text, others=None):
    data = text if isinstance(text, bytes) else text.encode()
    top = [{"token": one, "bytes": None, "logprob": log(p) if p else -9999.0} for one, p in (others or {}).items()]
    own = next((one["logprob"] for one in top if one["token"] == text), 0.0)
    return {"token": "?", "bytes": list(data), "logprob": own, "top_logprobs": top}


def weigh(*tokens, form="Score: {q}", scales=None):
    entries = [one if isinstance(one, dict) else token(one) for one in tokens]
    answer = b"".join(bytes(one["bytes"]) for one in entries)
    kind = kind_of(Rating(scales=scales or {"q": (1, 10)}, form=form, weighted=True))
    scores = weighted_scores(kind, answer, kind.read(answer.decode()), number_tokens(entries, answer))
    return [score.value for score in scores]


FOUR = token(" 4", {" 4": 0.5, "4": 0.1, " 5": 0.2, " The": 0.1, " 11": 0.05, " -3": 0.05, " 9": 0})
DECOY = token(" 4", {" 4": 0.5, " 9": 0.5})


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        (("Score:", FOUR), [4.25]),
        ((b"\xe2\x82", b"\xac has", DECOY, " faults.\nScore:", FOUR, "\nSee line", DECOY, " too"), [4.25]),
        (("<think>Score:", DECOY, "</think>Score:", FOUR), [4.25]),
        (("Score:", FOUR, "\nSo, Score:", DECOY), [4.25]),
        (("Score: ", token("9", {"9": 0.5, "10": 0.4, "1": 0.1})), [8.6]),
        (("Score: ", token("1", {"1": 0.8, "9": 0.2}), token("0", {"0": 0.9, "\n": 0.1})), [9.08]),
        (("Score: ", token("1", {"1": 0.5, "2": 0.5}), token(".", {".": 0.8, "0": 0.2})), [2.4]),
        (("Score: ", token("9", {"9": 0.7, "1": 0.3})), []),  # that 1 may have begun a 10
        (("Score: ", token("9", {"9": 0.4995, "8": 0.4995, "1": 0.001})), [8.5]),
        (("Score: ", token("2", {"2": 0, "7": 0.45, "8": 0.45})), [7.5]),
    ],
)
def test_the_mean_is_taken_at_the_score_itself(tokens, expected):
    assert weigh(*tokens) == expected


def test_equal_scores_of_two_scales_keep_their_own_tokens():
    scales = {"a": (1, 10), "b": (1, 10)}
    assert weigh('{"b":', DECOY, ', "a":', FOUR, "}", form=None, scales=scales) == [4.25, 6.5]


def test_only_numbers_are_kept_and_only_of_tokens_that_spell_the_answer():
    entries = [token("secret"), FOUR, token(" word", {" word": 0.5, " other": 0.5})]
    stored = number_tokens(entries, b"secret 4 word")
    assert not any(word in stored for word in (b"secret", b"word", b"other", b"The"))
    assert number_tokens(entries, b"another 4") is None
    assert len(json.loads(number_tokens([FOUR] * 5000, b" 4" * 5000))) == 400


@pytest.mark.parametrize(
    ("withhold", "published"), [((), True), (("answers",), False), (("materials",), False), (("reasoning",), True)]
)
def test_both_scores_are_reported_and_verified(tmp_path, withhold, published):
    quality = {"weighted": True, "derived": {"gap": "clarity_weighted - clarity"}}
    figures = {"soft": {"statistic": "mean", "where": {"measure": "clarity_weighted"}}}
    with flat("0.001", lambda _: 'Déjà 4 times. {"clarity": 4}') as market:
        study = Study(tmp_path, market, items=3, instruments={"quality": quality}, figures=figures)
        study.run()

    plain, weighted, gap = (row["value"] for row in study.json("scores", "study")[:3])
    assert plain == 4 != weighted == pytest.approx(4 + gap)
    assert abs(gap) < 0.15
    analysis.export("study", bundle := tmp_path / "bundle", ledger=study.ledger, withhold=withhold)
    analysis.verify(bundle)
    assert any(b"logprobs" in path.read_bytes() for path in bundle.rglob("answers*")) == published
    if withhold != ("answers",):
        assert [row["value"] for row in analysis.scores(bundle)][1] == weighted


def test_replies_without_probabilities_pause_the_seat_and_are_read_for_free_without_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(openai, "logprobs_of", lambda *_: None)
    with flat("0.001") as market:
        study = Study(tmp_path, market, items=9, instruments=WEIGHTED)
        study.run()
        [paused] = study.events("paused")
        assert "no token probabilities" in paused["body"]["reason"]
        assert "take `weighted` out" in paused["body"]["reason"]
        assert study.amend(instruments={"quality": {"weighted": False}})

    assert [row["value"] for row in study.json("scores", "study")].count(4) == 5


def test_weights_that_are_added_later_buy_the_cells_anew(tmp_path):
    with flat("0.001") as market:
        study = Study(tmp_path, market, items=2)
        study.run()
        study.amend(instruments=WEIGHTED)
        study.run()

    assert [row["state"] for row in study.json("scores", "study")] == ["valid"] * 4


def test_a_seat_that_gives_no_probabilities_is_refused_at_the_freeze(tmp_path):
    for kind, model in (("anthropic", "claude"), ("openrouter", "anthropic/claude")):
        with pytest.raises(Refused, match="needs token probabilities from seat P1"):
            Study(tmp_path / kind, kind=kind, seats={"P1": seat(model)}, instruments=WEIGHTED).run()


def test_a_figure_may_not_pool_a_score_with_its_weighted_form(tmp_path):
    with pytest.raises(Refused, match="count each answer twice"):
        Study(tmp_path, instruments=WEIGHTED, figures={"all": {"statistic": "mean"}}).run()


def test_a_rehearsal_passes_a_gate_on_the_weighted_score(tmp_path):
    checks = [{"item": "i0", "measure": "clarity_weighted", "at_least": 5}]
    gate = {"name": "gate", "kind": "gate", "instrument": "quality", "where": {"id": "i0"}, "checks": checks}
    rate = {"name": "rate", "instrument": "quality", "where": {"id": ["i1", "i2"]}}
    study = Study(tmp_path, items=3, instruments=WEIGHTED, stages=[gate, rate])
    study.cli("run", study.path, "--simulate")
