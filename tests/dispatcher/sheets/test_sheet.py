"""The sample is earmark's to draw, the sheet gives nothing away, and a filled one comes back as it was meant."""

from hashlib import sha256

import pytest

import earmark
from earmark.dispatcher.simulator import Marketplace, Model
from tests.analysis.imported import figure
from tests.serving import serving
from tests.sheets import PEOPLE, Sampled, fill, number_in, sheet_of, write_csv
from tests.support import Study, flat, seat

PAIRS = [{"id": f"i{n}", "plain": f"short number {n}", "ornate": f"very long number {n}"} for n in range(60)]
CHOICE = {"kind": "choice", "arms": ["plain", "ornate"], "prompt": "A: {{ A }}\nB: {{ B }}"}


def drawn(study):
    return [f"i{number_in(row['prompt'])}" for row in sheet_of(study)]


def test_the_draw_follows_from_the_freezes_digest_which_the_author_cannot_know(tmp_path):
    one, other = Sampled(tmp_path / "one"), Sampled(tmp_path / "other").frozen()
    digest = one.json("freeze", one.path)["digest"]
    ranked = sorted((f"i{n}" for n in range(200)), key=lambda item: sha256(f"{digest}|sample|{item}".encode()).digest())
    assert drawn(one) == ranked[:60] != drawn(other)
    one.amend(stages=[one.design["stages"][0], PEOPLE | {"name": "renamed", "sample": 80}])
    assert drawn(one) == ranked[:80]


def test_only_the_stages_own_items_are_drawn(tmp_path):
    items = [{"id": f"i{n}", "text": f"number {n}", "odd": n % 2} for n in range(40)]
    study = Sampled(tmp_path, items=items)
    study.edit(stages=[study.design["stages"][0], PEOPLE | {"sample": 20, "where": {"odd": 1}}]).frozen()
    assert set(drawn(study)) == {f"i{n}" for n in range(1, 40, 2)}


@pytest.mark.parametrize(
    ("stage", "said"),
    [(PEOPLE | {"sample": 7}, "only 6 items"), (PEOPLE | {"sample": 5, "imported": False}, "imported")],
)
def test_a_sample_that_cannot_be_drawn_is_refused_at_the_freeze(tmp_path, stage, said):
    study = Study(tmp_path, stages=[stage])
    assert said in study.cli("freeze", study.path, exit_code=2).stderr


@pytest.mark.parametrize(
    ("keys", "first", "second"), [({}, "a", "B"), ({"verdicts": {"A>>B": 2, "A=B": 0, "B>>A": -2}}, "A>>B", "B>>A")]
)
def test_a_choice_hides_its_arms_and_is_read_back_by_slot(tmp_path, keys, first, second):
    study = Sampled(tmp_path, CHOICE | keys, items=PAIRS).frozen()
    before = sheet_of(study)
    assert study.judge(dict.fromkeys(range(60), "plain")) and sheet_of(study) == before
    assert list(before[0]) == ["row", "prompt", "score"]
    assert "plain" not in str(before) and "ornate" not in str(before)
    assert {row["prompt"][3] for row in before} == {"s", "v"}
    fill(study, lambda prompt: first if prompt.startswith("A: very") else second)
    given = [row for row in study.scores() if row["stage"] == "people"]
    assert len(given) == 60 and {(row["value"], row.get("strength")) for row in given} == {
        ("ornate", 2 if keys else None)
    }


def test_each_scale_has_a_row_and_no_cell_is_a_formula(tmp_path):
    instrument = {"kind": "rating", "prompt": "{{ text }}", "scales": {"clarity": [1, 7], "tone": [-2, 2]}, "step": 0.5}
    items = [{"id": f"i{n}", "text": f'=HYPERLINK("x") é number {n}'} for n in range(6)]
    study = Sampled(tmp_path, instrument, items=items, sample=3).frozen()
    sheet = sheet_of(study)
    assert len(sheet) == 6 and all(row["prompt"].startswith("'=") for row in sheet)
    rows = [{"Row": row["row"].upper(), "Score ": "-1,5" if "only tone" in row["prompt"] else "6"} for row in sheet]
    path = write_csv(tmp_path / "saved.csv", rows[::-1], delimiter=";")
    earmark.import_ratings(study.id, path, source="a test", judge="ann", ledger=study.ledger)
    assert (
        sorted((row["measure"], row["value"]) for row in study.scores()) == [("clarity", 6)] * 3 + [("tone", -1.5)] * 3
    )


