"""What a bundle holds, what wrote it, and how its lines are spelled. docs/format.md specifies the same."""

import platform
import re
import sqlite3
from binascii import unhexlify
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import gettempdir
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from earmark.ledger.design.base import Name
from earmark.ledger.errors import Refused
from earmark.ledger.format.chain import Entry, Row
from earmark.ledger.format.content import SALT_BYTES, Content
from earmark.ledger.format.events import Ref
from earmark.ledger.format.version import source_hash

BUNDLE_FORMAT = 2
"""Of the files around the log. The events carry a format of their own."""

MANIFEST = "bundle.json"
EVENTS = "events.jsonl"
READINGS = "readings.jsonl"
SCORES = "scores.csv"
SPEND = "spend.csv"
VERDICTS = "verdicts.csv"
RESULTS = "results.json"
OVERVIEW = "overview.json"
DATABASE = "projections.sqlite"
SUMS = "SHA256SUMS"
SIGNATURE = "SHA256SUMS.sig"

MAX_LINE_BYTES = 128 * 10**6

Withholdable = Literal["protocol", "wording", "materials", "prompts", "briefs", "answers", "reasoning"]
CONTENT_FILES: dict[str, str] = {role: f"contents/{role}.jsonl" for role in ("facts", *get_args(Withholdable))}

# Leaving a text out also leaves out whatever quotes it. For answers, see `readings`.
WITHHOLDS: dict[str, tuple[Withholdable, ...]] = {
    "materials": ("materials", "prompts", "briefs", "reasoning"),
    "prompts": ("wording", "prompts", "briefs", "reasoning"),
    "protocol": ("protocol", "briefs", "reasoning"),
    "answers": ("answers", "reasoning"),
    "reasoning": ("reasoning",),
}

Hex32 = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$")]
Label = Annotated[str, Meta(pattern=r"^[\w.+!-]{1,64}$")]


class Manifest(Struct, frozen=True, forbid_unknown_fields=True):
    """bundle.json: which chain this is, where it ends, and the choices made at export."""

    format: int
    id: Name
    events: int
    head: Hex32
    closed: bool
    withheld: tuple[Withholdable, ...]
    database: bool
    signer: Hex32 | None
    software: dict[Label, Label]
    statistics: Annotated[int, Meta(ge=1)] = 1  # the version that computed the results
    readings: Annotated[int, Meta(ge=0)] = 0  # how many answers are left out, with only their readings given
    gateway_requests: bool = True  # whether they are among the prompts
    unread: bool = False  # a pattern ran out of time on some reply, which another machine may be able to read


class ContentLine(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """One content, under the first event that names it. Bytes that are not UTF-8 are given in `base64`."""

    event: int
    ref: str
    salt: str
    text: str | None = None
    base64: bytes | None = None


_EVENT_OPENING = re.compile(
    rb'\{"event":([1-9]\d{0,15}),"kind":"([a-z_]{1,40})","at":"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z)",'
    rb'"hash":"([0-9a-f]{64})","body":'
)
_encode = msgspec.json.Encoder().encode
decode_content_line = msgspec.json.Decoder(ContentLine).decode


def withheld_roles(choices: Iterable[str]) -> set[Withholdable]:
    """Each choice is one name, or several with commas between."""
    names = {name.strip().lower() for choice in choices for name in choice.split(",")}
    if unknown := names - set(WITHHOLDS):
        raise Refused(f"{min(unknown)!r} cannot be withheld; choose from {', '.join(WITHHOLDS)}")
    return {role for name in names for role in WITHHOLDS[name]}


def too_long(bundle: Path, name: str) -> Refused:
    return Refused(f"{bundle}: a line of {name} passes the limit of {MAX_LINE_BYTES:,} bytes")


def no_room(cause: str | None) -> Refused:
    return Refused(f"the temporary folder {gettempdir()} cannot be written: {cause}; set TMPDIR to another")


def pretty(value: object) -> bytes:
    return msgspec.json.format(_encode(value)) + b"\n"


def event_line(entry: Entry) -> bytes:
    """The body is the stored bytes, which the hash covers, so it goes last and is never encoded again."""
    opening = f'{{"event":{entry.number},"kind":"{entry.kind}","at":"{entry.at}","hash":"{entry.hash.hex()}","body":'
    return opening.encode() + entry.body + b"}\n"


def read_event_line(line: bytes) -> Row | None:
    if (found := _EVENT_OPENING.match(line)) is None or not line.endswith(b"}\n"):
        return None
    number, kind, at, stored_hash = found.groups()
    return int(number), kind.decode(), at.decode(), line[found.end() : -2], unhexlify(stored_hash), None


def content_line(event: int, ref: Ref, content: Content) -> bytes:
    try:
        line = ContentLine(event, ref, content.salt.hex(), text=content.data.decode())
    except UnicodeDecodeError:
        line = ContentLine(event, ref, content.salt.hex(), base64=content.data)
    return _encode(line) + b"\n"


def read_content_line(line: bytes) -> tuple[int, Ref, Content] | None:
    """None unless the line is well formed and its content matches its hash."""
    try:
        given = decode_content_line(line)
        content = Content(bytes.fromhex(given.salt), given.base64 or b"" if given.text is None else given.text.encode())
    except ValueError:
        return None
    # With a salt of another length, bytes could move between it and the text under the same hash.
    if len(content.salt) != SALT_BYTES or (given.text is None) == (given.base64 is None) or content.ref != given.ref:
        return None
    return given.event, given.ref, content


_LIBRARIES = ("earmark", "apsw", "jinja2", "msgspec", "numpy", "scipy")


@cache
def this_software() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES} | {
        "source": source_hash("analysis", "ledger"),
        "python": platform.python_version(),
        "sqlite": sqlite3.sqlite_version,
        "machine": platform.machine() or "unknown",
    }


def is_this_release(software: dict[str, str]) -> bool:
    """Only earmark's own code shapes a bundle's words and layout. Other libraries excuse no difference."""
    return software.get("source") == this_software()["source"]


def differences(software: dict[str, str]) -> str:
    """In words, the versions and the machine that a bundle names, where they are not these."""
    return ", ".join(
        f"{name} {software[name][:12]} (here {own[:12]})"
        for name, own in this_software().items()
        if software.get(name, own) != own
    )
