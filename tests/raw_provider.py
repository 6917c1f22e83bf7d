"""A loopback provider whose every byte and pause a test chooses."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 10, "completion_tokens": 5}
CHOICE = {"message": {"content": '{"clarity": 4}'}, "finish_reason": "stop"}
COMPLETION = json.dumps({"id": "gen-1", "model": "acme/judge", "choices": [CHOICE], "usage": USAGE}).encode()
STREAM = {"content-type": "text/event-stream"}


def event(text="a", finish=None, **more):
    choice = {"delta": {"content": text}, "finish_reason": finish}
    return b"data: %b\n\n" % json.dumps({"id": "gen-1", "model": "acme/judge", "choices": [choice], **more}).encode()


END = event("", "stop", usage=USAGE) + b"data: [DONE]\n\n"


@contextmanager
def raw_provider(pieces, headers=None):
    """`pieces()` yields the body of each reply. The server stands in for a marketplace in a `Study`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            with suppress(ConnectionError):
                self.send_response(200)
                for name, value in (headers or {}).items():
                    self.send_header(name, value)
                self.end_headers()
                for piece in pieces():
                    self.wfile.write(piece)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = lambda kind=None: f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
