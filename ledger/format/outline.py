"""What is frozen of a prompt that will show generated text: its messages, with a mark where each text goes.

Where a template only inserts the texts, its outline gives the whole prompt, and anyone can check a logged one without
running a template. Any other outline ends with a message whose role is `FINGERPRINT`: a hash of its inputs.
"""

import re
from collections.abc import Sequence

FINGERPRINT = "fingerprint"

_MARK = re.compile("⟦text ([0-9]{1,6})⟧")


def mark(position: int) -> str:
    """For the text of a cell's source, counted from 0."""
    return f"⟦text {position + 1}⟧"


def filled(outline: str, texts: Sequence[str]) -> str:
    return _MARK.sub(lambda found: texts[int(found[1]) - 1] if 0 < int(found[1]) <= len(texts) else found[0], outline)
