"""Turns a request's parameters into its call's struct. One that the struct lacks is refused, never ignored."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote_plus

import msgspec

from gapless.roles.web import errors
from gapless.roles.web.errors import ApiError

Natural = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Milliseconds = Annotated[int, msgspec.Meta(ge=0, lt=2**63 // 10**6, description="since 1970")]
OWN_ERRORS = {
    "side": (errors.INVALID_SIDE, "Invalid side."),
    "timeInForce": (errors.INVALID_TIME_IN_FORCE, "Invalid timeInForce."),
    "interval": (errors.BAD_INTERVAL, "Invalid interval."),
}
NAMED = re.compile(r"Object (contains unknown|missing required) field `(.*)`", re.DOTALL)
SHOWN_CHARACTERS = 40


class Parameters(msgspec.Struct, forbid_unknown_fields=True, rename="camel", gc=False):
    """A call's parameters subclass this. `start_time` is `startTime` on the wire."""


Given = TypeVar("Given", bound=Parameters)


def of_form(text: str) -> dict[str, Any]:
    """Of a query string or a form. `parse_qsl` takes five times as long."""
    if not text.isascii():
        raise ApiError(errors.ILLEGAL_CHARACTERS, "Illegal characters found in a parameter; percent-encode them.")
    pairs = [pair.partition("=") for pair in text.split("&") if pair]
    if "%" in text or "+" in text:
        found = {unquote_plus(name): unquote_plus(value) for name, _, value in pairs}
    else:
        found = {name: value for name, _, value in pairs}
    if len(found) < len(pairs):
        raise ApiError(errors.TOO_MANY_PARAMETERS, "Duplicate values for a parameter detected.")
    return found


def convert(given: Mapping[str, Any], kind: type[Given]) -> Given:
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise _explained(str(error)) from None


def missing(name: str) -> ApiError:
    return ApiError(
        errors.MANDATORY_PARAMETER, f"Mandatory parameter '{name}' was not sent, was empty/null, or malformed."
    )


def not_required(name: str) -> ApiError:
    return ApiError(errors.PARAMETER_NOT_REQUIRED, f"Parameter '{name}' sent when not required.")


def invalid(name: str, cause: str) -> ApiError:
    return ApiError(errors.INVALID_PARAMETER, f"Data sent for parameter '{name}' is not valid: {cause}.")


def _explained(message: str) -> ApiError:
    if named := NAMED.fullmatch(message):
        name = named[2][:SHOWN_CHARACTERS]
        if named[1] == "missing required":
            return missing(name)
        return ApiError(errors.UNKNOWN_PARAMETER, f"An unknown parameter was sent: '{name}' is not supported here.")
    problem, _, place = message.rpartition(" - at `$.")
    name = place.rstrip("`")
    return ApiError(*OWN_ERRORS[name]) if name in OWN_ERRORS else invalid(name, problem[: 3 * SHOWN_CHARACTERS])
