class ClientError(Exception):
    """The client cannot go on, or could not do what was asked."""


class ClosedError(ClientError):
    """The user has closed the client."""


class LoginError(ClientError):
    """The exchange refused the login, or could not be reached in time."""


class DisplacedError(ClientError):
    """Another login took the account."""


class BacklogError(ClientError):
    """Too many requests are unanswered, or too many events unread."""


class RejectedError(ClientError):
    """The request took no effect."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class OutcomeUnknownError(ClientError):
    """The session ended while the client was away, and the answer with it."""
