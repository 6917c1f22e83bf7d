import random
from decimal import Decimal
from fractions import Fraction
from itertools import permutations

import krippendorff
import numpy as np
import pytest
from statsmodels.regression.linear_model import OLS
from statsmodels.stats import inter_rater

from earmark.analysis.statistics import kappa
from earmark.analysis.statistics.alpha import alpha
from earmark.analysis.statistics.bootstrap import Bootstrap
from earmark.analysis.statistics.estimation import estimate
from earmark.analysis.statistics.judges import agreement_of
from earmark.analysis.statistics.ratings import Ratings
from earmark.ledger.errors import Refused

LEVELS = ["nominal", "ordinal", "interval", "ratio"]
SEEDS = range(25)


def alone(estimator):
    return lambda ratings, bootstrap=None, **options: estimate(ratings, estimator(ratings, **options), bootstrap)


exact_agreement, pairwise_agreement = alone(kappa.unanimity), alone(kappa.agreeing_pairs)
fleiss_kappa, gwet_ac1 = alone(kappa.fleiss), alone(kappa.gwet)


def krippendorff_alpha(ratings, level, bootstrap=None, **options):
    return estimate(ratings, alpha(ratings, level, **options), bootstrap)


def random_table(seed, gaps=0.25, items=None):
    """Items by judges, NaN for a gap, on an unevenly spaced scale that starts at 0."""
    draw = np.random.default_rng(seed)
    shape = (items or draw.integers(20, 50), draw.integers(2, 6))
    scale = np.array([0, 1, 2.5, 3, 7, 20])[: draw.integers(2, 7)]
    table = np.where(draw.random(shape) < 0.5, draw.choice(scale, (shape[0], 1)), draw.choice(scale, shape))
    return np.where(draw.random(shape) < gaps, np.nan, table)


def rows_of(table):
    return [(f"i{i}", f"j{j}", score) for i, row in enumerate(table) for j, score in enumerate(row)]


def ratings_of(table):
    return Ratings.from_rows(rows_of(table))


def overall_figures(result):
    plain = [result.exact_agreement, result.pairwise_agreement, result.fleiss_kappa, result.gwet_ac1]
    return [*plain, *result.krippendorff_alpha.values(), *result.icc.values()]


@pytest.mark.parametrize("seed", SEEDS)
def test_alpha_matches_the_krippendorff_library(seed):
    table = random_table(seed)
    for level in LEVELS:
        expected = krippendorff.alpha(table.T, level_of_measurement=level)
        assert krippendorff_alpha(ratings_of(table), level).value == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(("offset", "spread"), [(0, 0.1), (0, 1), (0, 12), (1e6, 0.5)])
def test_alpha_keeps_its_precision_with_many_distinct_scores(offset, spread):
    draw = np.random.default_rng(1)
    table = offset + np.exp(spread * (draw.normal(size=(110, 1)) + draw.normal(size=(110, 3))))
    table[draw.random(table.shape) < 0.1] = np.nan
    table[:2, :2] = offset
    ratings = ratings_of(table)
    assert ratings.values > 256
    for level in LEVELS:
        expected = krippendorff.alpha(table.T, level_of_measurement=level)
        assert krippendorff_alpha(ratings, level).value == pytest.approx(expected, abs=1e-8)


def test_ratio_alpha_past_its_limit_says_so_and_is_still_computed_for_old_bundles(monkeypatch):
    table = np.random.default_rng(1).random((30, 3))
    monkeypatch.setattr("earmark.analysis.statistics.alpha.MAX_RATIO_SCORES", 40)
    found = krippendorff_alpha(ratings_of(table), "ratio")
    assert found.value is None and "90 distinct scores pass the limit of 40" in found.reason
    expected = krippendorff.alpha(table.T, level_of_measurement="ratio")
    assert krippendorff_alpha(ratings_of(table), "ratio", limited=False).value == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("seed", SEEDS)
