"""The other names that a provider gives a model or a pin. A replay applies these rules, so they never change."""

import re
from functools import lru_cache

from earmark.ledger.design import Seat
from earmark.ledger.rules.attempt import Attempt

LOCAL_FILE = "local-file:"
"""Begins the published name of a model file whose path holds the name that was asked for."""

_DATE = re.compile(r"[-@](20[2-9][0-9])-?(0[1-9]|1[0-2])-?(0[1-9]|[12][0-9]|3[01])$")
_SHORT_DATE = re.compile(r"-([0-9]{4})$")
# These choose a route or the newest snapshot. Others, such as :thinking, name another model.
_NO_OTHER_MODEL = re.compile(r"^models/|(?::(?:nitro|floor|exacto|latest)|-latest)$")
_COMPANY_WORDS = re.compile(r"(?<=.)(?:ai|inc|labs|cloud)$")
_RENAMED_PINS = {"googlevertex": "google"}


def _dated(name: str, short_dates: bool) -> tuple[str, str]:
    """The name without its date, and the date."""
    match = _DATE.search(name) or (_SHORT_DATE.search(name) if short_dates else None)
    return (name[: match.start()], "".join(match.groups())) if match else (name, "")


def _parts(name: str) -> tuple[str, list[str], list[str]]:
    """Vendor, words and version: "claude-sonnet-4.6" is also written "claude-4-6-sonnet"."""
    vendor, _, model = name.rpartition("/")
    pieces = re.split(r"[-._]", model)
    version = [piece for piece in pieces if piece.isdecimal()]
    if version[1:] == ["0"]:
        version.pop()
    return vendor, [piece for piece in pieces if not piece.isdecimal()], version


@lru_cache(maxsize=1024)
def snapshot_of(asked: str, answered: str) -> str | None:
    """The snapshot's date, "" for another spelling with no date, or None for another model."""
    if answered.startswith(LOCAL_FILE):
        return answered
    # Elsewhere four digits mark a model that is sold apart, such as deepseek-r1-0528.
    short_dates = asked.endswith("-latest") or re.match(r"(?:openai/)?gpt-", asked) is not None
    (ours, our_date), (theirs, date) = (
        _dated(_NO_OTHER_MODEL.sub("", name.lower()), short_dates) for name in (asked, answered)
    )
    return date if _parts(ours) == _parts(theirs) and our_date in ("", date) else None


@lru_cache(maxsize=1024)
def same_provider(pin: str, named: str) -> bool:
    """Whether a display name, "Venice AI", is that of a pin, "venice"."""
    ours, theirs = (re.sub(r"[\W_]", "", name.partition("/")[0].casefold()) for name in (pin, named))
    return _RENAMED_PINS.get(ours) == theirs or _COMPANY_WORDS.sub("", ours) == _COMPANY_WORDS.sub("", theirs)


def note_other_names(seat: Seat, attempt: Attempt, first_names: dict[tuple[str, str], str]) -> None:
    """Only one snapshot stands for a seat's model: one that its aliases name, or else the first to answer."""
    if seat.pin and attempt.provider and same_provider(seat.pin, attempt.provider):
        attempt.stands_for_pin = seat.pin
    if attempt.model is None or attempt.model == seat.model:
        return
    if (snapshot := snapshot_of(seat.model, attempt.model)) is None:
        return
    if snapshot:
        first = first_names.setdefault((attempt.cell.seat, seat.model), attempt.model)
        declared: list[str | None] = [date for alias in seat.aliases if (date := snapshot_of(seat.model, alias))]
        if snapshot not in (declared or [snapshot_of(seat.model, first)]):
            return
    attempt.stands_for_model = seat.model
