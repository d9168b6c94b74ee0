"""A bust takes money back, so it is checked like a withdrawal from each account that pays, all at once."""

from collections.abc import Callable
from typing import final

from gapless.domain import adjustments, commands, kinds, money
from gapless.domain.account import Balance
from gapless.domain.changes import Refused, TradeBusted
from gapless.domain.ledger import change_in
from gapless.engine.adjustment_rules import spent
from gapless.entry.partition import Partition
from gapless.entry.payer import Payer
from gapless.entry.session import OPEN, Session

TRY_AGAIN = Refused("the gateway cannot check the accounts just now", "owned")


@final
class BustCheck:
    """It sends the bust once it has a place in the lease of each of `accounts`. `then` takes the refusal, if any."""

    def __init__(
        self,
        bust: TradeBusted,
        partition: Partition,
        accounts: list[int],
        then: Callable[[Refused | None], None],
        close: Callable[[Session], None],
    ) -> None:
        self.bust = bust
        self.partition = partition
        self.then = then
        self.close = close
        self.payers = {number: Payer(number, self.on_opened, self.on_ended) for number in accounts}
        self.reserved: list[tuple[Balance, int]] = []
        self.outcome: Refused | None = None
        self.is_decided = False

    def on_opened(self) -> None:
        if self.is_decided or any(payer.state != OPEN for payer in self.payers.values()):
            return
        self.is_decided = True
        ledger, in_flight = self.partition.ledger, self.partition.in_flight
        debits: list[tuple[Balance, int]] = []
        instrument = ledger.instrument(self.bust.instrument)
        refunds = adjustments.refunds(self.bust, instrument)
        # Only the net must be covered. Yet all is reserved, lest what one report adds is spent before the next comes.
        for number, asset, gross in adjustments.gross_debits(self.bust, instrument):
            if (payer := self.payers.get(number)) is None:
                continue
            balance, amount = payer.attachment.account.balance(asset), -refunds[number, asset]
            if not in_flight.has_room(payer):
                self._finish(TRY_AGAIN)
                return
            if amount > 0 and not balance.covers(money.of(amount)):
                self._finish(spent(ledger, payer.attachment.account.spec.name, asset, amount, balance.available()))
                return
            debits.append((balance, gross))
        self.reserved = debits
        self._change_pending(1)
        in_flight.add(commands.change(self.bust))
        in_flight.when_answered(self._on_answer)
        # The money moves in the reports after the answer, so it stays reserved until the next command's.
        in_flight.add(commands.bare(kinds.MARK))
        in_flight.when_answered(lambda report: self._finish(self.outcome))
        self.partition.services.send_soon()

    def on_ended(self) -> None:
        if not self.is_decided:
            self.is_decided = True
            self._finish(TRY_AGAIN)

    def _on_answer(self, report: bytes) -> None:
        answer = change_in(report, 0)
        self.outcome = answer if isinstance(answer, Refused) else None

    def _change_pending(self, sign: int) -> None:
        for balance, amount in self.reserved:
            balance.pending_amount = money.add(balance.pending_amount, money.of(sign * amount))

    def _finish(self, outcome: Refused | None) -> None:
        self._change_pending(-1)
        for payer in self.payers.values():
            self.close(payer)
        self.then(outcome)
