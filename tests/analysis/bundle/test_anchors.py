"""Signatures and timestamps, with keys and an authority made by `openssl`."""

import shutil
import subprocess
import threading
from base64 import b64decode
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from earmark import analysis
from earmark.ledger.errors import BrokenLog, Refused
from tests.analysis.bundle.forging import claim_software, read_events
from tests.support import Study

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")

AUTHORITY = """
[tsa]
default_tsa = local
[local]
serial = serial
signer_cert = tsa.pem
signer_key = tsa.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
ess_cert_id_alg = sha256
[usage]
extendedKeyUsage = critical,timeStamping
"""


def openssl(folder, arguments):
    return subprocess.run(["openssl", *arguments.split()], cwd=folder, check=True, capture_output=True).stdout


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
    """Its `answer`, once set, is given in place of a fresh timestamp."""
    (tmp_path / "tsa.cnf").write_text(AUTHORITY)
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for root in ("root", "stranger"):
        openssl(tmp_path, f"req -x509 {key} -keyout {root}.key -out {root}.pem -subj /CN={root}")
    openssl(tmp_path, f"req {key} -keyout tsa.key -out tsa.csr -subj /CN=tsa")
    issuer = "-CA root.pem -CAkey root.key -set_serial 2"
    openssl(tmp_path, f"x509 -req -in tsa.csr {issuer} -extfile tsa.cnf -extensions usage -out tsa.pem")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            (tmp_path / "query").write_bytes(self.rfile.read(int(self.headers["content-length"])))
            server.last = server.answer or openssl(tmp_path, "ts -reply -config tsa.cnf -queryfile query")
            self.send_response(200)
            self.end_headers()
            self.wfile.write(server.last)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer, server.url = None, f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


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
