"""Whether an answer holds nothing but its verdict. Only such an answer is sure to quote nothing that is withheld."""

import re
from collections import Counter

from analysis.reading import Reading
from ledger.design import Annotation, Choice, Instrument

_TOKEN = re.compile(r"\w+|\S", re.ASCII)
_NOT_LITERAL = re.compile(r"\\[A-Za-z]|\d")
_WRAPPING = "```json ``` ** ** . {}"


def is_bare(answer: bytes, reading: Reading, instrument: Instrument) -> bool:
    """Every word, number and sign must be accounted for, once, by the scores or by the published reply form."""
    allowed = [_WRAPPING, _NOT_LITERAL.sub(" ", instrument.pattern or "")]
    allowed += (f'"{score.measure}": {score.value},' for score in reading.scores)
    if isinstance(instrument, Choice):
        allowed += ['"choice": ""', *instrument.verdicts]
    if isinstance(instrument, Annotation):
        allowed.append('"rows": []')
        allowed += (f'{{"{instrument.unit_key}": "{unit}"}},' for unit in {score.unit for score in reading.scores})
        for score in reading.scores:
            allowed += [f'"{instrument.evidence_key(score.measure)}": [],', *(f'"{one}",' for one in score.evidence)]
    return reading.reason is None and _tokens(answer.decode(errors="replace")) <= _tokens(" ".join(allowed))


def _tokens(text: str) -> Counter[str]:
    return Counter(_TOKEN.findall(text.lower()))
