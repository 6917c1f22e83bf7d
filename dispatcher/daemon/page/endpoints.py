"""The page's two documents, which hold no data or secret, and the routes that feed them. They only read."""

import re
import shlex
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

import anyio
import msgspec
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from earmark.analysis.state.replay import Replay
from earmark.dispatcher.daemon.bodies import json_response
from earmark.dispatcher.daemon.page.activity import Activities
from earmark.dispatcher.daemon.page.attempt_view import view_attempt, view_cell
from earmark.dispatcher.daemon.page.queries import opened
from earmark.dispatcher.daemon.page.search import Search, find
from earmark.dispatcher.daemon.page.situation import Situations
from earmark.dispatcher.daemon.page.views import view_experiment, view_grid, view_report, view_shared
from earmark.dispatcher.engine.service import Dispatcher
from earmark.ledger.errors import Refused
from earmark.ledger.store.reader import Log, ledger_path

_SCRIPTS = (
    "dom",
    "format",
    "client",
    "chart",
    "grid",
    "inspector",
    "search",
    "situation",
    "overview",
    "experiment",
    "main",
)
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
    activities, situations, ledger = Activities(scheduler), Situations(dispatcher), scheduler.recorder.log.path
    about = {"ledger": str(ledger), "ledger_option": _ledger_option(ledger)}

    async def pulse(request: Request) -> Response:
        """Cheap enough to ask for every second. The page reads more only when this changes."""
        now = {"seq": scheduler.recorder.log.last_seq(), "today": scheduler.recorder.now()[:10]}
        trouble = {"fault": scheduler.fault and str(scheduler.fault), "draining": scheduler.draining}
        return _json(about | now | trouble | {"activities": activities.now()})

    async def standing(request: Request) -> Response:
        names = [request.path_params["id"]] if request.path_params else None
        asked = names, activities.now(), scheduler.recorder.now()[:10]
        return _json(await anyio.to_thread.run_sync(situations.of, *asked, limiter=threads))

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
        Route("/api/page/situations", standing),
        Route("/api/page/experiments/{id}/situation", standing),
        reading("", lambda log, replay, _: view_experiment(dispatcher, log, replay)),
        reading("/find", lambda _, replay, asked: find(replay, _search(asked))),
        reading("/attempt", lambda log, replay, asked: view_attempt(log, replay, _number(asked, "number"))),
        reading("/cell", lambda _, replay, asked: _cell(replay, asked)),
        reading("/grid", lambda log, replay, _: view_grid(replay)),
        reading("/report", lambda log, replay, _: view_report(Replay.open(replay.experiment.chain))),
    ]


def _ledger_option(ledger: Path) -> str:
    """What a command needs in order to find this ledger."""
    with suppress(Refused):
        if ledger == ledger_path():
            return ""
    return f" --ledger {shlex.quote(str(ledger))}"


def _cell(replay: Replay, request: Request) -> object:
    given = request.query_params
    return view_cell(replay, given.get("id", ""), given.get("seat", ""), _number(request, "place"))


def _search(request: Request) -> Search:
    try:
        return msgspec.convert(dict(request.query_params), Search, strict=False)
    except msgspec.ValidationError as error:
        raise Refused(f"the search: {error}") from None


def _number(request: Request, name: str) -> int:
    text = request.query_params.get(name, "0")
    if not re.fullmatch(r"[0-9]{1,15}", text):
        raise Refused(f"`{name}` must be a whole number")
    return int(text)


def _json(value: object) -> Response:
    return json_response(value, headers={"cache-control": "no-store"})
