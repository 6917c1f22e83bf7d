"""The verdict of a reply, by whichever of `form`, `pattern` and the default its instrument uses.

Parser 2 reads what every careful reader would, and raises Invalid at any doubt. Under `strict` a reply counts only if
parser 1 reads the same from it. A `form` is newer than parser 1, so it is always found by parser 2.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from earmark.analysis.instruments import exact_rules
from earmark.analysis.instruments.form_matches import NOT_IN_FORM, form_of
from earmark.analysis.instruments.kind import Kind
from earmark.analysis.instruments.labels import CONFLICT, SECOND_THOUGHTS, Labels, labels_of, plain, undressed
from earmark.analysis.instruments.numbers import NUMBER, NUMBER_WORDS, exact_number
from earmark.analysis.instruments.objects import find_object
from earmark.analysis.instruments.parsing import Invalid, captured, compiled, json_object, matches_of
from earmark.analysis.instruments.pattern_matches import captured_label, captured_number
from earmark.analysis.instruments.reasoning import split_reasoning
from earmark.ledger.design.forms import fill_form

_NOT_EXACT = "the reply does not hold the form exactly, as `strict` asks"
_ANY_NUMBER = re.compile(rf"\d|\b(?:{NUMBER_WORDS})\b(?! \w)", re.IGNORECASE)
_LINKS = r"(?:\W{1,4}(?:it|this|that|an?|is|of|as|to|be|should|would)\b){0,4}\W{1,5}?"
_BEFORE_SCORE = "score|rating|rate|grade|give|make|say|actually|correction"
_BEFORE_LABEL = "verdict|answer|choice|choose|winner|prefer|pick|label|actually|correction"


def is_lenient(kind: Kind[Any]) -> bool:
    return kind.parser >= 2 and not kind.instrument.strict


def read_numbers(kind: Kind[Any], answer: str, names: Sequence[str]) -> Mapping[str, object]:
    """By name: an int or a Decimal, anything else where no number was given. The caller checks range and step."""
    instrument = kind.instrument
    if instrument.form is not None or is_lenient(kind):
        given = _numbers(kind, _without_reasoning(kind, answer), names)
        if instrument.strict:
            _check_exact(instrument.form, answer, given)
        return given
    exact = exact_rules.numbers(instrument.pattern, answer, names)
    if kind.parser >= 2:
        given = _numbers(kind, _without_reasoning(kind, answer), names)
        if any(exact_number(exact.get(name)) != exact_number(given.get(name)) for name in names):
            raise Invalid(CONFLICT)
    return exact


def read_label(kind: Kind[Any], answer: str, labels: tuple[str, ...], key: str) -> str:
    """One of `labels`, spelled as there. `key` holds it in a JSON reply."""
    instrument = kind.instrument
    if instrument.form is not None or is_lenient(kind):
        verdict = _label(kind, _without_reasoning(kind, answer), labels_of(labels), key)
        if instrument.strict and verdict is not None:
            _check_exact(instrument.form, answer, dict.fromkeys(instrument.form_slots(), verdict))
    else:
        verdict = exact_rules.label(instrument.pattern, answer, labels, key if instrument.structured else None)
        if type(verdict) is bool and kind.parser >= 2:
            verdict = labels_of(labels).named(verdict)
        checked = kind.parser >= 2 and verdict in labels
        if checked and verdict != _label(kind, _without_reasoning(kind, answer), labels_of(labels), key):
            raise Invalid(CONFLICT)
    if verdict not in labels:
        raise Invalid(f"the verdict is not {' or '.join(labels)}")
    return str(verdict)


def read_object(kind: Kind[Any], answer: str, keys: Sequence[str]) -> dict[str, Any]:
    """The one JSON object that has these keys."""
    pattern = _pattern_for(kind, answer) if kind.parser >= 2 else kind.instrument.pattern
    if kind.parser >= 2 and (pattern is not None or is_lenient(kind)):
        answer = _without_reasoning(kind, answer)
    text = answer if pattern is None else captured(pattern, answer)
    return find_object(text, keys)[0] if is_lenient(kind) else json_object(text)


def _is_json(answer: str) -> bool:
    return answer.lstrip().startswith(("{", "```json"))


def _pattern_for(kind: Kind[Any], answer: str) -> str | None:
    """Beside `structured`, it is for the replies of a server that did not send JSON."""
    return None if kind.instrument.structured and _is_json(answer) else kind.instrument.pattern


def _check_exact(form: str, answer: str, values: Mapping[str, object]) -> None:
    if fill_form(form, {slot: str(value) for slot, value in values.items()}) not in answer:
        raise Invalid(_NOT_EXACT)


def _without_reasoning(kind: Kind[Any], answer: str) -> str:
    reasoning, rest = split_reasoning(answer)
    if not reasoning:
        return answer
    if not rest:
        raise Invalid("only reasoning, with no answer after it")
    # A pattern or form may find the answer by the tags before it, so those stay, with nothing in them.
    closing = reasoning[max(reasoning.rfind("<"), reasoning.rfind("[")) :]
    expected = (kind.instrument.pattern or kind.instrument.form or "").replace("\\", "")
    opening = closing.replace("/", "")
    return f"{opening if opening in expected else ''}...{closing}\n{rest}" if closing in expected else rest


def _numbers(kind: Kind[Any], answer: str, names: Sequence[str]) -> Mapping[str, object]:
    given = _find_numbers(kind, answer, names)
    if len(names) == 1:
        _check_not_taken_back(answer, given[names[0]], rf"(?<![\w.])(?>{NUMBER})", exact_number)
    return given


def _label(kind: Kind[Any], answer: str, labels: Labels, key: str) -> object:
    verdict = _find_label(kind, answer, labels, key)
    _check_not_taken_back(answer, verdict, rf"(?<!\w)(?!a ){labels.expression}(?!\w)", labels.named)
    return verdict


def _check_not_taken_back(answer: str, verdict: object, expression: str, value_of: Callable[[str], object]) -> None:
    """As by "Score: 3. Wait, make that 4": after second thoughts comes another verdict, and never this one again."""
    if verdict is None or answer.endswith("}") or not (thoughts := list(SECOND_THOUGHTS.finditer(answer))):
        return
    rest = plain(answer[thoughts[-1].end() :])
    if (later := set(map(value_of, re.findall(expression, rest)))) and not any(one == verdict for one in later):
        raise Invalid(CONFLICT)


def _find_numbers(kind: Kind[Any], answer: str, names: Sequence[str]) -> Mapping[str, object]:
    instrument = kind.instrument
    tops = {name: instrument.scales[name][1] for name in names}
    if (pattern := _pattern_for(kind, answer)) is not None:
        if compiled(pattern).groupindex:
            return {name: captured_number(pattern, answer, name, tops[name]) for name in names}
        if len(names) == 1 and not _captures_object(pattern, answer):
            return {names[0]: captured_number(pattern, answer, None, tops[names[0]])}
        answer = captured(pattern, answer)
    elif instrument.form is not None and not (form := form_of(instrument.form, tuple(names))).is_bare:
        try:
            return form.read(answer, tops)
        except Invalid as invalid:
            if len(names) == 1 and (alone := _lone_number(answer, tops[names[0]])) is not None:
                return {names[0]: alone}
            if str(invalid) != NOT_IN_FORM or not _is_json(answer):
                raise
    elif len(names) == 1 and not answer.startswith("{"):
        first, _, rest = answer.strip().partition("\n")
        text = answer if _ANY_NUMBER.search(rest) or first.endswith(".") else first
        if (alone := _lone_number(text, tops[names[0]])) is not None:
            return {names[0]: alone}
    members, prose = find_object(answer, names)
    given = {name: exact_number(members.get(name), tops[name]) for name in names}
    for name in names if prose else ():
        words = f"{re.escape(name)}|{_BEFORE_SCORE}" if len(names) == 1 else re.escape(name)
        stated = re.findall(rf"\b(?:{words}){_LINKS}((?>{NUMBER}))(?! ?(?:-|to) ?\d)", plain(prose), re.IGNORECASE)
        if any(exact_number(number) != given[name] for number in stated):
            raise Invalid(CONFLICT)
    return given


def _captures_object(pattern: str, answer: str) -> bool:
    return "{" in answer and any("{" in answer[start:end] for _, start, end in matches_of(pattern, answer))


def _lone_number(text: str, top: object) -> int | Decimal | None:
    number = exact_number(undressed(text), top)
    return number if isinstance(number, int | Decimal) else None


def _find_label(kind: Kind[Any], answer: str, labels: Labels, key: str) -> object:
    instrument = kind.instrument
    if (pattern := _pattern_for(kind, answer)) is not None:
        return captured_label(pattern, answer, labels)
    if (alone := labels.named(answer)) is not None:
        return alone
    if instrument.form is not None and not (form := form_of(instrument.form, instrument.form_slots(), labels)).is_bare:
        try:
            return form.read(answer, {}).popitem()[1]
        except Invalid as invalid:
            if str(invalid) != NOT_IN_FORM or not _is_json(answer):
                raise
    leading = labels.leading(answer)
    if "{" not in answer or (leading is not None and key not in answer):
        return leading
    members, prose = find_object(answer, (key,))
    verdict = labels.named(members.get(key))
    stated = re.findall(rf"\b(?:{_BEFORE_LABEL}){_LINKS}({labels.expression})(?! ?\w)", plain(prose), re.IGNORECASE)
    if leading not in (None, verdict) or any(labels.named(label) != verdict for label in stated):
        raise Invalid(CONFLICT)
    return verdict
