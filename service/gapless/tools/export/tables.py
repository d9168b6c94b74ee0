"""The rows of each export."""

from typing import Final, final

from mypy_extensions import i64

from gapless.domain import changes, details, kinds, money
from gapless.domain.account import Account
from gapless.domain.adjustments import CAUSES
from gapless.domain.codecs import reports
from gapless.domain.ledger import Ledger, change_in
from gapless.domain.order import order_key
from gapless.domain.wording import PLACES, SIDES
from gapless.journal.reader import Record
from gapless.journal.scan import Visitor
from gapless.tools.audit.adjustments import legs_of
from gapless.tools.export.formats import Output
from gapless.tools.export.words import Words
from gapless_protocol import codes

COLUMNS: Final[dict[str, str]] = {
    "trades": "seq time day trade symbol price quantity value aggressor "
    "buyer buy_ref buy_order buy_client_id buy_fee seller sell_ref sell_order sell_client_id sell_fee "
    "buy_lifelong_id sell_lifelong_id sell_tax",
    "transfers": "seq time day id account asset amount actor type",
    "orders": "account ref order client_id symbol side price open executed shown "
    "stop_price place until held_asset held lifelong_id key filled average_price",
    "balances": "account asset total held available",
}

Party = tuple[i64, i64, i64, str, int, i64, int]  # account, UserRefNum, order, client id, fee, lifelong id, tax


class Events(Visitor):
    """Writes a row for what happens from report `first_seq` on, to one account or (with "") to all."""

    def __init__(self, ledger: Ledger, out: Output, first_seq: i64, account_name: str) -> None:
        super().__init__(ledger)
        self.out = out
        self.words = Words(ledger)
        self.first_seq = first_seq
        self.account_name = account_name.upper()

    def is_wanted(self, account: i64) -> bool:
        return not self.account_name or self.words.account(account).upper() == self.account_name


@final
class Trades(Events):
    """A trade is two reports, and its row has the number of the second. A bust is the opposite row."""

    def __init__(self, ledger: Ledger, out: Output, first_seq: i64, account_name: str) -> None:
        super().__init__(ledger, out, first_seq, account_name)
        self.match: i64 = 0
        self.maker: Party = (0, 0, 0, "", 0, 0, 0)

    def on_report(self, record: Record, at: i64) -> None:
        data = record.data
        if reports.header_kind(data, at) == kinds.EXECUTED:
            party = self._party(data, at)
            if reports.executed_match(data, at) != self.match:
                self.match = reports.executed_match(data, at)
                self.maker = party
            elif self.ledger.seq + 1 >= self.first_seq and (self.is_wanted(party[0]) or self.is_wanted(self.maker[0])):
                self._write(data, at, party)
        elif reports.header_kind(data, at) == kinds.CHANGED and self.ledger.seq + 1 >= self.first_seq:
            bust = change_in(data, at)
            if isinstance(bust, changes.TradeBusted) and any(self.is_wanted(fill.account) for fill in bust.fills):
                self._write_bust(bust, reports.header_time(data, at))
        self.ledger.apply(data, at)

    def _write_bust(self, bust: changes.TradeBusted, time_ns: i64) -> None:
        words, instrument = self.words, self.ledger.instrument(bust.instrument)
        row: list[int | str] = [self.ledger.seq + 1, words.time(time_ns), self.ledger.day, bust.match]
        row += [self.out.text(instrument.spec.symbol), words.price(instrument.number, bust.price), -bust.quantity]
        row += [words.amount(instrument.quote, -instrument.value(bust.price, bust.quantity)), "bust"]
        buyer, seller = bust.fills if bust.fills[0].side == codes.BUY else (bust.fills[1], bust.fills[0])
        for fill in (buyer, seller):
            row += [self.out.text(words.account(fill.account)), fill.ref, fill.order_id - self.ledger.id_base]
            row += [self.out.text(fill.client_id), words.amount(instrument.quote, -fill.fee)]
        self.out.add((*row, buyer.order_id, seller.order_id, words.amount(instrument.quote, -seller.tax)))

    def _party(self, data: bytes, at: i64) -> Party:
        number = reports.header_account(data, at)
        ref = reports.executed_ref(data, at)
        account = self.ledger.account(number)
        order = None if account is None else account.order(order_key(reports.header_key(data, at), ref))
        client_id = "" if order is None else order.client_text()
        lifelong_id = i64(0) if order is None else self.ledger.lifelong_id(order)
        fee = money.to_int(reports.executed_fee(data, at))
        tax = money.to_int(details.tax(data, at))
        return number, ref, reports.executed_order_id(data, at), client_id, fee, lifelong_id, tax

    def _write(self, data: bytes, at: i64, taker: Party) -> None:
        words = self.words
        instrument = self.ledger.instrument(reports.executed_instrument(data, at))
        price = reports.executed_price(data, at)
        quantity = reports.executed_quantity(data, at)
        buys = reports.executed_side(data, at) == codes.BUY
        buyer = taker if buys else self.maker
        seller = self.maker if buys else taker
        in_auction = reports.executed_liquidity(data, at) != codes.REMOVED
        self.out.add(
            (
                self.ledger.seq + 1,
                words.time(reports.header_time(data, at)),
                self.ledger.day,
                self.match,
                self.out.text(instrument.spec.symbol),
                words.price(instrument.number, price),
                quantity,
                words.amount(instrument.quote, instrument.value(price, quantity)),
                "auction" if in_auction else "buy" if buys else "sell",
                self.out.text(words.account(buyer[0])),
                buyer[1],
                buyer[2],
                self.out.text(buyer[3]),
                words.amount(instrument.quote, buyer[4]),
                self.out.text(words.account(seller[0])),
                seller[1],
                seller[2],
                self.out.text(seller[3]),
                words.amount(instrument.quote, seller[4]),
                buyer[5],
                seller[5],
                words.amount(instrument.quote, seller[6]),
            )
        )


