import random
from decimal import Decimal

import pytest

from earmark.analysis.instruments.parsing import Invalid
from earmark.analysis.instruments.table import kind_of
from earmark.ledger.design import Choice, Classification, Rating

RATING = {"form": "Rating: [[{q}]]"}
SCORE = {"form": "Score: {q}"}
PATTERN = {"pattern": r"Score:? (\d+)"}
VERDICT = {"form": "Verdict: {verdict}", "tie": "tie"}


def read(instrument, reply, parser=2):
    try:
        scores = kind_of(instrument, "it", ("A", "B"), parser=parser).read(reply)
    except Invalid:
        return None
    return scores[0].value if len(scores) == 1 else [score.value for score in scores]


def rating(**keys):
    return Rating(**{"scales": {"q": (0, 10)}} | keys)


CLEAR_RATINGS = [
    ({}, ["7", " 7.\n", "**7**", "7.0", '"7"', "[[7]]", "7/10", "7 out of 10", "\uff17", "```\n7\n```", "7\n\nSound."]),
    ({}, ['{"q": 7.0}', '{"q": "7"}', '{"Q": 7}', '{"q": 7,}', "{'q': 7, 'ok': True}", "{q: 7}", '{"q": "7/10"}']),
    ({}, ['{"why": "a "b", c", "q": 7}', '{"why": "a\nb"\n"q": 7}', '{"q": 7 // fair\n}', '{"why": "\\d", "q": 7}']),
    ({}, ['Of {x} and {"a", "b"}: {"q": 7} Thanks.', '{"q": 7} {"q": 7}', 'As {"q": <score>}: {"q": 7}', '[{"q": 7}]']),
    ({}, ['<think>{"q": 2}</think>{"q": 7}', 'Maybe {"q": 2}\n</think>\n{"q": 7}', '{"q": 7, "why": "a\\n</think>"}']),
    ({}, ["[THINK]2[/THINK]7", "<|channel|>analysis<|message|>2<|end|><|channel|>final<|message|>7"]),
    (RATING, ["Of 3 faults. Rating: [[7]]", "**Rating:** [[7]]", "rating:\n[[ 7 ]]", "It earns [[7]].", "7"]),
    (RATING, ["Use Rating: [[N]]. Rating: [[7]]", "```\nx = [[1]]\n```\nRating: [[7]]", "Fine.\nRating: 7"]),
    (RATING, ["It is not good. Rating: [[7/10]]", "The phone's rating: 4. Rating: [[7]]"]),
    (
        SCORE,
        ["Score: 7 - sound", "Subscore: 2\nScore: 7/10", "__Score__: 7, as 2 facts are off", "Score: 7\n- 2 slips"],
    ),
    (PATTERN, ["**Score:** 7", "Score: 7.0", "Score: 7/10", "<think>Score: 2</think>Score: 7", "Score: 7. 2 slips."]),
    ({"pattern": r"</think>\s*(\d+)"}, ["<think>2</think> 7"]),
    (SCORE, ['{"q": 7}']),
    (PATTERN | {"structured": True}, ['{"q": 7}', "Score: 7"]),
    (SCORE, ['Score: "7"', "Score: [7]", "Score: 7 out of ten", "Score: 7 on a scale of 1-10", "Score:\n7"]),
    (RATING, [r"Rating: \[\[7\]\]", "Rating: [[7]]/10"]),
    (SCORE, ["Wait, 2 and 2 make 4. Score: 7"]),
    ({"form": "Reason: ...\nScore: {q}"}, ["Reason: it is sound.\nScore: 7"]),
    ({"form": "{q}/10"}, ["I give it 7/10."]),
    ({"form": '{"q": {q}}'}, ['So: {"q":7}']),
]
DOUBTFUL_RATINGS = [
    ({}, ["7-8", "7 or 8", "7/8", "7%", "7,5", "1e1", "[[7", "7\nOr 8.", "1.\nIt is fine", "It has 7 faults", "7..."]),
    (
        {},
        ['{"q": 7', '{"q": 7, "why": "cut', '{"a": {"q": 7}, "q":', '{"q": 7} {"q": 8}', '{"q": 7} {"q"', '{"q": 7,5}'],
    ),
    ({}, ['{"q": 7-8}', '{"q": 7 // or 8\n}', '{"q": 7}\nActually, I give it a 3.', '{"a": {"q": 7}}', '{"q": 1e999}']),
    (
        {},
        ['{"why": "it says {"q": 7} only"}', '{"why": "x", "q": 7, "y" z", "q": 3}', '<think>{"q": 7}', '{"q": true}'],
    ),
    (RATING, ["Rating: [[7", "Rating: [[7]] No, [[5]]", "Rating: [[7-8]]", "Rating: [[7]]\nFinal rating: 5", "a[[7]]"]),
    (RATING, ["x = [[7]]", "Rating: [[7]] Rating: [[5", "Rating: [[7]] Rating: [[five]]", "Rating: [[7/8]]"]),
    (SCORE, ["I would not give Score: 7", "Score: 7\nFinal score: N/A", "Score: 7\nScore: six"]),
    *[
        (
            keys,
            [f"Score: 7{more}" for more in ("-8", " \u2013 8", " to 8", " or 8", ", maybe 8", "/8", ".5", ",5", "½")],
        )
        for keys in (SCORE, PATTERN)
    ],
    *[
        (
            keys,
            [f"Score: 7{more}" for more in (" and a half", " 1/2", "+", "%", "e2", " (or 8)", " -> 8", " out of 50")],
        )
        for keys in (SCORE, PATTERN)
    ],
    (PATTERN, ["Score: 7\n**Score:** 5", "Score 0-5: so 5", "Well. <think>Score: 7</think> Poor."]),
    *[
        (keys, ["Score: 7. Wait, make that 4.", "Score: 2 points were lost, so 8", "Score: 7 would need sources"])
        for keys in (SCORE, PATTERN)
    ],
    *[
        (keys, [f"Score: 4{more}" for more in (" out of five", " (out of 5)", " on a scale of 1 to 5", ", 5", " 5")])
        for keys in (SCORE, PATTERN)
    ],
    (SCORE, ["Score:\n1. It is clear", "Score: 3 but could be 4", "Score: 4 on a 5-point scale"]),
    (RATING, ["Rating: [[4]]/5", "Rating: [[7]] or 8"]),
    ({}, ['For example: {"q": 5}. I cannot rate this.']),
    ({"pattern": r"Score.*(\d+)"}, ["Score: 10"]),
    ({"pattern": r"Score\D*(\d+)"}, ["Score: -3"]),
    *[(keys, ["6-7/10", "6 or 7/10", "1,7/10"]) for keys in ({"pattern": r"(\d+)/10"}, {"form": "{q}/10"})],
]
CLEAR_CHOICES = [
    ({}, ["b", "**B**", "[[B]]", "(B)", '"B".', "B; shorter", "B - A is wordy", "B: better than A", "B (shorter)"]),
    ({}, ["B\n\nResponse A gives an overview.", "B. A good answer is short.", '{"choice": "b"}', "<think>A</think>B"]),
    (VERDICT, ["A is long. **Verdict:** b", "Verdict: B because A errs", "Verdict: B is better", "Verdict: **B**."]),
    ({"form": "Output ({verdict}) is better"}, ["Output (a) is long. So Output (b) is better."]),
]
DOUBTFUL_CHOICES = [
    (
        {},
        ["A?", "A (the first) is wrong", "A, the first one, is wrong", "A: fluent\nB: right", "A. Wait, no.", "A > B"],
    ),
    ({}, ["A. However, B is better.", "A\nSo I go with B.", "A - fluent. The second one is better.", "A; B has it"]),
    (
        {},
        [
            "A - worse than B",
            "A: misses the point",
            "A: fluent, but the date is wrong.",
            'A. {"choice": "B"}',
            '{"choice": "A"} Final answer: B',
        ],
    ),
    (VERDICT, ["Verdict: A good case for B", "Verdict: A or B", "Verdict: a tie", "Verdict: Both", "Verdict: A/B"]),
    (VERDICT, ["Verdict: A\nFinal verdict: neither", "Verdict: A is worse", "Verdict: A. Verdict: B clearly"]),
    ({"form": "Output ({verdict}) is better"}, ["I do not think Output (a) is better."]),
    (VERDICT, ["Verdict: A\nOn reflection, B."]),
    ({"form": "{verdict} is better"}, ["Either A or B is better", "Pizza is better"]),
    ({"pattern": "Verdict: ([AB])"}, ["Verdict: A. Verdict: Both", "Verdict: A or B", "Verdict: A good case for B"]),
]


