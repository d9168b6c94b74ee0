"""What a leader and its standby say to each other."""

import msgspec
from msgspec import Struct

from gapless.domain.states import Position
from gapless.engine.disk_space import Room

NOT_VOUCHED = -1


class Message(Struct, tag=True, array_like=True):
    """New fields go last and have defaults, so that a cluster can be upgraded one host at a time."""


class Ask(Message):
    """Asks what an engine's journal holds. One that does not lead answers with a Follow."""


class Follow(Message):
    """Describes a journal. It is a standby's first message."""

    name: str
    terms: list[Position]
    last_seq: int
    released_seq: int = 0  # clients may have heard this much
    peers: list[str] = []


class Stored(Message):
    """The standby has synced up to this report."""

    last_seq: int
    doubts: int = 0  # how often it has come to doubt etcd since this link opened
    room: Room | None = None  # on its disk


class Seed(Message):
    """Tells the standby to start afresh: records come from `first_seq`, and the checkpoint gives its state."""

    first_seq: int
    checkpoint_seq: int
    checkpoint: bytes
    transfer_ids: dict[int, bytes] = {}  # the files of gapless.journal.transfer_ids, by number


class Cut(Message):
    """What the standby has after this report was never acknowledged, and is not part of history."""

    last_seq: int


class Records(Message):
    """Journal records as they are stored. With none, it is a heartbeat."""

    data: bytes
    last_seq: int
    released_seq: int
    vouched: int = 0  # in a heartbeat: the standby is in the in-sync set, and may clear this many doubts


class HandOver(Message):
    """From an operator: hand over. From the leader: it is done, and the standby may campaign at once."""


class Declined(Message):
    reason: str
    is_spare: bool = False  # nothing is wrong; another engine is the standby


AnyMessage = Ask | Follow | Stored | Seed | Cut | Records | HandOver | Declined
_decoder: msgspec.msgpack.Decoder[AnyMessage] = msgspec.msgpack.Decoder(AnyMessage)
encode = msgspec.msgpack.Encoder().encode
decode = _decoder.decode