def test_cohen_and_fleiss_match_statsmodels(seed):
    table = random_table(seed)
    shared = table[~np.isnan(table[:, :2]).any(axis=1), :2]
    found = agreement_of(ratings_of(table)).pairs[0].cohen_kappa
    assert found.value == pytest.approx(inter_rater.cohens_kappa(inter_rater.to_table(shared)[0]).kappa, abs=1e-10)
    assert found.n == len(shared)

    full = random_table(seed, gaps=0)
    expected = inter_rater.fleiss_kappa(inter_rater.aggregate_raters(full)[0])
    assert fleiss_kappa(ratings_of(full)).value == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("seed", SEEDS)
def test_agreement_with_gaps_matches_a_count_of_every_pair(seed):
    table = random_table(seed)
    items = [scores for row in table if (scores := row[~np.isnan(row)].tolist())]
    compared = [scores for scores in items if len(scores) > 1]
    observed = np.mean([np.mean([a == b for a, b in permutations(scores, 2)]) for scores in compared])
    shares = [np.mean([s.count(value) / len(s) for s in items]) for value in {v for s in items for v in s}]
    by_fleiss = sum(share**2 for share in shares)
    by_gwet = sum(share * (1 - share) for share in shares) / (len(shares) - 1)

    ratings = ratings_of(table)
    assert exact_agreement(ratings).value == pytest.approx(np.mean([len(set(scores)) == 1 for scores in compared]))
    assert pairwise_agreement(ratings).value == pytest.approx(observed)
    assert fleiss_kappa(ratings).value == pytest.approx((observed - by_fleiss) / (1 - by_fleiss))
    assert gwet_ac1(ratings).value == pytest.approx((observed - by_gwet) / (1 - by_gwet))


@pytest.mark.parametrize("seed", SEEDS)
def test_iccs_match_the_variance_components_of_a_fitted_model(seed):
    table = random_table(seed, gaps=0.05)
    complete = table[~np.isnan(table).any(axis=1)]
    n, k = complete.shape
    by_item, by_judge = np.repeat(np.eye(n), k, axis=0), np.tile(np.eye(k), (n, 1))[:, 1:]
    one_way = OLS(complete.ravel(), by_item).fit()
    two_way = OLS(complete.ravel(), np.hstack([by_item, by_judge])).fit()
    error = two_way.mse_resid
    judges = ((one_way.ssr - two_way.ssr) / (k - 1) - error) / n

    found = agreement_of(ratings_of(table)).icc
    for model, residual, offsets in [(1, one_way.mse_resid, 0), (2, error, judges), (3, error, 0)]:
        items, noise = (one_way.mse_model - residual) / k, residual + offsets
        assert found[f"ICC({model},1)"].value == pytest.approx(items / (items + noise), abs=1e-9)
        assert found[f"ICC({model},k)"].value == pytest.approx(items / (items + noise / k), abs=1e-9)
    assert found["ICC(2,1)"].left_out == tuple(f"i{i}" for i in np.flatnonzero(np.isnan(table).any(axis=1)))


@pytest.mark.parametrize("table", [[], [[None, None]], [[1], [2], [3]], [[1, None], [None, 2], [3, None]]])
def test_single_votes_give_no_agreement(table):
    for figure in overall_figures(agreement_of(ratings_of(table), Bootstrap())):
        assert (figure.value, figure.n, len(figure.left_out)) == (None, 0, len(table))
        assert figure.reason


def test_identical_scores_agree_exactly_but_not_beyond_chance():
    ratings = ratings_of([[0.1] * 3] * 7)
    result = agreement_of(ratings, Bootstrap())
    assert [figure.value for figure in overall_figures(result)] == [1, 1] + [None] * 12
    assert "all scores are the same" in result.pairs[0].cohen_kappa.reason
    assert gwet_ac1(ratings, categories=5).value == 1


