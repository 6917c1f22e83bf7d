"""Verdicts follow from the figures exactly, and missing data never decides one."""

import itertools
import os
import re
import resource
import sys
import tomllib
from contextlib import closing
from decimal import Decimal

import msgspec
import pytest

from earmark.analysis.figures.sql import _empty_database
from earmark.dispatcher.simulator import Marketplace, Model
from earmark.ledger.design import Design
from tests.analysis.imported import CHOICE, Imported, figure, outcomes, verdicts
from tests.support import ROOT, Study, rates_four, seat

BY_SEAT = {"mean": {"by": ["seat"]}}
TRUE, FALSE = {"sql": "SELECT 1", "equals": 1}, {"sql": "SELECT 0", "equals": 1}
UNDECIDED = {"sql": "SELECT NULL", "equals": 1}


def test_a_value_at_the_threshold_is_compared_exactly(tmp_path):
    """In floating point, 1.3 - 1.0 is above 0.3."""
    gap = {"figure": "mean", "where": {"seat": "a"}, "minus": {"where": {"seat": "b"}}}
    predictions = {bound: gap | {bound: 0.3} for bound in ("at_least", "at_most", "above", "below", "equals")}
    study = Imported(tmp_path, items=10, figures=BY_SEAT, predictions=predictions).rate(a=[2] * 3 + [1] * 7, b=[1] * 10)

    assert list(outcomes(study).values()) == ["held", "held", "failed", "failed", "held"]


def test_a_count_is_decided_only_if_every_filling_of_its_gaps_agrees(tmp_path):
    cases = {f"h{hits}m{gaps}": (hits, gaps) for hits in range(6) for gaps in range(6 - hits) if gaps < 5}
    claim = {"figure": "count", "at_least": 2, "at_most": 3}
    study = Imported(
        tmp_path,
        figures={"count": {"statistic": "count", "above": 4, "by": ["seat"]}},
        predictions={name: claim | {"where": {"seat": name}} for name in cases},
    ).rate(**{name: [7] * hits + [""] * gaps + [1] * (5 - hits - gaps) for name, (hits, gaps) in cases.items()})

    for name, verdict in outcomes(study).items():
        hits, gaps = cases[name]
        possible = {2 <= hits + filled <= 3 for filled in range(gaps + 1)}
        assert verdict == ("indeterminate" if len(possible) == 2 else "held" if True in possible else "failed"), name


def test_claims_combine_by_three_valued_logic(tmp_path):
    claims, ranks = (FALSE, UNDECIDED, TRUE), ("failed", "indeterminate", "held")
    predictions, expected = {}, {}
    for a, b in itertools.product(range(3), repeat=2):
        for form, rank in (("all", min(a, b)), ("any", max(a, b))):
            predictions[f"{form}{a}{b}"], expected[f"{form}{a}{b}"] = {form: [claims[a], claims[b]]}, ranks[rank]
        predictions[f"not{a}"], expected[f"not{a}"] = {"not": claims[a]}, ranks[2 - a]

    assert outcomes(Imported(tmp_path, predictions=predictions)) == expected


def test_joint_bars_conditions_and_a_zone_of_no_verdict(tmp_path):
    high = {"figure": "mean", "at_least": 5}
    predictions = {
        "all": high,
        "two": high | {"rows": {"at_least": 2}},
        "between": high | {"fails_if": {"figure": "mean", "at_most": 2}},
        "unmet": TRUE | {"given": {"rule": "all"}},
        "after_void": {"all": [{"rule": "two"}, {"rule": "unmet"}]},
        "absent": high | {"where": {"seat": ["a", "nobody"]}},
    }
    study = Imported(tmp_path, figures=BY_SEAT, predictions=predictions).rate(a=[6], b=[5], c=[3])

    assert list(outcomes(study).values()) == ["failed", "held", "indeterminate", "void", "void", "indeterminate"]


def test_a_gap_within_its_floor_is_no_difference_until_the_floor_is_replaced(tmp_path):
    figures = {
        "wide": {"statistic": "contrast", "between": {"item": ["i2", "i0"]}},
        "narrow": {"statistic": "contrast", "between": {"item": ["i3", "i0"]}},
        "gap": {"statistic": "contrast", "between": {"item": ["i1", "i0"]}, "floor": "wide"},
    }
    study = Imported(tmp_path, figures=figures, predictions={"P": {"figure": "gap", "above": 0}}).rate(a=[1, 3, 3, 2])
    assert outcomes(study) == {"P": "failed"}
    assert (figure(study, "gap")[()].floor, figure(study, "gap")[()].beyond_floor) == (2, False)

    study.amend(criteria={"F": {"replaces": {"wide": "narrow"}}})
    assert (outcomes(study)["P"], outcomes(study, as_frozen=True)["P"]) == ("held", "failed")


