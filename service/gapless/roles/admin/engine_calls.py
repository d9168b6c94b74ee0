"""What the endpoints ask of an engine, whether it is across a link or in this process."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from gapless.domain import changes
from gapless.domain.backlog import Backlog
from gapless.domain.ledger import Ledger, Source
from gapless.errors import Refusal


class Reports(Protocol):
    """The engine's latest reports, and the ledger as of the last that was read."""

    @property
    def ledger(self) -> Ledger: ...
    def page(self, first_seq: int, last_seq: int, max_bytes: int) -> tuple[bytes, int]: ...


class EngineCalls(ABC):
    @abstractmethod
    def ledger(self) -> Ledger:
        """No older than this call."""

    @abstractmethod
    async def settled_ledger(self) -> Ledger:
        """For a change that takes the next free number, which an earlier one that timed out may yet be given."""

    @abstractmethod
    async def submit(self, made: Sequence[changes.Change]) -> list[changes.Refused]:
        """Sends them as one batch, which no other command interrupts and no crash divides. Returns the refusals."""

    async def make(self, *made: changes.Change) -> None:
        """Raises the first refusal."""
        if refusals := await self.submit(made):
            raise Refusal(refusals[0].reason)

    @abstractmethod
    async def wait_while(self, is_unfinished: Callable[[Backlog], bool]) -> None:
        """The engine answers a large change at once, and carries it out in slices. Hold no lock while this waits."""

    @abstractmethod
    async def transfer(self, transfer: changes.Transfer, name: str, was_applied: Callable[[], Awaitable[bool]]) -> bool:
        """Returns False if it was applied before. The engine knows only recent transfers, so `was_applied` is asked."""

    @abstractmethod
    async def bust_at(
        self, gateway: Source, bust: changes.TradeBusted, payers: list[tuple[int, str]]
    ) -> changes.Refused | None:
        """Through the gateway that knows the orders in flight of `payers`, each a number and a name."""
