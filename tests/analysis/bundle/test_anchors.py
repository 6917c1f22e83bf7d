"""Signatures and timestamps, with keys and an authority made by `openssl`."""

import shutil
from base64 import b64decode

import pytest

from benchmarks.authority import openssl, timestamp_authority
from earmark import analysis
from earmark.ledger.errors import BrokenLog, Refused
from tests.analysis.bundle.forging import claim_software, read_events
from tests.support import Study

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")


def test_a_signature_is_checked_against_the_given_key(harbour, tmp_path):
    for name in ("author", "other"):
        openssl(tmp_path, f"genpkey -algorithm ed25519 -out {name}.pem")
        openssl(tmp_path, f"pkey -in {name}.pem -pubout -out {name}.pub")
    out, author = tmp_path / "out", tmp_path / "author.pub"
    harbour.cli("export", harbour.id, "--out", out, "--sign", tmp_path / "author.pem")

    assert analysis.verify(out, key=author).signer_checked
    assert not analysis.verify(out).signer_checked
    openssl(tmp_path, "pkeyutl -verify -pubin -inkey author.pub -rawin -in out/SHA256SUMS -sigfile out/SHA256SUMS.sig")
    assert "not by the given key" in harbour.cli("verify", out, "--key", tmp_path / "other.pub", exit_code=1).output
    with pytest.raises(BrokenLog, match="not signed"):
        analysis.verify(harbour.bundle, key=author)
    with pytest.raises(Refused, match="not an Ed25519 private key"):
        analysis.export(harbour.id, tmp_path / "no", ledger=harbour.ledger, sign=author)

    claim_software(out, numpy="1.0.0")
    with pytest.raises(BrokenLog, match="not a signature of these files"):
        analysis.verify(out)
    (out / "SHA256SUMS.sig").unlink()
    with pytest.raises(BrokenLog, match="missing"):
        analysis.verify(out)


@pytest.fixture
def authority(tmp_path):
    with timestamp_authority(tmp_path) as server:
        yield server


def test_a_freeze_carries_a_timestamp_that_a_stranger_can_check(tmp_path, authority):
    study, out = Study(tmp_path), tmp_path / "out"
    digest = study.json("freeze", study.path, "--timestamp", authority.url)["digest"]
    analysis.export(study.id, out, ledger=study.ledger)

    (stamp,) = analysis.verify(out, authority=tmp_path / "root.pem").timestamps
    assert (stamp.digest, stamp.authority_checked) == (digest, True)
    assert not analysis.verify(out).timestamps[0].authority_checked
    with pytest.raises(BrokenLog, match="not signed by the given authority"):
        analysis.verify(out, authority=tmp_path / "stranger.pem")
    (tmp_path / "digest").write_text(digest)
    (tmp_path / "token").write_bytes(b64decode(read_events(out)[-1]["body"]["token"]))
    assert b"OK" in openssl(tmp_path, "ts -verify -data digest -in token -CAfile root.pem")


def test_a_bad_timestamp_is_not_recorded_and_the_freeze_stands(tmp_path, authority):
    study = Study(tmp_path)
    study.cli("freeze", study.path, "--timestamp", "authority.example", exit_code=2)
    assert not study.ledger.exists()
    study.cli("freeze", study.path, "--timestamp", authority.url)

    old = authority.last
    for name, authority.answer, cause in (
        ("study", old, "another request"),
        ("second", old, "another digest"),
        ("second", b"<html>", "not an RFC 3161 response"),
        ("second", bytes.fromhex("30053003020102"), "declined"),
    ):
        output = study.edit(id=name).cli("freeze", study.path, "--timestamp", authority.url, exit_code=1).output
        assert cause in output
        assert f"{name} is frozen with digest" in output
    assert study.events("timestamped") == []
