"""The routes that feed the page. They only read."""

import re
from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from earmark.dispatcher.daemon.bodies import json_response
from earmark.dispatcher.daemon.page.attempt_view import view_attempt, view_cell
from earmark.dispatcher.daemon.page.followed import Followed
from earmark.dispatcher.daemon.page.views import view_experiment, view_grid, view_report, view_shared
from earmark.dispatcher.engine.service import Dispatcher
from earmark.ledger.errors import Refused


def routes(dispatcher: Dispatcher) -> list[Route]:
    scheduler = dispatcher.scheduler
    log = scheduler.recorder.log
    followed = Followed(log.path)

    async def pulse(request: Request) -> Response:
        """Cheap enough to ask for every second. The page reads more only when this changes."""
        seq = log.last_seq()
        waiting = {name: run.note for name, run in scheduler.runs.items() if run.note}
        fault = scheduler.fault and str(scheduler.fault)
        return _json({"seq": seq, "today": scheduler.recorder.now()[:10], "waiting": waiting, "fault": fault})

    async def shared(request: Request) -> Response:
        today, day = scheduler.recorder.now()[:10], request.query_params.get("day")
        return await followed.read(lambda read: _json(view_shared(read, today, day)))

    def reading(path: str, view: Callable[[Followed, str, Request], object]) -> Route:
        async def endpoint(request: Request) -> Response:
            return await followed.read(lambda read: _json(view(read, request.path_params["id"], request)))

        return Route(f"/api/page/experiments/{{id}}{path}", endpoint)

    return [
        Route("/api/page/pulse", pulse),
        Route("/api/page/shared", shared),
        reading("", lambda read, name, request: view_experiment(read, name, _number(request, "before") or None)),
        reading("/attempt", lambda read, name, request: view_attempt(read, name, _number(request, "number"))),
        reading(
            "/cell",
            lambda read, name, request: view_cell(
                read, name, request.query_params.get("seat", ""), _number(request, "place")
            ),
        ),
        reading("/grid", lambda read, name, _: view_grid(read, name)),
        reading("/report", lambda read, name, _: view_report(read, name)),
    ]


def _number(request: Request, name: str) -> int:
    text = request.query_params.get(name, "0")
    if not re.fullmatch(r"[0-9]{1,15}", text):
        raise Refused(f"`{name}` must be a whole number")
    return int(text)


def _json(value: object) -> Response:
    return json_response(value, headers={"cache-control": "no-store"})
