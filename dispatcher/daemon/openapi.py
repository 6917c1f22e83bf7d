"""The API's description, generated from the commands and their answers."""

from typing import Any

import msgspec
from msgspec import Struct

from earmark.analysis.state.generation import TextRow
from earmark.analysis.state.scores import ScoreRow
from earmark.analysis.state.status import Status
from earmark.dispatcher.commands import Done
from earmark.dispatcher.daemon.protocol import PATHS
from earmark.dispatcher.sheets.filled import FilledSheet
from earmark.ledger.format.version import VERSION

Json = dict[str, Any]

_TEXT = {"type": "string"}
_COUNT = {"type": "integer", "minimum": 0}
_READINGS = {
    "/api/experiments": ("Where every experiment stands.", list[Status]),
    "/api/experiments/{id}": ("Where an experiment stands.", Status),
    "/api/experiments/{id}/scores": ("The tidy table. 409 while the run is unfinished and unrevealed.", list[ScoreRow]),
    "/api/experiments/{id}/texts": ("What each writer wrote. 409 as for the scores.", list[TextRow]),
    "/api/experiments/{id}/sheet": ("The blind sample for raters; `?stage=` picks one.", list[dict[str, str]]),
}


class Error(Struct):
    error: str


def description() -> Json:
    answers = [*(kind.answer for kind in PATHS), *(answer for _, answer in _READINGS.values())]
    types = [Error, FilledSheet, *PATHS, *answers]
    references, schemas = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schema_of = dict(zip(types, references, strict=True))

    def operation(summary: str, schema: Json, *parameters: Json, media: str = "application/json") -> Json:
        failure = {"description": "Why not.", "content": {"application/json": {"schema": schema_of[Error]}}}
        success = {"description": "Done.", "content": {media: {"schema": schema}}}
        return {"summary": summary, "parameters": list(parameters), "responses": {"200": success, "default": failure}}

    paths: Json = {
        path: {"get": operation(summary, schema_of[answer])} for path, (summary, answer) in _READINGS.items()
    }
    for kind, path in PATHS.items():
        body = schemas[schema_of[kind]["$ref"].rpartition("/")[2]]
        if body["properties"].pop("id", None):  # the path gives it
            body["required"].remove("id")
        paths.setdefault(path, {})["post"] = operation(
            (kind.__doc__ or "").partition("\n")[0],
            schema_of[kind.answer],
            _parameter("Idempotency-Key", "header", _TEXT, "A repeat gets the first answer, and has no effect."),
            _parameter("Earmark-Keys", "header", _TEXT, "A JSON object of key variables, kept in memory only."),
        ) | {
            "operationId": kind.__name__,
            "requestBody": {
                "required": bool(body["required"]),
                "content": {"application/json": {"schema": schema_of[kind]}},
            },
        }
    paths["/api/experiments/{id}/sheet"]["post"] = operation("Import a sheet that is filled in.", schema_of[Done]) | {
        "operationId": "ImportSheet",
        "requestBody": {"required": True, "content": {"application/json": {"schema": schema_of[FilledSheet]}}},
    }
    for path, methods in paths.items():
        if "{id}" in path:
            methods["parameters"] = [_parameter("id", "path", _TEXT, "The experiment.") | {"required": True}]
    stream = operation(
        "Events in order, as they are committed.",
        _TEXT,
        _parameter("after", "query", _COUNT, "The last sequence number already seen."),
        _parameter("Last-Event-ID", "header", _COUNT, "Takes the place of `after`."),
        _parameter("experiment", "query", _TEXT, "Only this experiment's."),
        media="text/event-stream",
    )
    paths["/api/events"] = {"get": stream}
    paths["/metrics"] = {"get": operation("Prometheus metrics.", _TEXT, media="text/plain")}
    paths["/healthz"] = {"get": operation("503 while nothing can be sent.", {"type": "object"}) | {"security": []}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "earmark", "version": VERSION},
        "security": [{"owner": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"owner": {"type": "http", "scheme": "bearer"}}},
    }


def _parameter(name: str, place: str, schema: Json, meaning: str) -> Json:
    return {"name": name, "in": place, "schema": schema, "description": meaning}
