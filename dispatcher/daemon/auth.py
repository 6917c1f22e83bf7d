"""Who may ask what, and when scores may be seen. Every request passes here first, before any of its body is read."""

import hmac
import re
from collections.abc import Callable, Mapping

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from earmark.analysis.state.replay import Replay
from earmark.dispatcher.daemon.bodies import error_response

# Any port, so that an SSH tunnel works. A name that merely resolves to this machine is how a web page would get in.
_OWN_HOST = re.compile(rb"(?:127\.0\.0\.1|localhost|\[::1\])(?::[0-9]{1,5})?", re.IGNORECASE)


def bearer(authorization: bytes) -> bytes:
    scheme, _, token = authorization.partition(b" ")
    return token.strip() if scheme.lower() == b"bearer" else b""


class Authentication:
    """The gateway checks its own keys, which open nothing else. The rest needs the owner's token, but for /healthz."""

    def __init__(
        self, token: str, owned: ASGIApp, gateway: ASGIApp, documents: Mapping[str, Callable[[], Response]]
    ) -> None:
        self._token = token.encode()
        self._owned = owned
        self._gateway = gateway
        self._documents = documents

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._route(scope)(scope, receive, send)

    def _route(self, scope: Scope) -> ASGIApp:
        headers, path = dict(scope["headers"]), scope["path"]
        host = headers.get(b"host", b"")
        if not _OWN_HOST.fullmatch(host):
            return error_response(403, "the daemon answers only as 127.0.0.1 or localhost")
        if headers.get(b"origin", b"http://" + host) != b"http://" + host:
            return error_response(403, "the daemon takes no request from another site's page")
        if path.startswith("/v1/"):
            return self._gateway
        if path == "/healthz" or hmac.compare_digest(bearer(headers.get(b"authorization", b"")), self._token):
            return self._owned
        if path in self._documents and scope["method"] == "GET":
            refusal = self._documents[path]()  # it holds no data; the page takes the token from the link
            refusal.status_code = 401
        else:
            refusal = error_response(401, "send `Authorization: Bearer TOKEN`, with the token in LEDGER.daemon")
        refusal.headers["www-authenticate"] = "Bearer"
        return refusal


def scores_are_hidden(replay: Replay) -> bool:
    """Those of an unfinished run stay out of sight, since seeing them could steer the decision to go on."""
    experiment = replay.experiment
    if experiment.unblinded or experiment.registration.pilot:  # a pilot is there to be looked at
        return False
    if any(counts.get("pending") or counts.get("in_flight") for counts in replay.counts.values()):
        return True
    return any(
        experiment.wants_attempt(row.id) or experiment.may_retry(row.id, in_doubt=True)
        for row in experiment.cells.by("unusable", keep=True)  # any other without an answer was dropped
        if row.cell.seat not in experiment.halted and not experiment.pass_dropped(row.cell)
    )
