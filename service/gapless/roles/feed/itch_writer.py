"""Writes ITCH messages. A stock's locate code is its instrument's number, and a share is a lot."""

from typing import Final, cast, final

from librt.strings import BytesWriter
from mypy_extensions import i64

from gapless.domain import kinds as ledger_kinds
from gapless.domain.instrument import Instrument
from gapless.domain.ledger import Ledger
from gapless.domain.order import Order
from gapless.engine.book import order_id
from gapless_protocol import codes
from gapless_protocol.codecs import itch
from gapless_protocol.codecs.mold import BLOCK_SIZE
from gapless_protocol.marketdata import kinds

BLANK: Final = 0x20
OTHER_ISSUE: Final = 0x51  # Q
PRODUCTION: Final = 0x50  # P
WITHIN_ONE_PERCENT: Final = 0x4C  # L

# Whether market hours are open: between the System Events Q and M
OUTSIDE_HOURS: Final = 0
IN_HOURS: Final = 1
ALL_DAY: Final = 2  # release 0.1.0 began this session, so its only M comes when the day ends


def public_state(ledger: Ledger, instrument: Instrument) -> tuple[i64, str]:
    """The trading state and its reason. What stops the whole venue overrides the instrument's own phase."""
    phase, reason = instrument.phase, instrument.phase_spec.reason
    if not ledger.day_open or not instrument.listed:
        return kinds.HALTED, kinds.MARKET_CLOSED
    if ledger.venue.mode != "open":
        return kinds.HALTED, kinds.OPERATIONS_HALT if ledger.venue.mode == "halted" else kinds.CANCELS_ONLY
    if phase == ledger_kinds.TRADING:
        return kinds.TRADING, reason
    if phase == ledger_kinds.HALTED:
        return kinds.HALTED, reason
    if phase == ledger_kinds.REOPENING:
        return kinds.PAUSED if reason == kinds.VOLATILITY_PAUSE else kinds.QUOTING, reason
    if phase == ledger_kinds.CLOSED:
        return kinds.HALTED, kinds.MARKET_CLOSED
    return kinds.QUOTING, kinds.OPENING_AUCTION if phase == ledger_kinds.OPENING else kinds.CLOSING_AUCTION


