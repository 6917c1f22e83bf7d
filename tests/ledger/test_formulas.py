from fractions import Fraction
from itertools import product
from random import Random

import pytest

from earmark.ledger.design.formulas import parse_formulas


def formula(text, **earlier):
    return parse_formulas((*earlier.items(), ("it", text)))["it"]


def test_arithmetic_is_exact_and_any_scale_can_be_named():
    found = formula("0.1 * class + `word count` / 3 - max(half, -1)", half="class / 2")
    assert found.value({"class": Fraction(3), "word count": Fraction(1)}) == Fraction(-13, 15)


@pytest.mark.parametrize(
    "text", ["a ** 2", "a.real", "print(a)", "a if a else 1", "", "a b", "1e9", "a / 0", "it + a", "a # b", "min(a)"]
)
def test_anything_but_arithmetic_is_refused(text):
    with pytest.raises(ValueError, match="the formula of `it`"):
        formula(text)


@pytest.mark.parametrize("text", ["(" * 1000 + "a" + ")" * 1000, "-" * 3000 + "a", "a+" * 1500 + "a"])
def test_a_huge_formula_is_refused(text):
    with pytest.raises(ValueError, match="the formula of `it`"):
        formula(text)


@pytest.mark.parametrize(
    ("text", "bounds"),
    [("a / (a + b)", (0, 1)), ("100 * a / (a + b)", (0, 100)), ("(a - b) / (a + b)", (-1, 1)), ("a / b", None)],
)
def test_a_share_has_bounds(text, bounds):
    assert formula(text).bounds(dict.fromkeys("ab", (Fraction(0), Fraction(100)))) == bounds


def test_no_value_lies_outside_the_bounds():
    random, checked = Random(1), 0

    def drawn(depth):
        if not depth:
            return random.choice("aabb23")
        shape = random.choice(["({} + {})", "({} - {})", "({} * {})", "({} / {})", "min({}, {})", "abs({} - {})"])
        return shape.format(drawn(depth - 1), drawn(random.randrange(depth)))

    for _ in range(400):
        low = random.choice((-2, 0, 1))
        found = formula(f"{drawn(2)} / (a + {drawn(random.randrange(2))})".replace("/ (", "/ (0 * a + "))
        if bounds := found.bounds(dict.fromkeys("ab", (Fraction(low), Fraction(3)))):
            for a, b in product(map(Fraction, range(low, 4)), repeat=2):
                try:
                    value = found.value({"a": a, "b": b})
                except ZeroDivisionError:
                    continue
                checked += 1
                assert bounds[0] <= value <= bounds[1]
    assert checked > 500