def test_an_exclusion_recomputes_only_what_it_names_before_other_criteria_are_tried(tmp_path):
    high = {"figure": "mean", "at_least": 5}
    by_query = {"sql": "SELECT min(value) FROM scores", "at_least": 5}
    study = Imported(
        tmp_path,
        figures=BY_SEAT | {"spread": {"statistic": "sd", "by": ["seat"]}},
        predictions={"named": high, "other": high, "queried": by_query, "queried_whole": by_query},
        criteria={
            "early": {"rule": "named", "verdict": "failed", "voids": "all"},
            "flat": {"each": "seat", "figure": "spread", "equals": 0, "excludes_from": ["named", "queried"]},
        },
    ).rate(a=[5, 7], b=[6, 7], flat=[1, 1])

    found = verdicts(study)
    assert [one.verdict for one in found.values()] == ["held", "failed", "held", "failed", "clear", "fired"]
    assert (found["flat"].tripped_by, found["named"].before_exclusions) == (("flat",), "failed")
    assert len(figure(study, "mean")) == 3


def test_a_criterions_name_does_not_make_a_prediction_look_recomputed(tmp_path):
    undecided = {"sql": "SELECT NULL", "at_least": 1, "qualifies": "all"}
    predictions = {"high": {"figure": "mean", "at_least": 5}}
    study = Imported(tmp_path, figures=BY_SEAT, predictions=predictions, criteria={"Recomputed": undecided})
    found = verdicts(study.rate(a=[5, 7]))["high"]
    assert (len(found.notes), found.before_exclusions) == (1, None)


def test_an_item_excluded_from_all_leaves_every_figure_but_its_evidence(tmp_path):
    figures = {"items": {"by": ["item"]}, "overall": {}, "derived": {"statistic": "max", "of": "overall"}}
    criteria = {"odd": {"each": "item", "figure": "items", "above": 6, "excludes_from": "all"}}
    study = Imported(tmp_path, figures=figures, criteria=criteria).rate(a=[1, 2, 7])

    assert (figure(study, "derived")[()].value, len(figure(study, "items"))) == (1.5, 3)


def test_criteria_void_fail_and_qualify_but_an_undecided_one_only_leaves_a_note(tmp_path):
    study = Imported(
        tmp_path,
        figures={"base": {}, "derived": {"of": "base"}},
        predictions={"A": {"figure": "derived", "above": 0}, "B": TRUE, "C": TRUE, "D": TRUE},
        criteria={
            "v": TRUE | {"voids": ["base"]},
            "f": TRUE | {"fails": ["B"]},
            "q": {"text": "Take care.", "qualifies": ["C"]},
            "u": UNDECIDED | {"voids": ["D"]},
        },
    ).rate(a=[4])

    assert [(one.verdict, *one.notes) for one in verdicts(study).values()][:4] == [
        ("void", "Voided by v."),
        ("failed", "Recorded as failed by f."),
        ("held", "Qualified by q: Take care."),
        ("held", "u, which bears on this, could not be decided."),
    ]


def test_a_failed_gate_and_a_failed_material_check_fire_criteria(tmp_path):
    gate = {
        "name": "gate",
        "kind": "gate",
        "instrument": "quality",
        "checks": [{"item": "i0", "measure": "clarity", "at_least": 4}],
    }
    with Marketplace(
        any_model=Model(flat="0.0001"),
        judge=lambda question: '{"clarity": 1}' if "bad" in question.model else rates_four(question),
    ) as market:
        study = Study(tmp_path, market, items=2, seats={"P2": seat("acme/bad")}, figures=BY_SEAT)
        study.edit(
            stages=[gate, *study.design["stages"]],
            checks=[{"name": "aligned", "command": [sys.executable, "-c", "open('design.toml'); open('ok')"]}],
            predictions={"P": {"figure": "mean", "at_least": 4}},
            criteria={
                "G": {"each": "seat", "failed_gate": "gate", "excludes_from": "all"},
                "M": {"failed_check": "aligned"},
            },
        )
        (tmp_path / "ok").touch()
        study.run()
        assert outcomes(study) == {"P": "held", "G": "fired", "M": "clear"}
        (tmp_path / "ok").unlink()
        study.cli("run", study.path, exit_code=2)

    assert (outcomes(study)["M"], verdicts(study)["G"].tripped_by) == ("fired", ("P2",))


def test_a_query_that_outgrows_its_steps_on_real_rows_is_undecided(tmp_path):
    endless = {"sql": f"SELECT count(*) FROM {', '.join(['scores'] * 12)}", "above": 0}
    study = Imported(tmp_path, predictions={"P": endless, "Q": {"sql": "SELECT count(*) FROM scores", "equals": 6}})

    found = verdicts(study.rate(a=[1] * 6))
    assert (found["P"].verdict, found["Q"].verdict) == ("indeterminate", "held")
    assert "more than 2,001,200 steps" in found["P"].evidence[0]