@final
class ItchWriter:
    def __init__(self, ledger: Ledger, time: i64, hours: i64) -> None:
        self.ledger: Final = ledger
        self.time = time  # nanoseconds from the venue's midnight
        self.hours = hours
        self.out: Final = BytesWriter()
        self.count: i64 = 0

    def take(self) -> tuple[bytes, i64]:
        taken = self.out.getvalue(), self.count
        self.out.truncate(0)
        self.count = 0
        return taken

    def describe_venue(self) -> None:
        """All that a reader needs in order to follow from here: how a session opens, and what GLIMPSE sends."""
        self.event(kinds.FIRST_MESSAGE)
        for instrument in self.listed():
            self.directory(instrument)
        for instrument in self.listed():
            self.action(instrument)
        self.event(kinds.SYSTEM_OPENS)
        if self.hours != OUTSIDE_HOURS:
            self.event(kinds.MARKET_OPENS)
        accounts = self.ledger.all_accounts()
        orders = cast("list[Order]", [entry for account in accounts for entry in account.orders.entries()])
        shown = [order for order in orders if order.shown]
        shown.sort(key=order_id)  # which is their priority
        for order in shown:
            self.add(order.instrument, order.id, order.side, order.shown, order.price)
        if not self.ledger.day_open:
            self.event(kinds.SYSTEM_CLOSES)

    def end_snapshot(self, next_seq: i64) -> None:
        itch.write_snapshot_end(
            self.out, itch.SNAPSHOT_END_SIZE - BLOCK_SIZE, kinds.SNAPSHOT_END, str(next_seq).encode().rjust(20)
        )
        self.count += 1

    def listed(self) -> list[Instrument]:
        return [instrument for instrument in self.ledger.instruments if instrument.listed]

    def set_hours(self, hours: i64) -> None:
        if hours != self.hours:
            self.hours = hours
            self.event(kinds.MARKET_CLOSES if hours == OUTSIDE_HOURS else kinds.MARKET_OPENS)

    def event(self, code: i64) -> None:
        self._begin(kinds.EVENT, 0, itch.EVENT_SIZE)
        itch.write_event(self.out, code)

    def directory(self, instrument: Instrument) -> None:
        self._begin(kinds.DIRECTORY, instrument.number, itch.DIRECTORY_SIZE)
        no: i64 = codes.NO
        spec, code = instrument.spec, instrument.symbol
        long_symbol = spec.symbol.encode() if spec.code else b""
        scale: i64 = 0
        if long_symbol or spec.price_decimals != codes.PRICE_DECIMALS:
            scale = kinds.SCALE_MARK + 100 * len(long_symbol) + spec.price_decimals
        itch.write_directory(
            self.out, code, BLANK, no, 1, no, OTHER_ISSUE, b"Z ", PRODUCTION, no, no, BLANK, no, scale, no
        )
        for at in range(0, len(long_symbol), kinds.SYMBOL_PART):
            self._begin(kinds.PARTICIPANT, instrument.number, itch.PARTICIPANT_SIZE)
            part = long_symbol[at : at + kinds.SYMBOL_PART].ljust(kinds.SYMBOL_PART)
            itch.write_participant(self.out, part, code, no, no, kinds.DELETED)

    def action(self, instrument: Instrument) -> None:
        state, reason = public_state(self.ledger, instrument)
        self._begin(kinds.ACTION, instrument.number, itch.ACTION_SIZE)
        itch.write_action(self.out, instrument.symbol, state, BLANK, reason.encode().ljust(4))

    def imbalance(self, instrument: Instrument) -> None:
        """One book holds the cross orders and the others, so the far, near and reference prices are the same."""
        price, paired, left = instrument.indicative
        direction: i64 = kinds.BALANCED if price else kinds.TOO_FEW_ORDERS
        if left:
            direction = codes.BUY if left > 0 else codes.SELL
        self._begin(kinds.IMBALANCE, instrument.number, itch.IMBALANCE_SIZE)
        variation: i64 = WITHIN_ONE_PERCENT if price else BLANK
        cross = instrument.cross_type()
        itch.write_imbalance(
            self.out, paired, abs(left), direction, instrument.symbol, price, price, price, cross, variation
        )

    def add(self, locate: i64, ref: i64, side: i64, shares: i64, price: i64) -> None:
        self._begin(kinds.ADD, locate, itch.ADD_SIZE)
        public_side: i64 = codes.BUY if side == codes.BUY else codes.SELL
        itch.write_add(self.out, ref, public_side, shares, self.ledger.instrument(locate).symbol, price)

    def replace(self, old_ref: i64, order: Order) -> None:
        self._begin(kinds.REPLACE, order.instrument, itch.REPLACE_SIZE)
        itch.write_replace(self.out, old_ref, order.id, order.shown, order.price)

    def cancel(self, locate: i64, ref: i64, shares: i64) -> None:
        self._begin(kinds.CANCEL, locate, itch.CANCEL_SIZE)
        itch.write_cancel(self.out, ref, shares)

    def delete(self, locate: i64, ref: i64) -> None:
        self._begin(kinds.DELETE, locate, itch.DELETE_SIZE)
        itch.write_delete(self.out, ref)

    def executed(self, locate: i64, ref: i64, shares: i64, match: i64) -> None:
        self._begin(kinds.EXECUTED, locate, itch.EXECUTED_SIZE)
        itch.write_executed(self.out, ref, shares, match)

    def executed_in_cross(self, locate: i64, ref: i64, shares: i64, match: i64, price: i64) -> None:
        self._begin(kinds.EXECUTED_AT, locate, itch.EXECUTED_AT_SIZE)
        itch.write_executed_at(self.out, ref, shares, match, codes.NO, price)

    def hidden_trade(self, locate: i64, shares: i64, match: i64, price: i64) -> None:
        # As at Nasdaq, the reference number and side say nothing about the order.
        self._begin(kinds.TRADE, locate, itch.TRADE_SIZE)
        itch.write_trade(self.out, 0, codes.BUY, shares, self.ledger.instrument(locate).symbol, price, match)

    def broken(self, locate: i64, match: i64) -> None:
        self._begin(kinds.BROKEN, locate, itch.BROKEN_SIZE)
        itch.write_broken(self.out, match)

    def cross(self, locate: i64, shares: i64, match: i64, price: i64, cross: i64) -> None:
        self._begin(kinds.CROSS, locate, itch.CROSS_SIZE)
        itch.write_cross(self.out, shares, self.ledger.instrument(locate).symbol, price, match, cross)

    def _begin(self, kind: i64, locate: i64, size: i64) -> None:
        itch.write_header(self.out, size - BLOCK_SIZE, kind, locate, 0, self.time)
        self.count += 1
