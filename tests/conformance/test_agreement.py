"""Published agreement figures, from the `agreement` command."""

import json

from click.testing import CliRunner

from earmark.analysis.cli.agreement import agreement
from tests.support import shared_data


def agreement_of(source):
    path = shared_data(source) / "ratings.csv"
    return json.loads(CliRunner().invoke(agreement, [str(path), "--json"], catch_exceptions=False).output)


def test_krippendorffs_four_alphas():
    result = agreement_of("krippendorff-2011")
    published = {"nominal": 0.743, "ordinal": 0.815, "interval": 0.849, "ratio": 0.797}
    assert {level: round(value, 3) for level, value in result["krippendorff_alpha"].items()} == published
    assert result["details"]["krippendorff_alpha"]["nominal"]["left_out"] == ["12"]


def test_shrout_and_fleiss_six_iccs():
    assert {form: round(value, 2) for form, value in agreement_of("shrout-fleiss-1979")["icc"].items()} == {
        "ICC(1,1)": 0.17,
        "ICC(2,1)": 0.29,
        "ICC(3,1)": 0.71,
        "ICC(1,k)": 0.44,
        "ICC(2,k)": 0.62,
        "ICC(3,k)": 0.91,
    }
