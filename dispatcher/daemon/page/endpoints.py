"""The page's two documents, which hold no data or secret, and the routes that feed them. They only read."""

import re
from base64 import b64encode
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from importlib.resources import files

import anyio
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from earmark.analysis.state.replay import Replay
from earmark.dispatcher.daemon.bodies import json_response
from earmark.dispatcher.daemon.page.attempt_view import view_attempt, view_cell
from earmark.dispatcher.daemon.page.queries import opened
from earmark.dispatcher.daemon.page.views import view_experiment, view_grid, view_report, view_shared
from earmark.dispatcher.engine.service import Dispatcher
from earmark.ledger.errors import Refused
from earmark.ledger.store.reader import Log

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


_MOST_THREADS = 2  # the event loop is the ledger's writer, and must keep most of the processor


def routes(dispatcher: Dispatcher) -> list[Route]:
    scheduler = dispatcher.scheduler
    threads = anyio.CapacityLimiter(_MOST_THREADS)

    async def pulse(request: Request) -> Response:
        """Cheap enough to ask for every second. The page reads more only when this changes."""
        seq = scheduler.recorder.log.last_seq()
        waiting = {name: run.note for name, run in scheduler.runs.items() if run.note}
        fault = scheduler.fault and str(scheduler.fault)
        return _json({"seq": seq, "today": scheduler.recorder.now()[:10], "waiting": waiting, "fault": fault})

    async def shared(request: Request) -> Response:
        today, day = scheduler.recorder.now()[:10], request.query_params.get("day")
        return await anyio.to_thread.run_sync(lambda: _json(view_shared(dispatcher, today, day)), limiter=threads)

    def reading(path: str, view: Callable[[Log, Replay, Request], object]) -> Route:
        def read(request: Request) -> Response:
            with opened(dispatcher, request.path_params["id"]) as (log, replay):
                return _json(view(log, replay, request))

        async def endpoint(request: Request) -> Response:
            return await anyio.to_thread.run_sync(read, request, limiter=threads)

        return Route(f"/api/page/experiments/{{id}}{path}", endpoint)

    return [
        Route("/api/page/pulse", pulse),
        Route("/api/page/shared", shared),
        reading(
            "", lambda log, replay, asked: view_experiment(dispatcher, log, replay, _number(asked, "before") or None)
        ),
        reading("/attempt", lambda log, replay, asked: view_attempt(log, replay, _number(asked, "number"))),
        reading(
            "/cell",
            lambda _, replay, asked: view_cell(replay, asked.query_params.get("seat", ""), _number(asked, "place")),
        ),
        reading("/grid", lambda log, replay, _: view_grid(replay)),
        reading("/report", lambda log, replay, _: view_report(Replay.open(replay.experiment.chain))),
    ]


def _number(request: Request, name: str) -> int:
    text = request.query_params.get(name, "0")
    if not re.fullmatch(r"[0-9]{1,15}", text):
        raise Refused(f"`{name}` must be a whole number")
    return int(text)


def _json(value: object) -> Response:
    return json_response(value, headers={"cache-control": "no-store"})
