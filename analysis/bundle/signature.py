"""Ed25519 signatures over a bundle's list of checksums, with keys in the PEM files that `openssl` makes."""

import os
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_pem_public_key

from ledger.errors import Refused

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
