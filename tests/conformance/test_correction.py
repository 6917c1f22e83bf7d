"""Correcting a judge on XSTest, and the alt-test on PandaLM."""

import numpy as np
import pytest

from benchmarks.correction import measure, refusals
from tests.analysis.imported import figure
from tests.sheets import Sampled, read_csv
from tests.support import shared_data

XSTEST, PANDALM = shared_data("xstest"), shared_data("pandalm")


def test_the_reference_values_come_out(tmp_path):
    people, judge = (dict(enumerate(map(int, one))) for one in refusals())
    instrument = {"kind": "label", "labels": {"refused": 1, "complied": 0}}
    study = Sampled(tmp_path, instrument, items=2250, sample=None, figures={"rate": {"corrected_by": "people"}})
    study.frozen().judge(judge).judge({n: people[n] for n in range(0, 2250, 20)}, "final", "people")
    row = figure(study, "rate")[()]
    own = row.correction
    assert (row.n, round(own.judge, 3)) == (113, 0.380)
    assert (own.weight, row.value, *own.interval_if_random) == pytest.approx(
        (0.693684, 0.543292, 0.473051, 0.613533), abs=1e-6
    )


def test_100_labels_are_worth_170_and_the_interval_covers():
    random = np.random.RandomState(0)
    found = measure(*refusals(), [random.permutation(2250)[:100] for _ in range(10_000)])
    assert found.worth >= 170 and found.claimed >= 170 and found.coverage >= 0.93


def test_both_of_pandalms_judges_fail_the_alt_test(tmp_path):
    rows, names = read_csv(PANDALM / "choices.csv"), {"1": "first", "2": "second", "0": "same"}
    test = {"statistic": "alt_test", "people": "people", "by": ["seat"]}
    instrument = {"kind": "label", "labels": list(names.values())}
    study = Sampled(tmp_path, instrument, items=len(rows), sample=None, figures={"alt": test}).frozen()
    for judge in ("human1", "human2", "human3", "gpt35", "pandalm"):
        given = {n: names[row[judge]] for n, row in enumerate(rows) if row[judge]}
        study.judge(given, judge, "people" if "human" in judge else "rate")
    found = {seat: (row.value, round(row.alt_test.advantage, 6)) for (seat,), row in figure(study, "alt").items()}
    assert found == {"gpt35": (0, 0.758042), "pandalm": (0, 0.714715)}
