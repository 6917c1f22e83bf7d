"""The critic's reply: a verdict and findings."""

import msgspec
from msgspec import Struct

from earmark.analysis.instruments.objects import find_object
from earmark.analysis.instruments.parsing import Invalid, json_object
from earmark.analysis.instruments.reasoning import split_reasoning
from earmark.ledger.format.events import PARSER


class Finding(Struct, frozen=True):
    id: str  # F1, F2, ... in the order given
    blocking: bool
    text: str


class _GivenFinding(Struct):
    blocking: bool
    text: str


class _Given(Struct):
    verdict: str
    findings: list[_GivenFinding]


class Critique(Struct, frozen=True):
    verdict: str
    findings: tuple[Finding, ...]

    @classmethod
    def unread(cls, reason: str) -> "Critique":
        """An unreadable critique may have been damning, so it blocks like one."""
        return cls("unread", (Finding("F1", True, f"The critic's reply could not be read ({reason})."),))


def read_critique(answer: str, parser: int = PARSER) -> Critique:
    try:
        found = find_object(split_reasoning(answer)[1], ("verdict", "findings"))[0] if parser >= 2 else None
        given = msgspec.convert(json_object(answer) if found is None else found, _Given)
    except (msgspec.ValidationError, UnicodeError):
        raise Invalid("not a verdict with a list of findings") from None
    findings = (Finding(f"F{n}", one.blocking, _whole(one.text)) for n, one in enumerate(given.findings, 1))
    return Critique(_whole(given.verdict), tuple(findings))


def _whole(text: str) -> str:
    """JSON escapes can spell half a surrogate pair, which nothing can print."""
    return text.encode(errors="replace").decode()
