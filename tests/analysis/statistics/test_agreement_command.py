import json

import pytest
from click.testing import CliRunner

from earmark.analysis.cli.agreement import agreement
from earmark.ledger.errors import Refused

CLEAN = "item,judge,score\n1,A,1.5\n1,B,1.5\n2,A,2\n2,B,3\n3,A,4\n3,B,4\n4,A,1\n4,B,\n"


@pytest.fixture
def run(tmp_path):
    def run(content, *options, name="ratings.csv"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        result = CliRunner().invoke(agreement, [str(tmp_path / name), *options], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.output) if "--json" in options else result.output

    return run


def test_json_has_plain_numbers_and_the_details_behind_them(run):
    result = run(CLEAN, "--json", "--ledger", "unused.db")
    assert result["exact_agreement"] == pytest.approx(2 / 3)
    assert result["krippendorff_alpha"]["nominal"] == pytest.approx(1 - 5 * 2 / 26)
    assert (result["items"], result["judges"], result["scores"], result["missing_scores"]) == (4, 2, 7, 1)
    assert result["details"]["icc"]["ICC(2,1)"]["left_out"] == ["4"]
    assert result["details"]["pairs"][0]["cohen_kappa"]["value"] == pytest.approx(4 / 7)


def test_one_score_an_item_is_undefined_with_its_reason(run):
    content = "item,judge,score\n1,A,1\n2,B,2\n"
    result = run(content, "--json")
    assert [result["fleiss_kappa"], result["gwet_ac1"], result["icc"]] == [None] * 3
    assert result["krippendorff_alpha"] == dict.fromkeys(["nominal", "ordinal", "interval", "ratio"])
    assert "Undefined: no item has two scores" in run(content)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("\ufeffMy study\n\n" + CLEAN.upper().replace(",", ";").replace(".", ","), []),
        (CLEAN.replace("4,B,", "4,B,NA").replace("3,B,4", " 3 , B ,4.0"), []),
        (CLEAN.replace("item,judge,score", "Text,Rater,Grade"), ["--item=text", "--judge=rater", "--score=grade"]),
    ],
)
def test_another_way_of_saving_gives_the_same_result(run, content, options):
    assert run(content, "--json", *options) == run(CLEAN, "--json")


def test_text_scores_are_categories_whatever_their_case(run):
    result = run("item,judge,score\n1,A,S\u00ed\n1,B,si\u0301 \n2,A,no\n2,B,NO\n", "--json")
    assert result["krippendorff_alpha"] == {"nominal": 1, "ordinal": None, "interval": None, "ratio": None}
    assert result["icc"] is None
    assert run(CLEAN + "5,A,tie\n5,B,tie\n", "--nominal", "--json")["exact_agreement"] == 0.75


def test_columns_combine_to_name_a_judge(run):
    content = "item,seat,pass,score\n1,P,1,3\n1,P,2,3\n2,P,1,4\n2,P,2,5\n"
    assert "Cohen's kappa, P / 1 and P / 2" in run(content, "--judge=seat", "--judge=pass")


def test_names_cannot_control_the_terminal(run):
    assert "\\x1b]0;x\\x07" in run(CLEAN.replace("B", "\x1b]0;x\x07"))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2,B,1", "judge 'B' already scored item '2' on line 5"),
        ("5,A,4x", "score '4x' is not a number"),
        ("5,A\u200b,1", "judge .* differs from 'A' on line 2"),
        ("Total,,17", "judge is empty"),
        ("5,a,1", "judge 'a' differs from 'A' on line 2 only in letter case"),
    ],
)
def test_a_doubtful_row_is_refused_by_its_line(run, row, message):
    with pytest.raises(Refused, match=f"ratings.csv, line 10: {message}"):
        run(CLEAN + row)


def test_items_that_belong_together_count_as_one_in_the_intervals(run):
    def interval(header, *options, each=5):
        rows = [
            f"{talk},{turn},{talk}-{turn},{judge},{talk % 2}"
            for talk in range(6)
            for turn in range(each)
            for judge in "AB"
        ]
        return run("\n".join([header, *rows]), "--json", *options)["details"]["exact_agreement"]["interval"]

    six, thirty = (pytest.approx([0.025 ** (1 / n), 1]) for n in (6, 30))
    assert interval("talk,turn,item,judge,score") == thirty
    assert interval("talk,turn,item,judge,score", "--cluster", "talk") == six
    assert interval("item,unit,other,judge,score") == six
    with pytest.raises(Refused, match="An item belongs to one cluster"):
        interval("talk,turn,item,judge,score", "--cluster", "judge")


def test_a_wider_scale_leaves_room_for_worse_disagreement(run):
    table = "item,judge,score\n" + "".join(f"{n},{judge},{5 + n % 3}\n" for n in range(30) for judge in "AB")

    def lower_limit(*options):
        return run(table, "--json", *options)["details"]["icc"]["ICC(2,1)"]["interval"][0]

    assert lower_limit("--scale", "1", "7") < lower_limit() == lower_limit("--scale", "5", "7")
    with pytest.raises(Refused, match="'7' is not a number from 1 to 6"):
        lower_limit("--scale", "1", "6")
