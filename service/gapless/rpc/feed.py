"""The feed's calls, at `feed.control`."""

from msgspec import Struct

from gapless.rpc.call import Call

FEED = "feed"


class Gap(Struct):
    session: str
    first_seq: int


class DropMessages(Call[Gap]):
    """Sandbox only: leaves the next messages out of MoldUDP64. Re-requests and TCP still have them."""

    method = "drop"
    messages: int
