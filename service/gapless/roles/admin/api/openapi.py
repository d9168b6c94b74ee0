"""The OpenAPI description, made from the endpoints' own signatures."""

import inspect
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from gapless.roles.admin import rights
from gapless.roles.admin.api import responses
from gapless.roles.admin.api.routes import Endpoint
from gapless.roles.admin.client import ACTOR_HEADER

TEXT = {"type": "string"}
ERRORS = (
    "400 malformed, 401 no valid token, 403 the token lacks the right, 404 unknown name, 409 refused, 410 pruned, "
    "413 too large, 502 made but a partition lags, 503 a role is down, 504 the outcome is unknown"
)


def describe(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    signatures = [endpoint.handler.__annotations__ for endpoint in endpoints]
    kinds = [
        responses.Error,
        *(takes[part] for takes in signatures for part in ("body", "query", "return") if part in takes),
    ]
    listed, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(kinds, listed, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for endpoint in endpoints:
        paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = _operation(endpoint, schemas, components)
    description = {
        "openapi": "3.1.0",
        "info": {"title": "gapless admin API", "version": "1", "description": responses.__doc__},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }
    # JSON Schema's patterns are JavaScript's, where $ means what \Z does in Python.
    return dict(msgspec.json.decode(msgspec.json.encode(description).replace(rb"\\Z", b"$")))


def _operation(endpoint: Endpoint, schemas: dict[Any, Any], components: dict[str, Any]) -> dict[str, Any]:
    takes = endpoint.handler.__annotations__
    parameters: list[dict[str, Any]] = [
        {"name": name, "in": "path", "required": True, "schema": TEXT} for name in re.findall(r"{(\w+)}", endpoint.path)
    ]
    if "query" in takes:
        fields = components[takes["query"].__name__]["properties"]
        parameters += [{"name": name, "in": "query", "schema": schema} for name, schema in fields.items()]
    if "actor" in takes:
        parameters.append(
            {"name": ACTOR_HEADER, "in": "header", "description": "who holds admin.token", "schema": TEXT}
        )
    operation: dict[str, Any] = {
        "operationId": endpoint.handler.__name__,
        "summary": inspect.getdoc(endpoint.handler),
        "description": f"Needs the right {' or '.join(rights.CALLS[f'{endpoint.method} {endpoint.path}'])}.",
        "parameters": parameters,
        "responses": {
            "200": {"description": "Done", "content": _json(schemas[takes["return"]])},
            "default": {"description": ERRORS, "content": _json(schemas[responses.Error])},
        },
    }
    if "body" in takes:
        content = {"text/csv": {"schema": TEXT}} if takes["body"] is bytes else _json(schemas[takes["body"]])
        operation["requestBody"] = {"required": True, "content": content}
    return operation


def _json(schema: Any) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}
