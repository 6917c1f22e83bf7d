"""What the critic is shown: the whole design, and one rendered prompt of each kind."""

import msgspec

from dispatcher.blinding import Message
from ledger.design import Design
from ledger.design.written import written

_BRIEF = """\
Review the experiment below before any money is spent on it. Look for confounds, for leaks that unblind a judge, \
for predictions that cannot fail, and for conclusions that the design could not support."""

_FORM = """\
Reply with one JSON object and nothing else, in this form:
{"verdict": "a few words", "findings": [{"blocking": true, "text": "the problem, and what would mend it"}]}
Mark a finding as blocking only if the experiment should not run until it is answered."""


def critic_messages(design: Design, samples: dict[str, list[Message]]) -> list[Message]:
    shown = msgspec.structs.replace(design, providers={}, checks=design.terms().checks)
    sections = [
        design.critic.prompt or _BRIEF,
        f"THE DESIGN\n{msgspec.json.encode(written(shown)).decode()}",
        *(f"A PROMPT OF STAGE {name}\n" + "\n".join(m.content for m in sample) for name, sample in samples.items()),
        _FORM,
    ]
    return [Message("user", "\n\n".join(sections))]
