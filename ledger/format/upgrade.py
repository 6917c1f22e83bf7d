"""Reading an event that another release wrote. An older one is upgraded in memory, and a newer one is refused.

A format may add kinds, fields and values. To change what a field means it changes the field's name or type, so the old
form shows by itself, even where several releases have written one chain.
"""

import re
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from earmark.ledger.format import events

Body = dict[str, Any]


class Newer(Exception):
    """The event is well formed as far as this release can tell, but uses something that it does not know."""


def _drop_wording_of_missed_checks(body: Body) -> Body:
    """Format 1 listed them in English. A replay works out their numbers from the answers."""
    missed = body.get("missed")
    worded = isinstance(missed, list) and all(isinstance(check, str) for check in missed)
    return body | {"missed": []} if worded else body


UPGRADES: dict[tuple[int, str], Callable[[Body], Body]] = {(1, "gate_judged"): _drop_wording_of_missed_checks}
"""By format and kind, oldest first: what brings a body to the next format. Each leaves a later form as it is."""

_KIND = re.compile(r"[a-z][a-z0-9_]{0,63}")
_UNKNOWN = re.compile(r"Object contains unknown field|Invalid (enum )?value '")
_DECODERS = {kind: msgspec.json.Decoder(event_type).decode for kind, event_type in events.KINDS.items()}
_REGISTERING = ("frozen", "amended")


class _RegistrationNeeds(Struct):
    requires: tuple[str, ...] = ()
    parser: int = 1


class _Needs(Struct):
    """The fields that keep their place and meaning in every format."""

    format: int = 1
    registration: _RegistrationNeeds = msgspec.field(default_factory=_RegistrationNeeds)


def read_event(kind: str, body: bytes) -> events.Event:
    """Raises Newer, or ValueError or RecursionError if no release could have written it."""
    if kind in _REGISTERING:
        _check_needs(msgspec.json.decode(body, type=_Needs))
    try:
        return _DECODERS[kind](body)
    except (KeyError, msgspec.ValidationError):
        return _read_another_format(kind, body)


def _check_needs(needs: _Needs) -> None:
    if needs.format > events.FORMAT:
        raise Newer(f"it is in format {needs.format}, and this release knows up to {events.FORMAT}")
    if lacking := sorted(set(needs.registration.requires) - events.FEATURES):
        raise Newer(f"it requires {', '.join(map(repr, lacking))}")
    if needs.registration.parser > events.PARSER:
        raise Newer(f"it names parser {needs.registration.parser}, and this release knows up to {events.PARSER}")


def _read_another_format(kind: str, body: bytes) -> events.Event:
    fields = msgspec.json.decode(body, type=Body)
    if kind not in _DECODERS:
        raise (Newer if _KIND.fullmatch(kind) else ValueError)("this release knows no such kind")
    for (_, upgraded_kind), upgrade in UPGRADES.items():
        if upgraded_kind == kind:
            body = msgspec.json.encode(fields := upgrade(fields))
    try:
        return _DECODERS[kind](body)
    except msgspec.ValidationError as error:
        if _UNKNOWN.match(str(error)):
            raise Newer(str(error)) from None
        raise
