"""What a gateway expects of an account service. docs/account-service.md describes the calls."""

from msgspec import Struct

from gapless.ledger.states import Position

ACCOUNTS = "account service"


class LoginResult(Struct):
    """Unless the login is denied, the reply's blob is the account's snapshot as of `position`."""

    denied: str = ""
    position: Position = Position()