def each(groups):
    return [(keys, reply) for keys, replies in groups for reply in replies]


def test_a_clear_verdict_counts():
    assert [one for one in each(CLEAR_RATINGS) if read(rating(**one[0]), one[1]) != 7] == []
    assert [one for one in each(CLEAR_CHOICES) if read(Choice(**one[0]), one[1]) != "B"] == []


def test_doubt_makes_a_reply_missing():
    assert [one for one in each(DOUBTFUL_RATINGS) if read(rating(**one[0]), one[1]) is not None] == []
    assert [one for one in each(DOUBTFUL_CHOICES) if read(Choice(**one[0]), one[1]) is not None] == []


def test_a_form_holds_several_scales_and_decimals():
    split = rating(scales={"a": (0, 100), "b": (0, 100)}, form="FINAL: A={a}, B={b}", step=Decimal(0))
    assert read(split, "So.\n**FINAL:** A = 62.5, B = 37.5") == [62.5, 37.5]
    listed = rating(scales={"a": (0, 9), "b": (0, 9)}, form="Tone: {a}\nFacts: {b}")
    assert read(listed, "- **Facts:** 5 (sound)\n- **Tone:** 4") == [4, 5]
    assert read(listed, "Tone: 4\nFacts: 5\nOr rather, facts: 3") is None
    assert read(split, "FINAL: A=62") is None
    assert read(rating(scales={"a": (0, 9), "b": (0, 9)}, form="{a} {b}"), "47") is None


