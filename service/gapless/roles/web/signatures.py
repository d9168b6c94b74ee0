"""Takes the signature and its time off a request's parameters, and checks them."""

import hmac
import re
from typing import Any

import msgspec

from gapless.roles.web import errors, parameters
from gapless.roles.web.errors import ApiError

DEFAULT_WINDOW_MS = 5_000
MAX_WINDOW_MS = 60_000
MAX_AHEAD_MS = 1_000
FIRST_MICROSECONDS = 10**14  # a timestamp from here up is not in milliseconds
PLAIN = (str, int)
KEY_FORMAT = re.compile(r"[A-Za-z0-9._-]{1,64}")
NUMBER = re.compile(r"[0-9]{1,18}(\.[0-9]{1,3})?")


class Claim(msgspec.Struct, gc=False):
    """Who a request says it is from. With no `payload`, its connection has proved that already."""

    key: str
    customer: str
    signature: str
    payload: bytes | None
    expires_s: int

    def holds(self, secret: bytes) -> bool:
        if self.payload is None:
            return True
        return hmac.compare_digest(hmac.digest(secret, self.payload, "sha256").hex(), self.signature)


def of_form(key: str, query: str, body: str, given: dict[str, Any], now_s: float) -> Claim:
    """The text is signed as it was sent."""
    if "signature=" in body:
        body = _unsigned(body)
    else:
        query = _unsigned(query)
    return _claim(key, given, (query + body).encode(), now_s)


def of_message(given: dict[str, Any], now_s: float) -> Claim:
    text = "&".join(
        [
            f"{name}={value if type(value) in PLAIN else _as_json(value)}"
            for name, value in sorted(given.items())
            if name != "signature"
        ]
    )
    return _claim(given.pop("apiKey", None), given, text.encode(), now_s)


def expiry_s(given: dict[str, Any], now_s: float) -> int:
    sent_ms = _number("timestamp", given.pop("timestamp", ""))
    window_ms = _number("recvWindow", given.pop("recvWindow")) if "recvWindow" in given else DEFAULT_WINDOW_MS
    if window_ms > MAX_WINDOW_MS:
        text = f"'recvWindow' contains unexpected value. Cannot be greater than {MAX_WINDOW_MS}."
        raise ApiError(errors.MANDATORY_PARAMETER, text)
    if sent_ms >= FIRST_MICROSECONDS:
        sent_ms /= 1000
    age_ms = now_s * 1000 - sent_ms
    if age_ms > window_ms:
        raise ApiError(errors.INVALID_TIMESTAMP, "Timestamp for this request is outside of the recvWindow.")
    if age_ms <= -MAX_AHEAD_MS:
        raise ApiError(errors.INVALID_TIMESTAMP, "Timestamp for this request was 1000ms ahead of the server's time.")
    return int(sent_ms + window_ms) // 1000 + 1


def invalid() -> ApiError:
    return ApiError(errors.INVALID_SIGNATURE, "Signature for this request is not valid.")


def _claim(key: object, given: dict[str, Any], payload: bytes, now_s: float) -> Claim:
    if not isinstance(key, str) or not key:
        raise ApiError(errors.BAD_KEY_FORMAT, "API-key format invalid.", 401)
    signature, customer = given.pop("signature", ""), given.pop("account", "")
    if not signature or not isinstance(signature, str):
        raise parameters.missing("signature")
    if not signature.isascii():
        raise invalid()
    if not isinstance(customer, str):
        raise parameters.missing("account")
    return Claim(key, customer.upper(), signature.lower(), payload, expiry_s(given, now_s))


def _unsigned(form: str) -> str:
    before, found, after = form.rpartition("&signature=")
    if not found:
        return form.partition("&")[2] if form.startswith("signature=") else form
    return before + after[after.find("&") :] if "&" in after else before


def _as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _number(name: str, value: object) -> float:
    if (type(value) is int and 0 <= value < 10**18) or (type(value) is str and NUMBER.fullmatch(value)):
        return float(value)
    raise parameters.missing(name)
