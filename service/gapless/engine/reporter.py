"""Numbers and writes reports, and keeps the engine's own ledger in step with them."""

from typing import cast, final

from librt.strings import BytesWriter, write_i64_le
from mypy_extensions import i64

from gapless.domain import changes, kinds, money
from gapless.domain.account import Account
from gapless.domain.codecs import reports
from gapless.domain.instrument import Instrument
from gapless.domain.ledger import Ledger
from gapless.domain.money import Amount
from gapless.domain.order import Order
from gapless.domain.slots import Slots
from gapless_protocol import codes


@final
class Reporter:
    """The first report of a command is its answer, and names it."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.out = BytesWriter()
        self.slots = Slots()
        self.time_ns: i64 = 0
        self.zone: i64 = 0
        self.source: i64 = 0  # 0 once the command has its answer
        self.number: i64 = 0

    def take(self) -> bytes:
        blocks = self.out.getvalue()
        self.out.truncate(0)
        return blocks

    def steady_ns(self) -> i64:
        return self.time_ns - self.ledger.clock_steps_ns

    def owner(self, order: Order) -> Account:
        return cast(Account, self.ledger.account(order.account))

    def bare(self, kind: i64, account: Account) -> None:
        self._begin(kind, account, 0, reports.HEADER_SIZE)

    def ignored(self) -> None:
        self._header(self.out, kinds.IGNORED, 0, 0, reports.HEADER_SIZE)
        self.ledger.seq += 1

    def answer_first(self) -> None:
        """For a command whose later reports should not be taken for its answer."""
        if self.source:
            self.ignored()

    def placed(self, kind: i64, account: Account, order: Order, old_ref: i64, held: Amount) -> None:
        instrument = self.ledger.instrument(order.instrument)
        expiry_size: i64 = 8 if order.expires_ns else 0
        self._begin(kind, account, 1, reports.PLACED_SIZE + order.fields_size() + expiry_size)
        self._leg(account, instrument.hold_asset(order.side), (0, 0), held)
        reports.write_placed(self.out, old_ref, order.id, instrument.symbol, order.place)
        order.write_fields(self.out)
        if expiry_size:
            write_i64_le(self.out, order.expires_ns)
        self.slots.finish(self.out)

    def reduced(self, kind: i64, order: Order, quantity: i64, reason: i64, trade: tuple[i64, i64, i64]) -> None:
        """`trade` is the quantity, price and liquidity flag of a prevented trade."""
        account = self.owner(order)
        asset = self.ledger.instrument(order.instrument).hold_asset(order.side)
        self._begin(kind, account, 1, reports.REDUCED_SIZE)
        self._leg(account, asset, (0, 0), money.times(order.lot_hold, -quantity))
        reports.write_reduced(
            self.out,
            order.key,
            order.id,
            order.instrument,
            order.side,
            order.open,
            order.shown,
            quantity,
            reason,
            trade[0],
            trade[1],
            trade[2],
        )
        self.slots.finish(self.out)

    def executed(self, instrument: Instrument, order: Order, quantity: i64, price: i64, flag: i64, fee: Amount) -> None:
        account = self.owner(order)
        value = money.times(instrument.lot_value(price), quantity)
        released = money.times(order.lot_hold, -quantity)
        self._begin(kinds.EXECUTED, account, 2, reports.EXECUTED_SIZE)
        if order.side == codes.BUY:
            self._leg(account, instrument.quote, money.negate(money.add(value, fee)), released)
            self._leg(account, instrument.base, money.times(instrument.lot, quantity), (0, 0))
        else:
            self._leg(account, instrument.quote, money.subtract(value, fee), (0, 0))
            self._leg(account, instrument.base, released, released)
        reports.write_executed(
            self.out,
            order.key,
            order.id,
            order.instrument,
            order.side,
            order.open,
            order.shown,
            quantity,
            price,
            flag,
            self.ledger.last_match,
            self.slots.word(fee, self.slots.start),
        )
        self.slots.finish(self.out)

    def fee(self, instrument: Instrument, amount: Amount) -> None:
        account = cast(Account, self.ledger.account(kinds.FEE_ACCOUNT))
        self._begin(kinds.FEE, account, 1, reports.FEE_SIZE)
        self._leg(account, instrument.quote, amount, (0, 0))
        reports.write_fee(self.out, instrument.number, self.ledger.last_match)
        self.slots.finish(self.out)

    def moved(self, kind: i64, order: Order) -> None:
        self._begin(kind, self.owner(order), 0, reports.MOVED_SIZE)
        reports.write_moved(
            self.out,
            order.key,
            order.id,
            order.instrument,
            order.side,
            order.open,
            order.shown,
            order.price,
            order.place,
        )

    def rejected(self, account: Account, ref: i64, reason: i64, client_id: tuple[i64, i64]) -> None:
        account.use_ref(ref)
        self._begin(kinds.REJECTED, account, 0, reports.REJECTED_SIZE)
        reports.write_rejected(self.out, ref, reason, client_id)

    def controlled(self, kind: i64, account: Account, ref: i64, firm: i64, symbol: i64, appendage: bytes) -> None:
        account.use_ref(ref)
        self._begin(kind, account, 0, reports.CONTROLLED_SIZE + len(appendage))
        reports.write_controlled(self.out, ref, firm, symbol, appendage)

    def told(self, kind: i64, account: Account, value: i64) -> None:
        self._begin(kind, account, 0, reports.TOLD_SIZE)
        reports.write_told(self.out, value)

    def auction(self, kind: i64, instrument: i64, cross: i64, outcome: tuple[i64, i64, i64], match: i64) -> None:
        report = BytesWriter()
        self._header(report, kind, 0, 0, reports.AUCTION_SIZE)
        reports.write_auction(report, instrument, cross, outcome[0], outcome[1], outcome[2], match)
        self._fold(report)

    def changed(self, change: changes.Change, account: i64 = 0) -> None:
        json = changes.encode(change)
        report = BytesWriter()
        legs: i64 = 1 if isinstance(change, changes.Transfer) else 0
        self._header(report, kinds.CHANGED, account, legs, reports.HEADER_SIZE + legs * reports.LEG_SIZE + len(json))
        if isinstance(change, changes.Transfer):
            self.slots.begin(0, reports.HEADER_SIZE + reports.LEG_SIZE)
            reports.write_leg(report, change.asset, self.slots.word(money.of(change.amount), reports.HEADER_SIZE), 0)
            self.slots.finish(report)
        report.write(json)
        self._fold(report)

    def _fold(self, report: BytesWriter) -> None:
        """Rare reports change the ledger the way they change every other one."""
        block = report.getvalue()
        self.out.write(block)
        self.ledger.apply(block, 0)

    def _begin(self, kind: i64, account: Account, legs: i64, size: i64) -> None:
        """A report with legs must end with `slots.finish`."""
        self.slots.begin(len(self.out), size)
        self._header(self.out, kind, account.number, legs, size)
        self.ledger.seq += 1
        if kinds.is_for_client(kind):
            account.sent += 1

    def _header(self, out: BytesWriter, kind: i64, account: i64, legs: i64, size: i64) -> None:
        reports.write_header(out, size - 2, kind, legs, account, self.time_ns, self.zone, self.source, self.number)
        self.ledger.time_ns = self.time_ns
        self.source = 0
        self.number = 0

    def _leg(self, account: Account, asset: i64, total: Amount, held: Amount) -> None:
        at: i64 = len(self.out)
        reports.write_leg(self.out, asset, self.slots.word(total, at), self.slots.word(held, at))
        account.move(asset, total, held)
