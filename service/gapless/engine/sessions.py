"""Which gateway has an account, which of its keys are connected, and what a disconnect cancels."""

from typing import final

from mypy_extensions import i64

from gapless.domain import changes, keys, kinds
from gapless.domain.account import Account
from gapless.domain.keys import Stream
from gapless.engine.cancels import cancel_all
from gapless.engine.market import Market
from gapless_protocol import codes


@final
class Sessions:
    def __init__(self, market: Market) -> None:
        self.market = market
        self.ledger = market.ledger
        self.reporter = market.reporter

    def attach(self, account: Account, stream: Stream, source: i64, greet: bool) -> None:
        """A takeover is no disconnect for the key that makes it. It is one for the others."""
        account.owner = source
        stream.is_connected = True
        self.reporter.bare(kinds.ATTACHED, account, stream)
        for other in account.all_streams():
            if other is not stream:
                self.close(account, other)
        if greet:
            self._greet(account, account)
            self._greet(account, stream)

    def detach(self, account: Account, disconnected: bool) -> None:
        connected = [stream for stream in account.all_streams() if stream.is_connected]
        account.detach()
        self.reporter.bare(kinds.DETACHED, account, account)
        if disconnected:
            for stream in connected:
                self._cancel_on_disconnect(account, stream)

    def open(self, account: Account, stream: Stream, greet: bool) -> None:
        stream.is_connected = True
        self.reporter.bare(kinds.SESSION_OPENED, account, stream)
        if greet:
            self._greet(account, stream)

    def close(self, account: Account, stream: Stream) -> None:
        if stream.is_connected:
            stream.is_connected = False
            self.reporter.bare(kinds.SESSION_CLOSED, account, stream)
            self._cancel_on_disconnect(account, stream)

    def end_day(self, account: Account) -> None:
        for stream in account.all_streams():
            if stream.sent or stream.is_connected or (stream is account and account.owner):
                self.reporter.told(kinds.DAY_EVENT, account, stream, codes.END_OF_DAY)
        if account.owner:
            self.detach(account, disconnected=False)

    def _greet(self, account: Account, stream: Stream) -> None:
        if stream.sent == 0 and stream.is_ouch and stream.key_number != keys.SIDE_SESSION and self.ledger.day_open:
            self.reporter.told(kinds.DAY_EVENT, account, stream, codes.START_OF_DAY)

    def _cancel_on_disconnect(self, account: Account, stream: Stream) -> None:
        if stream.cancels_on_disconnect:
            last_id = self.ledger.last_order_id
            wanted = changes.CancelDeferred(codes.CANCELED_BY_SYSTEM, last_id, account.number, key=stream.key_number)
            cancel_all(self.market, wanted)
