"""The OpenAPI description of the REST calls, made from their table."""

from typing import Any

import msgspec

from gapless.roles.web.calls import Call, Calls
from gapless.roles.web.signatures import MAX_WINDOW_MS

SIGNING = {
    "timestamp": ({"type": "integer", "description": "milliseconds since 1970"}, True),
    "recvWindow": ({"type": "number", "maximum": MAX_WINDOW_MS}, False),
    "account": ({"type": "string", "description": "for a firm's key: the account to act for"}, False),
    "signature": ({"type": "string", "description": "hex HMAC-SHA256 of the query, then the body"}, True),
}
ERROR = {
    "type": "object",
    "required": ["code", "msg"],
    "properties": {"code": {"type": "integer"}, "msg": {"type": "string"}, "data": {}},
}


def describe(calls: Calls) -> dict[str, Any]:
    paths: dict[str, dict[str, Any]] = {}
    for (verb, path), call in calls.by_route.items():
        paths.setdefault(path, {})[verb.lower()] = _operation(call)
    return {
        "openapi": "3.1.0",
        "info": {"title": "gapless web API", "version": "3", "description": "Compatible with Binance's spot API."},
        "paths": paths,
        "components": {"securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "X-MBX-APIKEY"}}},
    }


def _operation(call: Call) -> dict[str, Any]:
    fields = msgspec.structs.fields(call.parameters)
    named = {field.encode_name: (msgspec.json.schema(field.type), field.required) for field in fields}
    return {
        "summary": call.summary,
        "description": f"Weight {call.weight}." + (f" Over WebSocket: {call.method}." if call.method else ""),
        "security": [{"key": []}] if call.is_signed else [],
        "parameters": [
            {"name": name, "in": "query", "required": is_required, "schema": schema}
            for name, (schema, is_required) in (named | SIGNING if call.is_signed else named).items()
        ],
        "responses": {
            "200": {"description": "The answer", "content": {"application/json": {}}},
            "default": {"description": "An error", "content": {"application/json": {"schema": ERROR}}},
        },
    }
