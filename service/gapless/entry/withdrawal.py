"""A withdrawal is checked like an order, so it needs the account's lease as a client does."""

from collections.abc import Callable
from typing import final

from gapless.domain import keys
from gapless.domain.changes import Transfer
from gapless.entry.pretrade import PreTrade
from gapless.entry.session import Ending, Session


@final
class Withdrawal(Session):
    """`then` takes the answering report, or no bytes if the check cannot be made here just now."""

    def __init__(
        self, transfer: Transfer, pretrade: PreTrade, then: Callable[[bytes], None], close: Callable[[Session], None]
    ) -> None:
        super().__init__("", "")
        self.is_client = self.takes_over = False
        self.key_number = keys.SIDE_SESSION
        self.account_number = transfer.account
        self.transfer = transfer
        self.pretrade = pretrade
        self.then = then
        self.close = close
        self.is_sent = False

    def on_opened(self) -> None:
        self.is_sent = self.pretrade.withdraw(self, self.transfer)
        if self.is_sent:
            self.pretrade.in_flight.when_answered(self._finish)
        else:
            self._finish(b"")

    def on_ended(self, ending: Ending, cause: str) -> None:
        if not self.is_sent:
            self.then(b"")

    def _finish(self, report: bytes) -> None:
        self.close(self)
        self.then(report)
