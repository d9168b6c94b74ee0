"""What a leader and its standby say to each other."""

import msgspec
from msgspec import Struct

from gapless.domain.states import Position


class Message(Struct, tag=True, array_like=True):
    pass


class Follow(Message):
    """The standby's first word."""

    name: str
    terms: list[Position]
    last_seq: int


class Stored(Message):
    """The standby has synced this much."""

    last_seq: int


class Seed(Message):
    """The standby starts afresh with the record at `first_seq`, and from the checkpoint once it has passed it."""

    first_seq: int
    checkpoint_seq: int
    checkpoint: bytes


class Cut(Message):
    """What the standby has after this report was never acknowledged, and is not part of history."""

    last_seq: int


class Records(Message):
    """Journal records as they are stored. With none, it is a heartbeat."""

    data: bytes
    last_seq: int
    released_seq: int


class HandOver(Message):
    """From an operator: hand over. From the leader: it is done, and the standby may campaign at once."""


class Declined(Message):
    reason: str


AnyMessage = Follow | Stored | Seed | Cut | Records | HandOver | Declined
_decoder: msgspec.msgpack.Decoder[AnyMessage] = msgspec.msgpack.Decoder(AnyMessage)
encode = msgspec.msgpack.Encoder().encode
decode = _decoder.decode
