"""`diff` takes a bundle's figures as stated only where they are what a replay gives, and only from unedited files."""

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import structs

from earmark import analysis
from earmark.analysis.bundle import diff
from earmark.analysis.bundle.files import WITHHOLDS
from earmark.ledger.errors import BrokenLog
from tests.analysis.bundle.forging import claim_software, edit_manifest, files, mend_descriptions, mend_sums
from tests.analysis.bundle.test_verify import replace
from tests.analysis.imported import CHOICE, Imported
from tests.golden.test_old_files import OLD, STUDIES


def side(bundle):
    """All that is compared, in order and with each value's type, and whether it was taken as stated."""
    found = vars(diff._read(bundle, None))
    found["overview"] = structs.replace(found["overview"], categories=None)
    return found.pop("is_stated"), repr(found)


def assert_equals_a_replay(bundle, *, is_stated=True):
    read = side(bundle)
    claim_software(bundle, source="0")
    assert (read[0], side(bundle)) == (is_stated, (False, read[1]))


@pytest.mark.parametrize("name", STUDIES)
def test_stated_figures_are_those_of_a_replay(tmp_path, name):
    analysis.export(OLD / f"{name}.bundle.zip", tmp_path / "again")
    assert analysis.diff(OLD / f"{name}.bundle.zip", tmp_path / "again").taken_as_stated == ["b"]
    assert_equals_a_replay(tmp_path / "again")


@pytest.mark.parametrize("withheld", WITHHOLDS)
def test_so_they_are_whatever_is_withheld(harbour, tmp_path, withheld):
    analysis.export(harbour.id, tmp_path / "bundle", ledger=harbour.ledger, withhold=withheld)
    assert_equals_a_replay(tmp_path / "bundle")


SIGNED = {"kind": "rating", "scales": {"q": [-5, 5]}, "step": 0.5, "derived": {"small": "q / 300000"}}
GRADED = CHOICE | {"verdicts": {"A>>B": 2, "A>B": 1, "A=B": 0, "B>A": -1, "B>>A": -2}}


@pytest.mark.parametrize(
    ("instrument", "ids", "scores", "is_stated"),
    [
        (SIGNED, ["=1+1", "-a", 'a comma, "quoted"', "x" * 150], [-2, -0.5, "", 5], True),
        ({"kind": "label", "labels": ["1", "2.0", "+", "-3"]}, "abcd", ["1", "2.0", "+", "-3"], True),
        (GRADED, "ab", ["A>>B", "A=B"], True),
        (SIGNED, ["=a", "'=a"], [1, 2], False),
        ({"kind": "label", "labels": ["'+", "x"]}, "ab", ["'+", "x"], False),
    ],
)
def test_what_a_csv_file_blurs_is_read_back_exactly_or_replayed(tmp_path, instrument, ids, scores, is_stated):
    study = Imported(tmp_path, instrument, items=[{"id": name, "x": "One", "y": "Two"} for name in ids])
    rows = [{"item": name, "judge": "J", "score": score} for name, score in zip(ids, scores, strict=True)]
    study.write_items(rows, "ratings.jsonl")
    study.cli("import", study.id, tmp_path / "ratings.jsonl", "--source", "a test")
    analysis.export(study.id, tmp_path / "bundle", ledger=study.ledger)
    assert_equals_a_replay(tmp_path / "bundle", is_stated=is_stated)


def test_a_category_and_a_number_that_are_spelled_alike_are_replayed(tmp_path):
    study = Imported(tmp_path, {"kind": "label", "labels": ["1", "2"]}).rate(J=["1"])
    study.amend(instruments={"quality": {"kind": "rating", "labels": None, "scales": {"q": [1, 2]}}})
    study.rate(K=[1])
    analysis.export(study.id, tmp_path / "bundle", ledger=study.ledger)
    assert_equals_a_replay(tmp_path / "bundle", is_stated=False)


def test_replies_that_the_author_could_not_read_are_tried_here(copy):
    edit_manifest(copy, unread=True)
    mend_sums(copy)
    assert analysis.diff(copy, copy).taken_as_stated == []


def test_any_edited_or_missing_file_is_named_and_an_added_one_is_left_alone(harbour, copy):
    for name, data in files(copy).items():
        (copy / name).write_bytes(data + b" ")
        assert name in harbour.cli("diff", harbour.id, copy, exit_code=1).stderr
        (copy / name).unlink()
        assert name in harbour.cli("diff", harbour.id, copy, exit_code=1).stderr
        (copy / name).write_bytes(data)
    (copy / "notes.txt").write_text("Mine.")
    harbour.cli("diff", harbour.id, copy)


@pytest.mark.parametrize(
    ("name", "old", "new"), [("scores.csv", b"clarity,2,", b"clarity,5,"), ("overview.json", b'"0.018"', b'"0.017"')]
)
def test_a_forged_figure_is_shown_as_stated_and_verify_finds_it(harbour, copy, name, old, new):
    assert "as the bundle states" not in harbour.cli("diff", harbour.id, harbour.id).output
    honest = harbour.cli("diff", harbour.id, copy).output
    replace(copy / name, old, new)
    mend_descriptions(copy)

    forged = harbour.cli("diff", harbour.id, copy).output
    assert forged != honest
    assert "The figures of B are taken as the bundle states them; `earmark verify` checks them." in forged
    assert name in harbour.cli("verify", copy, exit_code=1).stderr


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("scores.csv", b"clarity,2,", b"clarity,NaN,"),
        ("scores.csv", b"measure", b"\xff"),
        ("overview.json", b'"spend"', b'"spent"'),
    ],
)
def test_a_forged_file_that_cannot_be_read_is_named(harbour, copy, name, old, new):
    replace(copy / name, old, new)
    mend_sums(copy)
    with pytest.raises(BrokenLog, match=f"{name}.* is not well formed"):
        analysis.diff(harbour.bundle, copy)


def test_mended_checksums_do_not_pass_a_signature(harbour, tmp_path):
    pem = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (tmp_path / "key.pem").write_bytes(Ed25519PrivateKey.generate().private_bytes(*pem))
    analysis.export(harbour.bundle, signed := tmp_path / "signed", sign=tmp_path / "key.pem")
    assert analysis.diff(harbour.bundle, signed).taken_as_stated == ["a", "b"]
    replace(signed / "scores.csv", b"clarity,2,", b"clarity,5,")
    mend_sums(signed)
    with pytest.raises(BrokenLog, match="not a signature of these files"):
        analysis.diff(harbour.bundle, signed)
