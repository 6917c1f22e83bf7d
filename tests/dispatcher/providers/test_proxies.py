"""Calls go through a SOCKS proxy, and one that the proxy turns away is known to be unsent."""

import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

import pytest

from earmark.dispatcher.engine.seats import outages
from earmark.dispatcher.simulator import Marketplace
from tests.support import Study, rates_four


def _copy(source, target):
    with suppress(OSError):
        while data := source.recv(65_536):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


@contextmanager
def socks_proxy(port, refusals):
    """Whatever name it is asked for, it connects to this port on loopback."""

    class Handler(StreamRequestHandler):
        def handle(self):
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\x05\x00")
            server.names.append(self.rfile.read(self.rfile.read(5)[4] + 2)[:-2])
            refused = len(server.names) <= refusals
            self.wfile.write(bytes([5, 5 if refused else 0, 0, 1]) + bytes(6))
            if not refused:
                with socket.create_connection(("127.0.0.1", port)) as market:
                    threading.Thread(target=_copy, args=(market, self.connection), daemon=True).start()
                    _copy(self.connection, market)

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.names, server.daemon_threads = [], True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.mark.parametrize(("scheme", "refusals"), [("socks5", 0), ("socks5h", 1)])
def test_a_run_goes_through_a_socks_proxy(tmp_path, monkeypatch, scheme, refusals):
    monkeypatch.setattr(outages, "FIRST_DELAY_SECONDS", 0.01)
    for name in ("http_proxy", "no_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with Marketplace(judge=rates_four) as market:
        url = urlsplit(market.url("openai"))
        with socks_proxy(url.port, refusals) as proxy:
            monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{proxy.server_address[1]}")
            provider = {"base_url": f"http://provider.test{url.path}", "allow_http": True}
            study = Study(tmp_path, market, kind="openai", providers={"market": provider}, budget={"headroom": "0"})
            assert study.run().complete
    assert set(proxy.names) == {b"provider.test"} and study.committed() == market.bill