@final
class Transfers(Events):
    def on_report(self, record: Record, at: i64) -> None:
        ledger, words = self.ledger, self.words
        ledger.apply(record.data, at)
        if reports.header_kind(record.data, at) == kinds.CHANGED and ledger.seq >= self.first_seq:
            change = change_in(record.data, at)
            if isinstance(change, changes.Transfer) and self.is_wanted(change.account):
                self.out.add(
                    (
                        ledger.seq,
                        words.time(ledger.time_ns),
                        ledger.day,
                        self.out.text(change.id),
                        self.out.text(words.account(change.account)),
                        self.out.text(ledger.asset(change.asset).spec.name),
                        words.amount(change.asset, change.amount),
                        self.out.text(change.actor),
                        "deposit" if change.amount > 0 else "withdrawal",
                    )
                )
        elif reports.header_kind(record.data, at) == kinds.ADJUSTED and ledger.seq >= self.first_seq:
            self._write_adjusted(record.data, at)

    def _write_adjusted(self, data: bytes, at: i64) -> None:
        ledger, words, text = self.ledger, self.words, self.out.text
        account, progress = reports.header_account(data, at), ledger.backlog.action
        for asset, amount in legs_of(data, at):
            if amount and progress is not None and self.is_wanted(account):
                row: list[int | str] = [ledger.seq, words.time(ledger.time_ns), ledger.day, text(progress.action.id)]
                row += [text(words.account(account)), text(ledger.asset(asset).spec.name), words.amount(asset, amount)]
                self.out.add((*row, text(progress.action.actor), CAUSES[reports.adjusted_cause(data, at)]))


def write_orders(words: Words, account: Account, out: Output) -> None:
    for order in account.open_orders():
        instrument = words.ledger.instrument(order.instrument)
        asset = instrument.hold_asset(order.side)
        until = "canceled" if order.options.until_canceled else "day"
        out.add(
            (
                out.text(account.spec.name),
                order.ref(),
                order.id,
                out.text(order.client_text()),
                out.text(instrument.spec.symbol),
                SIDES[order.side],
                words.price(order.instrument, order.price),
                order.open,
                order.done,
                order.shown,
                words.price(order.instrument, order.options.stop_price) if order.options.stop_price else "",
                PLACES[order.place],
                words.time(order.expires_ns + words.ledger.clock_steps_ns) if order.expires_ns else until,
                out.text(words.ledger.asset(asset).spec.name),
                words.amount(asset, money.to_int(order.hold())),
                words.ledger.lifelong_id(order),
                order.owner(),
                order.filled,
                instrument.average_price(order.value, order.filled),
            )
        )


def write_balances(words: Words, account: Account, out: Output) -> None:
    for balance in account.holdings():
        amounts = [words.amount(balance.key, units) for units in (balance.total, balance.held, balance.available())]
        out.add((out.text(account.spec.name), out.text(words.ledger.asset(balance.key).spec.name), *amounts))
