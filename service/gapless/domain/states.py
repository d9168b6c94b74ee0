"""The JSON records of a snapshot. Balances and orders, being many, are binary."""

import msgspec
from msgspec import Struct

from gapless.domain.changes import AccountSet, AssetSet, InstrumentSet, PhaseSet, VenueSet

SNAPSHOT_VERSION = 1


class Position(Struct, frozen=True):
    """A point in history: everything up to and including report `seq`."""

    identity: str = ""
    partition: int = 0
    term: int = 0
    seq: int = 0


class State(Struct, tag=True):
    pass


class VenueState(State):
    version: int
    seq: int
    time_ns: int
    session: str
    day: int
    day_open: bool
    day_first_seq: int
    last_order_id: int
    last_match: int
    venue: VenueSet
    partitions: int


class TermState(State):
    start: Position  # of the term's first report


class SourceState(State):
    source: int
    role: str
    address: str
    last_number: int


class AssetState(State):
    spec: AssetSet
    supply: int


class InstrumentState(State):
    spec: InstrumentSet
    phase: PhaseSet
    reference: int
    mark: int
    last_price: int
    volume: int
    previous_close: int
    previous_volume: int
    indicative: tuple[int, int, int]


class AccountState(State):
    spec: AccountSet
    last_ref: int
    sent: int
    owner: int
    disabled: bool


class TransfersState(State):
    transfers: list[tuple[str, tuple[int, int, int]]]  # id: account, asset, amount


class MemoState(State):
    key: str
    text: str


AnyState = (
    VenueState | TermState | SourceState | AssetState | InstrumentState | AccountState | TransfersState | MemoState
)
_decoder: msgspec.json.Decoder[AnyState] = msgspec.json.Decoder(AnyState)


def encode(state: State) -> bytes:
    return msgspec.json.encode(state)


def decode(json: bytes) -> State:
    return _decoder.decode(json)