def test_sheets_come_in_parts_and_from_several_raters(tmp_path):
    study = Sampled(tmp_path, sample=10).frozen()
    assert "4 scores" in fill(study, lambda _: 3, rows=slice(4)).output
    assert "6 scores are imported; 4 already there" in fill(study, lambda _: 3).output
    study.add([row | {"score": 5, "rater": name} for row in sheet_of(study) for name in ("bo", "cy")])
    study.add([row | {"di": 1, "ed": ""} for row in sheet_of(study)], "--judge-column", "di", "--judge-column", "ed")
    assert {(row["seat"], row["value"]) for row in study.scores()} == {("ann", 3), ("bo", 5), ("cy", 5), ("di", 1)}
    assert len(study.scores()) == 40


def test_what_does_not_fit_is_refused_and_nothing_is_imported_or_overwritten(tmp_path):
    study, other = Sampled(tmp_path / "one", sample=10).frozen(), Sampled(tmp_path / "other", sample=10).frozen()
    rows = [row | {"score": 3} for row in sheet_of(study)]
    undrawn = min({f"i{n}" for n in range(200)} - set(drawn(study)))
    for said, given in {
        "line 11: clarity is 8": [*rows[:9], rows[9] | {"score": 8}],
        "another experiment": [row | {"score": 3} for row in sheet_of(other)],
        "another row's prompt": [rows[0] | {"prompt": rows[1]["prompt"]}],
        "another score further up": [rows[0], rows[0] | {"score": 4}],
        "no score is filled in": sheet_of(study),
        "not among the 10 that earmark drew": [{"item": undrawn, "stage": "people", "score": 3}],
    }.items():
        assert said in study.add(given, "--set", "judge=ann", exit_code=2).stderr
    assert "--set judge=NAME" in study.add(rows, exit_code=2).stderr
    assert study.scores() == []
    filled = write_csv(tmp_path / "mine.csv", rows)
    assert "may hold ratings" in study.cli("sheet", study.id, "--out", filled, exit_code=2).stderr


def test_generated_texts_are_rated_blind_and_correct_a_win_rate(tmp_path):
    def answer(question):
        if question.text.startswith("Write"):
            size = "long" if question.model == "acme/one" else "short"
            return "" if "number 3." in question.text and size == "long" else f"{size} {question.text}"
        return "A"

    seats = {"alpha": seat("acme/one", role="writer"), "beta": seat("acme/two", role="writer")}
    instruments = {
        "write": {"kind": "generation", "prompt": "Write {{ text }}"},
        "better": CHOICE | {"arms": ["alpha", "beta"]},
    }
    stages = [{"name": name, "instrument": name} for name in instruments]
    stages.append(PEOPLE | {"instrument": "better", "sample": 12})
    figures = {"wins": {"statistic": "win_rate", "corrected_by": "people"}}
    with Marketplace({}, answer, any_model=Model("0.1", "0.1")) as market:
        study = Study(tmp_path, market, items=12, seats=seats, stages=stages, figures=figures)
        study.edit(instruments=None).edit(instruments=instruments).cli("freeze", study.path)
        assert "earmark run" in study.cli("sheet", study.id, "--out", tmp_path / "early.csv", exit_code=2).stderr
        study.run()
    rows = earmark.sheet(study.id, ledger=study.ledger)
    assert len(rows) == 11 and "alpha" not in str(rows)
    fill(study, lambda prompt: "A" if prompt.startswith("A: long") else "B")
    row = figure(study, "wins")["alpha",]
    assert (row.value, row.n, row.missing, row.correction.judge) == (1, 11, 0, 0.5)


def test_a_corrected_design_can_be_piloted_planned_and_rehearsed(tmp_path):
    figures = {"fixed": {"corrected_by": "people"}, "alt": {"statistic": "alt_test"}}
    predictions = {f"high_{name}": {"figure": name, "above": 0.5} for name in figures}
    with flat("0.001") as market:
        study = Study(tmp_path, market, items=12, figures=figures, predictions=predictions)
        study.edit(stages=[*study.design["stages"], PEOPLE | {"sample": 8}])
        study.cli("run", study.path, "--pilot", 4)
        assert "no scores for fixed" in " ".join(study.cli("plan", study.path).output.split())
    earmark.rehearse(study.path, ledger=study.ledger)


def test_a_sheet_goes_out_and_comes_back_over_http(tmp_path):
    with serving(tmp_path / "ledger.sqlite") as daemon:
        study, path = Sampled(tmp_path, sample=5).frozen(), "/api/experiments/study/sheet"
        rows = daemon.api.get(path).json()
        assert rows == sheet_of(study)
        for score, status in ((9, False), (4, True)):
            body = {"source": "a test", "judge": "ann", "rows": [row | {"score": score} for row in rows]}
            assert daemon.api.post(path, json=body).is_success is status
        assert "post" in daemon.api.get("/openapi.json").json()["paths"]["/api/experiments/{id}/sheet"]
    assert [row["value"] for row in study.scores()] == [4] * 5
