"""Scores written out as the reply that an instrument asks for."""

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from earmark.analysis.instruments.kind import Kind
from earmark.analysis.instruments.parsing import Invalid, PatternTimeout, Score
from earmark.dispatcher.rehearsal.patterns import spellings

CRITIQUE = json.dumps(
    {"verdict": "simulated", "findings": [{"blocking": False, "text": "A simulated critic reads nothing."}]}
)


def example_reply(kind: Kind[Any], scores: Sequence[Score]) -> str:
    if (pattern := kind.instrument.pattern) is not None:
        tries = kind.captures(scores)
        bare = (values for values in tries if isinstance(values, str))
        for text in chain(*(spellings(pattern, values) for values in tries), bare):
            with suppress(Invalid, PatternTimeout):
                if [score.value for score in kind.read(text)] == [score.value for score in scores]:
                    return text
    return kind.write(scores)
