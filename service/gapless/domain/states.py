"""The JSON records of a snapshot. Balances and orders, being many, are binary."""

import msgspec
from msgspec import Struct

from gapless.domain.changes import (
    AccountSet,
    ActionFinished,
    AnyDeferral,
    AssetSet,
    InstrumentSet,
    KeySet,
    PhaseSet,
    VenueSet,
)
from gapless.domain.limits import TURN_REPORTS


class Position(Struct, frozen=True):
    """A point in history: everything up to and including report `seq`."""

    identity: str = ""
    partition: int = 0
    term: int = 0
    seq: int = 0


class State(Struct):
    """Checkpoints store each subclass's tag, so a tag never changes."""


class VenueState(State, tag="VenueState"):
    version: int  # the latest version of the journal that its writer knew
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
    term_version: int = 1
    clock_steps_ns: int = 0
    turn_reports: int = TURN_REPORTS
    last_session: str = ""
    last_day_first_seq: int = 0
    upgrade_seq: int = 0


class TermState(State, tag="TermState"):
    start: Position  # of the term's first report


class SourceState(State, tag="SourceState"):
    source: int
    role: str
    address: str
    last_number: int
    heard_seq: int = 0


class AssetState(State, tag="AssetState"):
    spec: AssetSet
    supply: int


class InstrumentState(State, tag="InstrumentState"):
    spec: InstrumentSet
    phase: PhaseSet
    reference: int
    mark: int
    last_price: int
    volume: int
    previous_close: int
    previous_volume: int
    indicative: tuple[int, int, int]
    action_seq: int = 0
    daily_reference: int = 0


class AccountState(State, tag="AccountState"):
    spec: AccountSet
    last_ref: int
    sent: int
    owner: int
    disabled: bool
    is_connected: bool | None = None  # its own login; in version 1, whenever it had an owner
    carried_refs: int = 0


class KeyState(State, tag="KeyState"):
    key_number: int
    key: KeySet | None
    last_ref: int
    sent: int
    disabled: bool
    is_connected: bool
    mark: bytes = b""
    earlier_sent: int = 0
    earlier_refs: int = 0


class CreditState(State, tag="CreditState"):
    asset: int
    amount: int
    highest: int


class TransfersState(State, tag="TransfersState"):
    transfers: list[tuple[str, tuple[int, int, int]]]  # id: account, asset, amount


class ActionState(State, tag="ActionState"):
    finished: ActionFinished


class BustsState(State, tag="BustsState"):
    trades: list[int]


class DebtsState(State, tag="DebtsState"):
    debts: list[tuple[int, int]]  # account and asset


class MemoState(State, tag="MemoState"):
    key: str
    text: str


class BacklogState(State, tag="BacklogState"):
    seq: int
    change: AnyDeferral


AnyState = (
    BacklogState
    | VenueState
    | TermState
    | SourceState
    | AssetState
    | InstrumentState
    | AccountState
    | KeyState
    | CreditState
    | TransfersState
    | ActionState
    | BustsState
    | DebtsState
    | MemoState
)
_decoder: msgspec.json.Decoder[AnyState] = msgspec.json.Decoder(AnyState)


def encode(state: State) -> bytes:
    return msgspec.json.encode(state)


def decode(json: bytes) -> State:
    return _decoder.decode(json)
