"""Seeded damage to texts and values. FUZZ=50 runs fifty times the rounds, and FUZZ_SEED picks others."""

import os
from random import Random

ODD_TEXTS = [
    *" \n\r\t\x00\ufeff\u2028éİ٣²\U0001d7dc\"',;|\\.-+()[]{}=#$%*",
    *("", "\x1b[2J", "{{", "}}", "{%", "%}", "\\ud800", "id", "null", "true", "NaN", "inf", "-0", "1e999999999"),
    "1e99999999999999999999",
    "9" * 5000,
    "[" * 2000,
]
ODD_VALUES = [*ODD_TEXTS, -1, 0, 1, 2, 1.5, 10**9, 10**30, True, False, [], {}, [[]], [0, 0], ["x", "x"], {"x": {}}]


def rounds(count):
    """A generator for each round, so that a failure replays without those before it."""
    seed = os.environ.get("FUZZ_SEED", "0")
    return (Random(f"{seed}/{number}") for number in range(count * int(os.environ.get("FUZZ", "1"))))


def accepted(read, cases, refusal, at_least):
    """Each case that is not refused, with what was read. Refusing everything must not pass for being right."""
    count = 0
    for case in cases:
        try:
            result = read(case)
        except refusal:
            continue
        count += 1
        yield case, result
    assert count >= at_least, f"only {count} cases were accepted"


def damaged_text(text, chance):
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(text) + 1)
        end = start + chance.choice([0, 0, 1, 1, 2, 10])
        text = text[:start] + chance.choice([*ODD_TEXTS, text[start:end] * 2]) + text[end:]
    return text


def damaged_value(value, chance, odd=ODD_VALUES):
    """A copy with one part removed, or replaced by something odd or by another part."""
    places = list(_places(value))
    other = _at(value, chance.choice(places))
    similar = [_at(value, place) for place in places]
    place = chance.choice(places)
    similar = [one for one in similar if type(one) is type(_at(value, place))]
    return _replaced(value, place, chance.choice([..., other, chance.choice(similar), *chance.sample(odd, 2)]))


def _places(value, place=()):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield (*place, key)
        yield from _places(value[key], (*place, key))


def _at(value, place):
    return _at(value[place[0]], place[1:]) if place else value


def _replaced(value, place, new):
    value, key = value.copy(), place[0]
    if len(place) > 1:
        value[key] = _replaced(value[key], place[1:], new)
    elif new is ...:
        del value[key]
    else:
        value[key] = new
    return value
