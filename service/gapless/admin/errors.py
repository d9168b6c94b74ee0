"""Refusals that have an HTTP status of their own. Any other is a 409: the request does not fit the venue's state."""

from gapless.errors import Refusal


class ApiError(Refusal):
    status = 409


class InvalidError(ApiError):
    status = 400


class UnknownNameError(ApiError):
    status = 404


class GoneError(ApiError):
    status = 410


class UnavailableError(ApiError):
    """Nothing was changed."""

    status = 503


class UnknownOutcomeError(ApiError):
    """The change may or may not take effect."""

    status = 504
