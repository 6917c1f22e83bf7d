"""Ratings made elsewhere enter the log once, and only if they fit the design."""

import pytest

from earmark.analysis.state.scores import ScoreRow
from earmark.dispatcher import commands
from earmark.ledger.errors import Refused
from tests.analysis.imported import CHOICE, Imported

TWO_SCALES = {"kind": "rating", "scales": {"clarity": [1, 7], "tone": [1, 7]}}


def held(study):
    return {(row["item"], row["seat"], row["measure"]): row["value"] for row in study.scores()}


def test_every_shape_of_table_gives_the_same_scores_and_doubles_nothing(tmp_path):
    study = Imported(tmp_path, TWO_SCALES)
    study.add("Item,Judge,Clarity,Tone", [("i0", "Ann", 3, "4.0"), ("I0", "Bo", 5, "NA")])
    expected = {
        ("i0", "Ann", "clarity"): 3,
        ("i0", "Ann", "tone"): 4,
        ("i0", "Bo", "clarity"): 5,
        ("i0", "Bo", "tone"): None,
    }
    assert held(study) == expected

    study.add("item,judge,measure,score", [(*place, value) for place, value in expected.items()])
    study.add(
        "text,Ann,Bo",
        [("i0", 3, 5)],
        "--column=item=text",
        "--set=measure=clarity",
        "--judge-column=Ann",
        "--judge-column=Bo",
    )
    (tmp_path / "own.csv").write_bytes(b"\xef\xbb\xbf" + study.cli("scores", study.id, "--csv").stdout_bytes)
    assert "4 already there" in study.cli("import", study.id, tmp_path / "own.csv", "--source", "again").stdout

    assert len(study.scores()) == 4 and held(study) == expected
    assert len(study.events("imported")) == 1
    assert {row["imported"] for row in study.scores()} == {"a test"}


def test_a_choice_gets_its_slot_from_its_order(tmp_path):
    study = Imported(tmp_path, CHOICE)
    study.add(
        "item,judge,order,score",
        [("i0", "a", 12, "plain"), ("i0", "a", 21, "Plain"), ("i1", "a", 21, "ornate")],
        "--orders=12,21",
    )

    assert [(row["order"], row["value"], row["slot"]) for row in study.scores()] == [
        ("AB", "plain", "A"),
        ("BA", "plain", "B"),
        ("BA", "ornate", "A"),
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("i9", "a", 1, 3), "ratings.csv, line 3: there is no item 'i9'"),
        (("i2", "a", 1, 8), "line 3: clarity is 8, and must be a whole number from 1 to 7"),
        (("i2", "a", 1, 3.5), "clarity is 3.5"),
        (("i2", "a", 1, "good"), "clarity is 'good'"),
        (("i2", "a", 2, 3), "there is no pass 2"),
        (("i2", "", 1, 3), "judge is empty"),
        (("i2", "A", 1, 3), "only in letter case"),
        (("i1", "a", 1, 3), "already gave item i1 its clarity on line 2"),
        (("i0", "a", 1, 5), "already imported as 4, not 5"),
    ],
)
def test_one_bad_row_refuses_the_whole_file(tmp_path, row, message):
    study = Imported(tmp_path).rate(a=[4])

    assert message in study.add("item,judge,pass,score", [("i1", "a", 1, 2), row], exit_code=2).stderr
    assert len(study.scores()) == 1


def test_the_writer_checks_rows_that_come_from_python(tmp_path):
    study = Imported(tmp_path)
    with pytest.raises(Refused, match="row 1: clarity is 0"):
        study.perform(commands.Import(study.id, "a script", [ScoreRow("i0", "a", 1, "clarity", 0)]))
    study.perform(
        commands.Import(study.id, "a script", [ScoreRow("i0", "a", 1, "clarity", 2, cell="forged", attempt=1)])
    )

    assert [(row["cell"], row["attempt"], row["imported"]) for row in study.scores()] == [(None, None, "a script")]
