"""Refusals that have an HTTP status of their own. Any other is a 409: the request does not fit the venue's state."""

from gapless.errors import Refusal

UNKNOWN_OUTCOME = "it may or may not take effect. Check, or repeat it (a transfer with the same id applies once)"


class ApiError(Refusal):
    status = 409


class InvalidError(ApiError):
    status = 400


class UnauthorizedError(ApiError):
    status = 401


class ForbiddenError(ApiError):
    status = 403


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


class LaggingError(ApiError):
    """The change is made, and a partition that lacks it will follow."""

    status = 502


class DivergedError(ApiError):
    """A partition's journal and partition 0's do not share one history."""

    status = 508


def status_of(refusal: Refusal) -> int:
    return refusal.status if isinstance(refusal, ApiError) else ApiError.status


def refusal_with(status: int, text: str) -> Refusal:
    kinds = {kind.status: kind for kind in ApiError.__subclasses__()} | {500: UnknownOutcomeError}
    return kinds.get(status, Refusal)(text)