def query(sql):
    return {"criteria": {"F": {"sql": sql, "above": 0}}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"figures": {"f": {"where": {"seat": "P9"}}}}, "figures.f: there is no seat 'P9'"),
        ({"figures": {"f": {"where": {"measure": "clarty"}}}}, "there is no measure 'clarty'"),
        ({"figures": {"f": {"by": ["text"]}}}, "list it in the design's `covariates`"),
        ({"figures": {"f": {"statistic": "retest"}}}, "have only one"),
        ({"figures": {"f": {"statistic": "share"}}}, "needs a bar or `chooses`"),
        ({"figures": {"f": {"statistic": "accuracy"}}}, "about choices"),
        ({"figures": {"f": {"statistic": "change"}}}, "scores = true"),
        ({"figures": {"f": {"invalid": "count"}}}, "would invent a score"),
        ({"figures": {"f": {"of": "g"}, "g": {"of": "f"}}}, "in a circle"),
        ({"figures": {"f": {"floor": "g"}, "g": {"by": ["seat"]}}}, "the floor g is by seat"),
        ({"figures": {"f": {"statistic": "binomial", "above": 1}}, "analysis": {"inference": False}}, "p-value"),
        ({"figures": {"f": {}}, "predictions": {"P": {"figure": "f"}}}, "needs a bar"),
        ({"figures": {"f": {}}, "predictions": {"P": {"figure": "f", "above": 2, "below": 1}}}, "nothing can be"),
        ({"figures": {"f": {"descriptive": True}}, "predictions": {"P": {"figure": "f", "above": 1}}}, "descriptive"),
        ({"predictions": {"P": {"rule": "P"}}}, "in a circle"),
        ({"predictions": {"P": {"text": "Only words."}}}, "a claim has exactly one of"),
        ({"criteria": {"F": {"voids": ["P"]}}}, "criteria.F: there is no figure or prediction 'P'"),
        ({"criteria": {"F": {"excludes_from": "all"}}}, "needs `each`"),
        (query("DELETE FROM scores"), "may only read"),
        (query("PRAGMA user_version"), "may only read"),
        (query("ATTACH ':memory:' AS other"), "may only read"),
        (query("SELECT 1; SELECT 2"), "one statement"),
        (query("SELECT random()"), "random is not allowed"),
        (query("SELECT julianday('now')"), "julianday is not allowed"),
        (query("SELECT CURRENT_TIMESTAMP"), "is not allowed"),
        (query("SELECT count(*) FROM sqlite_master"), "not a projection table"),
        (query("SELECT 1, 2"), "must give 1 column"),
        (query("WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT max(x) FROM n"), "steps"),
        (query("WITH RECURSIVE n(x) AS (SELECT 'a' UNION ALL SELECT x || x FROM n) SELECT max(x) FROM n"), "too big"),
    ],
)
def test_an_analysis_that_makes_no_sense_is_refused_at_the_freeze(tmp_path, changes, message):
    study = Study(tmp_path, **changes)

    assert message in study.cli("freeze", study.path, exit_code=2).stderr
    assert not study.ledger.exists()


@pytest.mark.parametrize("level", ["SELECT a.x FROM t{0} a, t{0} b", "SELECT x + x + x FROM t{0}"])
def test_a_query_that_multiplies_as_it_is_compiled_is_refused(tmp_path, level):
    """In a process of its own, with a limit, so that a regression cannot take the machine's memory."""
    levels = ", ".join(f"t{n + 1}(x) AS ({level.format(n)})" for n in range(30))
    study = Study(tmp_path, **query(f"WITH t0(x) AS (SELECT value FROM scores), {levels} SELECT x FROM t30"))
    process = study.spawn(
        "freeze", study.path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
    )
    message = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)

    assert os.waitstatus_to_exitcode(status) == 2 and "the query cannot be run" in message
    assert usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) < 2**29


def test_sql_rounds_a_half_away_from_zero_with_any_sqlite():
    rounded = "SELECT round(101 / 40.0, 2), round(-2.5), round('3.7'), round(NULL), round(1e308, 99)"
    with closing(_empty_database()) as connection:
        assert connection.execute(rounded).fetchone() == (2.53, -3, 4, None, 1e308)


def test_a_mean_of_choices_and_an_unknown_arm_are_refused(tmp_path):
    for wrong, message in (({}, "not numbers"), ({"chooses": "plian"}, "no arm 'plian'")):
        with pytest.raises(AssertionError, match=message):
            Imported(tmp_path, CHOICE, figures={"f": wrong})


def test_the_toml_of_the_manual_is_valid():
    snippets = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / "analysis.md").read_text(), re.DOTALL)
    designs = [tomllib.loads(text, parse_float=Decimal) | {"id": "x", "budget": {"cap": 0}} for text in snippets]

    assert sum(len(msgspec.convert(design, Design).criteria) for design in designs) >= 5
