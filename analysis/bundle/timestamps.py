"""RFC 3161 timestamps. The message that an authority stamps is a digest as printed: 64 characters of ASCII."""

import os
from collections.abc import Sequence
from hashlib import sha256

from cryptography import x509
from rfc3161_client import PKIStatus, TimeStampResponse, VerificationError, VerifierBuilder, decode_timestamp_response

from analysis.bundle.signature import read_pem
from ledger.errors import Refused


def read_authority(path: str | os.PathLike[str]) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(read_pem(path))
    except ValueError:
        raise Refused(f"{path} holds no certificate in PEM; give the timestamp authority's root certificate") from None


def read_stamp(der: bytes, digest: str, roots: Sequence[x509.Certificate] = ()) -> TimeStampResponse:
    """Raises ValueError with the cause. Without `roots`, who signed it is not checked."""
    try:
        stamp = decode_timestamp_response(der)
        granted = stamp.status == PKIStatus.GRANTED
        imprint = stamp.tst_info.message_imprint.message if granted else None
    except ValueError:
        raise ValueError("it is not an RFC 3161 response") from None
    if not granted:
        raise ValueError(f"the authority declined: {' '.join(stamp.status_string or ())[:200] or 'no reason given'}")
    if imprint != sha256(digest.encode()).digest():
        raise ValueError("it is for another digest")
    if roots:
        try:
            VerifierBuilder(roots=list(roots)).build().verify_message(stamp, digest.encode())
        except VerificationError:
            raise ValueError("it is not signed by the given authority") from None
    return stamp
