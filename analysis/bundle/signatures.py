"""Ed25519 signatures over a bundle's checksums, and RFC 3161 timestamps of a digest's 64 ASCII characters."""

import os
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_pem_public_key
from rfc3161_client import PKIStatus, TimeStampResponse, VerificationError, VerifierBuilder, decode_timestamp_response

from earmark.analysis.bundle.certificate_order import with_sorted_certificates
from earmark.ledger.errors import Refused

_MAX_PEM_BYTES = 10**6


def read_pem(path: str | os.PathLike[str]) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(_MAX_PEM_BYTES)
    except OSError as error:
        raise Refused(f"{path}: {error.strerror}") from None


def read_private_key(path: str | os.PathLike[str]) -> Ed25519PrivateKey:
    try:
        key = load_pem_private_key(read_pem(path), None)
    except TypeError:
        raise Refused(f"{path} has a passphrase; give the key as `--sign <(openssl pkey -in {path})`") from None
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise Refused(f"{path} is not an Ed25519 private key in PEM; `openssl genpkey -algorithm ed25519` makes one")
    return key


def read_public_key(path: str | os.PathLike[str]) -> str:
    """In hexadecimal, as a manifest gives its signer."""
    try:
        key = load_pem_public_key(read_pem(path))
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise Refused(f"{path} is not an Ed25519 public key in PEM; its owner gets one from `openssl pkey -pubout`")
    return key.public_bytes_raw().hex()


def is_signed_by(signer: str, signature: bytes, message: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(signer)).verify(signature, message)
    except InvalidSignature:
        return False
    return True


def read_authority(path: str | os.PathLike[str]) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(read_pem(path))
    except ValueError:
        raise Refused(f"{path} holds no certificate in PEM; give the timestamp authority's root certificate") from None


def read_stamp(der: bytes, digest: str, roots: Sequence[x509.Certificate] = ()) -> TimeStampResponse:
    """Raises ValueError with the cause. Without `roots`, who signed it is not checked."""
    try:
        stamp = decode_timestamp_response(with_sorted_certificates(der))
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
