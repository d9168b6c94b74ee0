"""What roles send each other: a call is a struct that names its method and the type of its reply.

    class GetPage(Call[Page]):
        method = "page"
        after: Position

On a link, a call or a reply is one frame: a line of JSON, then the reply's blob if it has one.
"""

from typing import Any, ClassVar, Generic, TypeVar, get_args

import msgspec
from msgspec import Struct

from gapless.errors import Refusal

Reply = TypeVar("Reply")


class Call(Struct, Generic[Reply]):
    method: ClassVar[str]

    @classmethod
    def reply_type(cls) -> Any:
        return get_args(cls.__orig_bases__[0])[0]  # type: ignore[attr-defined]


class WithBlob(Struct, kw_only=True):
    """A reply with bytes that travel after its JSON, unencoded."""

    blob: bytes = b""


class UnreachableError(Refusal):
    """No answer came, so the call may or may not have taken effect."""


class BadReplyError(Refusal):
    """The answer is not of the call's reply type."""


def json_line(**head: object) -> bytes:
    return msgspec.json.encode(head) + b"\n"


def split_frame(frame: bytes) -> tuple[dict[str, Any], bytes]:
    head, _, blob = frame.partition(b"\n")
    return msgspec.json.decode(head, type=dict[str, Any]), blob
