"""An RFC 3161 authority on loopback, made with `openssl`."""

import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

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


def openssl(folder: Path, arguments: str) -> bytes:
    return subprocess.run(["openssl", *arguments.split()], cwd=folder, check=True, capture_output=True).stdout


@contextmanager
def timestamp_authority(folder: Path) -> Iterator[HTTPServer]:
    """Its `answer`, once set, is given in place of a fresh timestamp."""
    (folder / "tsa.cnf").write_text(AUTHORITY)
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for root in ("root", "stranger"):
        openssl(folder, f"req -x509 {key} -keyout {root}.key -out {root}.pem -subj /CN={root}")
    openssl(folder, f"req {key} -keyout tsa.key -out tsa.csr -subj /CN=tsa")
    issuer = "-CA root.pem -CAkey root.key -set_serial 2"
    openssl(folder, f"x509 -req -in tsa.csr {issuer} -extfile tsa.cnf -extensions usage -out tsa.pem")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            (folder / "query").write_bytes(self.rfile.read(int(self.headers["content-length"])))
            server.last = server.answer or openssl(folder, "ts -reply -config tsa.cnf -queryfile query")
            self.send_response(200)
            self.end_headers()
            self.wfile.write(server.last)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer, server.url = None, f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()
