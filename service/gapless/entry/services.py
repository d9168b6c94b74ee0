"""What order entry asks of its shell. None of it is on the order path. The shell flushes after each answer."""

from collections.abc import Callable, Sequence
from typing import Protocol

from gapless.domain.states import Position
from gapless.entry.session import Ending, Session

Snapshots = Sequence[tuple[Position, bytes]]  # of one account, on each partition
UNREADABLE = "the messages asked for cannot be read"


class Reader(Protocol):
    """Of an account's past reports."""

    def is_waiting(self) -> bool: ...
    def on_page(self, blocks: bytes, through_seq: int) -> None: ...
    def on_unreadable(self) -> None: ...


class Services(Protocol):
    def authenticate(
        self, session: Session, password: str, admit: Callable[[Snapshots], None], refuse: Callable[[Ending, str], None]
    ) -> None: ...

    def fetch_account_page(self, reader: Reader, account: int, after_seq: int, last_seq: int) -> None: ...

    def locate(
        self, reader: Reader, account: int, session: str, message: int, then: Callable[[int, int], None]
    ) -> None:
        """`then` takes a report at or before that message, and the count of the account's messages up to there."""

    def call_soon(self, work: Callable[[], None]) -> None:
        """Once the sockets have had a turn."""

    def send_soon(self) -> None:
        """The outbox has commands that the caller may not know of."""

    def log(self, event: str, peer: str, account: str, cause: str) -> None: ...
