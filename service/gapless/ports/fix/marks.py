"""What a FIX session keeps in the journal of partition 0, so that any gateway can take it up where it was.

Outgoing, each report that the session hears on partition 0 is one message, and so has its number. Any other message
gets its number from a mark, and is sent once the mark is reported. Incoming, a request's MsgSeqNum gives its ref, so
each partition knows which requests it has had.

After a fault, one of several partitions may lack a request that came before another's last. The client then sends all
since the mark again, and the partition of each one's Symbol drops those that it has had. A request that goes elsewhere
could not be told apart that way, so it goes alone, after a mark that says so.
"""

from typing import Final

import msgspec
from msgspec import Struct

UNCOUNTED: Final = -(1 << 62)  # an anchor's number before a reset
KEPT_ANCHORS: Final = 8

Anchor = tuple[int, int]  # a report of partition 0, and the number of the last message that there had been by then


class PartitionMark(Struct, array_like=True):
    day: int
    ref_offset: int  # added to a MsgSeqNum, on that day
    earlier_refs: int  # the session's, before that day
    # The mark numbers `relayed` messages, made of the partition's reports after `after_seq` and up to `through_seq`.
    after_seq: int
    through_seq: int
    relayed: int = 0
    instruments: int = 0  # how many it had; a Symbol leads only to one of those, since it may move


class Mark(Struct, array_like=True):
    """It numbers each partition's relayed messages, and then those that a resend fills as a gap."""

    next_in: int  # each request before this one has been answered
    is_drop_copy: bool
    logon_date: int  # days since 1970, UTC
    partitions: list[PartitionMark]
    anchors: list[Anchor]  # where a resend of earlier days can start reading; the last is this mark's own
    is_alone: bool = False  # no later request is sent until `next_in` has been answered


_decoder = msgspec.msgpack.Decoder(Mark)


def encode(mark: Mark) -> bytes:
    return msgspec.msgpack.encode(mark)


def decode(data: bytes) -> Mark:
    return _decoder.decode(data)