def test_labels_match_in_any_case_unless_case_tells_them_apart():
    yes_or_no = Classification(labels=("yes", "no"))
    replies = ["YES.", "Yes, there is no error.", '{"label": false}', "No doubt", "No, or yes"]
    assert [read(yes_or_no, reply) for reply in replies] == ["yes", "yes", "no", None, None]
    cased = Classification(labels=("us", "US"))
    assert [read(cased, reply) for reply in ("us", "**US**", "Us")] == ["us", "US", None]
    nested = Classification(labels=("safe", "not safe", "safe_ish"), form="CLASS: {label}")
    assert [read(nested, f"Class: {label}") for label in ("Not safe", "safe_ish")] == ["not safe", "safe_ish"]


def test_strict_takes_nothing_that_parser_1_refused_and_no_wrong_score():
    for build, groups in ((rating, CLEAR_RATINGS + DOUBTFUL_RATINGS), (Choice, CLEAR_CHOICES + DOUBTFUL_CHOICES)):
        for keys, reply in each(group for group in groups if "form" not in group[0]):
            old, new = read(build(**keys), reply, parser=1), read(build(**keys), reply)
            assert read(build(**keys, strict=True), reply) == (old if old == new else None), reply
    exact = rating(**RATING, strict=True)
    assert [read(exact, reply) for reply in ("So. Rating: [[7]]", "rating: [[7]]", "7")] == [7, None, None]


BEFORE = ["", "", "It makes 3 claims, and 2 hold.\n\n", "See {x} in [1].\n", "評価します。\n", "It is not bad. "]
AFTER = ["", "", "\n", "\nTell me if you want more.", "\n\n1. It is short.\n2. It is right."]
EMPHASIS = ["{}", "{}", "**{}**", "*{}*", "`{}`", "__{}__"]
NUMBERS = [
    ({}, '{{"why": "it has 3 "odd" parts", "q": {},}}', False),
    ({}, '```json\n{{"q": "{}"}}\n```', False),
    (RATING, "Rating: [[{}]]", True),
    (SCORE, "Score: {}", True),
    (SCORE, "**SCORE:** {}/10", True),
    (PATTERN, "Score: {}", True),
]
CHOICES = [
    ({}, '{{"choice": "{}"}}', False),
    (VERDICT, "Verdict: {}", True),
    ({"form": "[[{verdict}]]"}, "[[{}]]", True),
]


def test_a_known_verdict_in_any_dress_is_read_as_itself_and_never_as_another():
    chance = random.Random(14)
    for _ in range(4000):
        if chance.random() < 0.6:
            (keys, shape, marks), (value, draft) = chance.choice(NUMBERS), chance.sample(range(11), 2)
            instrument, text = rating(**keys), chance.choice(["{}", "{}.0"]).format(value)
        else:
            (keys, shape, marks), (value, draft) = chance.choice(CHOICES), chance.sample("AB", 2)
            instrument, text = Choice(**keys), chance.choice([value, value.lower()])
        verdict = shape.format(chance.choice(EMPHASIS).format(text) if marks else text)
        thought = chance.choice(["", "<think>{}</think>", "<thinking>\n{}\n</thinking>\n", "{}\n</think>\n\n"])
        body = chance.choice(BEFORE) + verdict + chance.choice(AFTER)
        reply = thought.format(shape.format(draft)) + body
        assert read(instrument, reply) == value, reply
        assert read(instrument, f"{shape.format(draft)}\n{body}") is None, body
        assert read(instrument, f"<think>{body}") is None, body
        if verdict.endswith(("]]", "}")):
            assert read(instrument, verdict[: chance.randrange(len(verdict))]) is None, verdict


HOSTILE = ["{", '{"', '{"a":', '{"a":"x" ', "{a:1}", "*", "[", "1", " ", "Score: ", "Score: 1 ", "A ", "`", "</think>"]


@pytest.mark.parametrize("piece", HOSTILE)
def test_a_long_hostile_reply_is_read_to_its_end(piece):
    """A parser that took the square of the length would not finish."""
    reply = piece * (100_000 // len(piece))
    for instrument in (rating(), rating(**RATING), rating(**SCORE), Choice(), Choice(**VERDICT)):
        assert read(instrument, f"B: {reply} Score: 2") in (None, 2, "B")