def test_text_scores_are_categories_and_negative_scores_have_no_ratio():
    text = agreement_of(ratings_of([["a", "a"], ["b", "a"], ["c", "c"]]))
    signed = agreement_of(ratings_of([[-1, -1], [0, -1], [1, 1]]))
    assert text.krippendorff_alpha["nominal"] == signed.krippendorff_alpha["nominal"]
    assert "categories" in text.krippendorff_alpha["ordinal"].reason
    assert "categories" in text.icc["ICC(1,1)"].reason
    assert "negative" in signed.krippendorff_alpha["ratio"].reason


def test_equal_numbers_of_any_type_are_one_score():
    assert exact_agreement(ratings_of([[4, 4.0, Decimal("4.00"), Fraction(8, 2)]])).value == 1


def test_a_kappa_exactly_at_a_bar_equals_it():
    table = [[1, 1]] * 4 + [[0, 0]] * 4 + [[0, 1], [1, 0]]
    assert agreement_of(ratings_of(table)).pairs[0].cohen_kappa.value == 0.6


def test_tiny_tables_give_a_value_in_range_or_a_reason():
    draw = random.Random(5)
    for _ in range(60):
        judges = draw.randint(1, 3)
        table = [[draw.choice([None, 0, 0.1, 0.1, 0.7]) for _ in range(judges)] for _ in range(draw.randint(1, 4))]
        for figure in overall_figures(agreement_of(ratings_of(table), Bootstrap(resamples=100))):
            assert figure.n + len(figure.left_out) == len(table)
            assert (figure.value is None) == bool(figure.reason)
            assert all(-1e6 < value <= 1 for value in [figure.value or 0, *(figure.interval or ())])


def test_intervals_depend_on_the_seed_and_not_on_the_order_of_rows():
    rows = rows_of(random_table(3))

    def intervals(seed):
        return [figure.interval for figure in overall_figures(agreement_of(Ratings.from_rows(rows), Bootstrap(seed)))]

    first = intervals(7)
    random.Random(0).shuffle(rows)
    assert intervals(7) == first != intervals(8)
    assert fleiss_kappa(Ratings.from_rows(rows), Bootstrap(7)).interval == first[2]


def test_with_many_items_intervals_come_close_to_a_plain_bootstrap():
    items = 400
    table, draw = random_table(11, items=items), np.random.default_rng(0)
    for level in ["ordinal", "ratio"]:
        resamples = (table[draw.integers(items, size=items)].T for _ in range(600))
        plain = [krippendorff.alpha(resample, level_of_measurement=level) for resample in resamples]
        found = krippendorff_alpha(ratings_of(table), level, Bootstrap(resamples=4000, confidence=0.8))
        assert found.interval == pytest.approx(np.quantile(plain, [0.1, 0.9]), abs=0.25 * np.std(plain))


def test_a_kappa_that_rests_on_one_rare_item_claims_little():
    figure = fleiss_kappa(ratings_of([[1, 1]] * 9 + [[2, 2]]), Bootstrap())
    assert figure.value == figure.interval[1] == 1
    assert figure.interval[0] < 0.2


def test_perfect_agreement_gets_no_interval_of_zero_width():
    figure = exact_agreement(ratings_of([[1, 1], [2, 2]] * 5), Bootstrap())
    assert figure.interval == pytest.approx((0.025 ** (1 / 10), 1))
    figure = exact_agreement(ratings_of([[1, 1], [2, 2]] * 2), Bootstrap())
    assert (figure.value, figure.interval, figure.interval_note) == (1, None, "fewer than 5 independent items")


def test_impossible_input_is_refused():
    with pytest.raises(Refused, match="'A' scored item '1' twice"):
        Ratings.from_rows([("1", "A", 1), ("2", "A", 1), ("1", "A", 2)])
    with pytest.raises(Refused, match="2 categories, but the scores use 3"):
        gwet_ac1(ratings_of([[1, 2, 3]]), categories=2)
    with pytest.raises(Refused, match="Confidence"):
        Bootstrap(confidence=95)
