"""What ties a bundle to the world outside it: a posted digest, a signature, a timestamp, and the freeze's date."""

import re
from base64 import b64decode
from datetime import datetime
from typing import TYPE_CHECKING

from msgspec import Struct

from earmark.analysis.bundle.files import MANIFEST, SIGNATURE, SUMS
from earmark.analysis.bundle.reader import Bundle
from earmark.ledger.errors import BrokenLog, Refused
from earmark.ledger.format.chain import CLOCK_CORRECTION, timestamp
from earmark.ledger.format.events import Timestamped
from earmark.ledger.rules.experiment import Experiment

if TYPE_CHECKING:  # cryptography is loaded only for a bundle that needs it
    from cryptography import x509


class Anchor(Struct, frozen=True):
    """An event that an expected digest names."""

    digest: str
    event: int
    kind: str
    at: str


class Stamp(Struct, frozen=True):
    digest: str
    at: str  # by the authority's clock
    authority_checked: bool


def read_digest(text: str) -> str:
    digest = text.strip().lower().removeprefix("digest").removeprefix("sha256:").strip()
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise Refused(
            f"--expect {text[:80]!r} is not a digest: give all 64 characters that `freeze` or `close` printed"
        )
    return digest


def check_freeze_time(experiment: Experiment) -> None:
    """The replay has shown that it comes first in the chain. Its date must not say otherwise."""
    frozen_at = experiment.history[0].at
    first = experiment.earliest_call_at or frozen_at
    if datetime.fromisoformat(frozen_at) - datetime.fromisoformat(first) > CLOCK_CORRECTION:
        raise BrokenLog(f"a call is dated {first}, before the freeze at {frozen_at}")


def check_signature(bundle: Bundle, expected: str | None) -> None:
    signer = bundle.manifest.signer
    if signer is None and SIGNATURE in bundle.files:
        raise BrokenLog(f"{SIGNATURE} is no part of the bundle: {MANIFEST} names no signer")
    if signer is not None:
        from earmark.analysis.bundle.signatures import is_signed_by

        if not is_signed_by(signer, bundle.listing(SIGNATURE), bundle.listing(SUMS)):
            raise BrokenLog(f"{SIGNATURE} is not a signature of these files")
    if expected not in (None, signer):
        raise BrokenLog(f"the bundle is {f'signed by {signer}, not by the given key' if signer else 'not signed'}")


def anchor_of(bundle: Bundle, experiment: Experiment, digest: str) -> Anchor:
    wanted = bytes.fromhex(digest)
    for entries in (experiment.history, bundle.entries()):  # a posted digest is nearly always of a decision
        for entry in entries:
            if entry.hash == wanted:
                return Anchor(digest, entry.number, entry.kind, entry.at)
    raise BrokenLog(
        f"the chain does not pass through {digest}: it was rewritten or cut short, or is another experiment's"
    )


def stamps_of(experiment: Experiment, roots: "list[x509.Certificate]") -> list[Stamp]:
    stamps, digests = [], {entry.hash.hex() for entry in experiment.history}
    for entry in experiment.history:
        if isinstance(event := entry.event, Timestamped):
            from earmark.analysis.bundle.signatures import read_stamp

            try:
                if event.digest not in digests:
                    raise ValueError("its digest is not in this chain")
                stamp = read_stamp(b64decode(event.token), event.digest, roots)
                stamps.append(Stamp(event.digest, timestamp(stamp.tst_info.gen_time), bool(roots)))
            except ValueError as error:
                raise BrokenLog(f"the timestamp in event {entry.number} fails: {error}") from None
    if roots and not stamps:
        raise BrokenLog("an authority was given, but the bundle carries no timestamp")
    return stamps
