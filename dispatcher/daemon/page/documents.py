"""The page's two documents, put together from their source files. Neither holds data or a secret."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files

from starlette.responses import HTMLResponse, Response

_SCRIPTS = ("dom", "format", "client", "chart", "grid", "inspector", "overview", "experiment", "main")
_HEADERS = {"cache-control": "no-store", "referrer-policy": "no-referrer", "x-content-type-options": "nosniff"}
_NOTHING_ELSE = "default-src 'none'; img-src data:; base-uri 'none'; form-action 'none'"


def shell() -> Response:
    html, policy = _assemble()
    return HTMLResponse(html, headers=_HEADERS | {"content-security-policy": policy})


def report_frame() -> Response:
    """An empty frame that the page posts a report into.

    A frame cannot send the token, and one made from a string would inherit the page's policy, which forbids
    the report's script. This one has no origin and no network, so it can reach neither the token nor the API.
    """
    policy = (
        f"sandbox allow-scripts allow-forms; {_NOTHING_ELSE}; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
        "frame-ancestors 'self'"
    )
    return HTMLResponse(_source("report-frame.html"), headers=_HEADERS | {"content-security-policy": policy})


DOCUMENTS = {"/": shell, "/report-frame": report_frame}
"""By path. A browser asks for these without the token."""


@cache
def _assemble() -> tuple[str, str]:
    style = _source("page.css")
    script = "\n".join(_source(f"{name}.js") for name in _SCRIPTS)
    html = _source("page.html").replace("/* style */", style).replace("/* script */", script)
    policy = (
        f"{_NOTHING_ELSE}; script-src {_hashed(script)}; style-src {_hashed(style)}; connect-src 'self'; "
        "frame-src 'self'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    )
    return html, policy


def _source(name: str) -> str:
    return files("earmark.dispatcher.daemon.page").joinpath("static", name).read_text(encoding="utf-8")


def _hashed(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
