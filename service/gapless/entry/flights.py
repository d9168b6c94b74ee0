"""Commands in flight, and the funds that each keeps pending until its answer comes."""

from typing import Final, final

from librt.strings import BytesWriter
from librt.vecs import vec
from mypy_extensions import i64

from gapless.domain.account import Balance
from gapless.entry.connection import Connection
from gapless.runtime import histogram
from gapless.stream.outbox import Outbox

MAX_PER_CONNECTION: Final = 16_384
MAX_FROM_CLIENTS: Final = 49_152
MAX_BEFORE_LOGIN: Final = 65_536  # the rest of the ring is for each connection's attach and detach
RING: Final = 131_072

# What the answer is for
ORDER: Final = 0
LOOSE_ORDER: Final = 1
LOGIN: Final = 2
BALANCES: Final = 3
DIRECTORY: Final = 4
SHELL: Final = 5
LOGOUT: Final = 6


@final
class Flights:
    """Answers come in the order of the commands, so a ring indexed by command number holds them."""

    def __init__(self, source: i64) -> None:
        self.outbox = Outbox(source)
        self.connections = vec[Connection | None]([None] * RING)
        self.balances = vec[Balance | None]([None] * RING)
        self.amounts = vec[i64]([0] * RING)
        self.purposes = vec[i64]([0] * RING)
        self.read_ns = vec[i64]([0] * RING)
        self.timed_number: i64 = 0
        self.ack_times = histogram.durations()

    def has_room(self, connection: Connection) -> bool:
        return connection.in_flight < MAX_PER_CONNECTION and self.outbox.in_flight() < MAX_FROM_CLIENTS

    def begin(self, connection: Connection, kind: i64, size: i64, purpose: i64 = ORDER) -> BytesWriter:
        """Starts a command for the connection's account. The caller writes its body."""
        slot = self.outbox.begin(kind, connection.account.number, size) & (RING - 1)
        self.connections[slot] = connection
        self.purposes[slot] = purpose
        self.read_ns[slot] = connection.heard_ns if purpose <= LOOSE_ORDER else i64(0)
        connection.in_flight += 1
        if purpose == LOOSE_ORDER:
            connection.loose_holds += 1
        return self.outbox.out

    def add_for_shell(self, command: bytes) -> i64:
        number = self.outbox.add(command)
        self.purposes[number & (RING - 1)] = SHELL
        self.read_ns[number & (RING - 1)] = 0
        return number

    def reserve(self, balance: Balance, amount: i64) -> None:
        """For the command that was begun last."""
        slot = self.outbox.last_number & (RING - 1)
        self.balances[slot] = balance
        self.amounts[slot] = amount
        balance.pending += amount

    def purpose(self, number: i64) -> i64:
        return self.purposes[number & (RING - 1)]

    def land(self, number: i64) -> Connection | None:
        """Releases what the command kept pending, and returns its sender."""
        if number != self.outbox.answered_number + 1 or number > self.outbox.last_number:
            raise ValueError(f"command {number} was answered after command {self.outbox.answered_number}")
        self.outbox.answered_number = number
        slot = number & (RING - 1)
        balance = self.balances[slot]
        if balance is not None:
            balance.pending -= self.amounts[slot]
            self.balances[slot] = None
        connection = self.connections[slot]
        if connection is not None:
            self.connections[slot] = None
            connection.in_flight -= 1
            if self.purposes[slot] == LOOSE_ORDER:
                connection.loose_holds -= 1
        return connection

    def time_acks(self, now_ns: i64) -> None:
        """`now_ns` is when the answers so far were ready to be written."""
        while self.timed_number < self.outbox.answered_number:
            read_ns = self.read_ns[(self.timed_number + 1) & (RING - 1)]
            count: i64 = 0
            while self.timed_number < self.outbox.answered_number:
                if self.read_ns[(self.timed_number + 1) & (RING - 1)] != read_ns:
                    break
                self.timed_number += 1
                count += 1
            if read_ns:
                self.ack_times.observe(now_ns - read_ns, count)
