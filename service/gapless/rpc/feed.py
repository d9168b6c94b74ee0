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


class Published(Struct):
    session: str
    seq: int  # of the last message
    rerequests: int  # how often readers have asked for lost datagrams


class CatchUp(Call[Published]):
    """Sandbox only: answers once that report's messages are stored, sent and in the books."""

    method = "catch_up"
    report_seq: int
