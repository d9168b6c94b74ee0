"""Reports in, ITCH out. The same reports always give the same bytes."""

from typing import Final, cast, final

from mypy_extensions import i64, mypyc_attr

from gapless.domain import changes, kinds
from gapless.domain.account import Account
from gapless.domain.codecs import order_fields, reports
from gapless.domain.id_flags import IdFlags
from gapless.domain.instrument import Instrument
from gapless.domain.ledger import Ledger, change_in
from gapless.domain.order import Order, order_key
from gapless.domain.young_orders import YoungOrders
from gapless.roles.feed.itch_writer import ALL_DAY, IN_HOURS, OUTSIDE_HOURS, ItchWriter
from gapless.roles.feed.providers import Providers
from gapless_protocol import codes, mold
from gapless_protocol.marketdata.kinds import LAST_MESSAGE, SYSTEM_CLOSES
from gapless_protocol.reorder import Sink

DAY_NS: Final = 86_400_000_000_000
QUARTER_HOUR_NS: Final = 900_000_000_000
FLUSH_BYTES: Final = 1 << 18


@mypyc_attr(allow_interpreted_subclasses=True)
class ItchSink:
    def begin_session(self, session: str, new_day: bool) -> None:
        """What is published next is the session's first message."""
        raise NotImplementedError

    def publish(self, blocks: bytes, count: i64) -> None:
        raise NotImplementedError

    def end_session(self) -> None:
        """What is published from now until the next session belongs to none."""
        raise NotImplementedError

    def restate_day(self, instrument: i64, day: changes.DayTrades, later_shares: i64) -> None:
        """After a bust. `later_shares` have traded since `day` was added up."""


@final
class Translator(Sink):
    def __init__(self, ledger: Ledger, sink: ItchSink, time: i64, hours: i64) -> None:
        self.ledger: Final = ledger
        self.sink = sink
        self.itch: Final = ItchWriter(ledger, time, hours)
        self.young: Final = YoungOrders(ledger)
        self.providers: Final = Providers(self.young)
        self._entered: Final = Order()  # each new one in turn
        self._are_shown: Final = IdFlags()  # right for every young order
        self.expiring = _expiring_orders(ledger)

    def deliver(self, data: bytes, start: i64, end: i64, first_seq: i64) -> None:
        self.ledger.require_next(first_seq)
        ready = start
        while start < end:
            if start >= ready:
                ready = self.young.look_ahead(data, start, end)
            self._translate(data, start)
            start = mold.block_end(data, start)
        if len(self.itch.out) >= FLUSH_BYTES:
            self.flush()

    def flush(self) -> None:
        """Only after this does the sink have everything that the ledger reflects."""
        if self.itch.count:
            blocks, count = self.itch.take()
            self.sink.publish(blocks, count)

    def open_session(self, session: str, new_day: bool) -> None:
        self.young.build_all()
        self.sink.begin_session(session, new_day)
        self.itch.hours = IN_HOURS if self.ledger.day_open and self._is_any_trading() else OUTSIDE_HOURS
        self.expiring = _expiring_orders(self.ledger)
        self.itch.describe_venue()
        for instrument in self.itch.listed():
            self._repeat_expectation(instrument)
        self._end_session_if_due()

    def has_ended(self) -> bool:
        """The day is over, and the orders that expire with it are gone."""
        return not self.ledger.day_open and self.expiring == 0

    def _end_session_if_due(self) -> None:
        if self.has_ended():
            self.itch.event(LAST_MESSAGE)
            self.flush()
            self.sink.end_session()

    def _translate(self, data: bytes, at: i64) -> None:
        self.itch.time = (reports.header_time(data, at) + reports.header_zone(data, at) * QUARTER_HOUR_NS) % DAY_NS
        kind = reports.header_kind(data, at)
        if kind == kinds.ACCEPTED or kind == kinds.REPLACED:
            self._placed(data, at)
        elif kind == kinds.CHANGED:
            self._changed(data, at)
        else:
            if kind == kinds.CANCELED or kind == kinds.MODIFIED or kind == kinds.PREVENTED:
                self._reduced(data, at)
            elif kind == kinds.EXECUTED:
                self._executed(data, at)
            elif (kind == kinds.MOVED or kind == kinds.REFILLED) and reports.moved_shown(data, at):
                self.itch.add(
                    reports.moved_instrument(data, at),
                    reports.moved_order_id(data, at),
                    reports.moved_side(data, at),
                    reports.moved_shown(data, at),
                    reports.moved_price(data, at),
                )
            self.providers.apply(data, at)
            if kind == kinds.INDICATIVE or kind == kinds.CROSSED:
                self._auction(kind, data, at)
            elif self.expiring and kind == kinds.CANCELED:
                self.expiring -= 1
                self._end_session_if_due()

    def _order(self, data: bytes, at: i64, ref: i64) -> Order:
        """One that is not young."""
        account = cast(Account, self.ledger.account(reports.header_account(data, at)))
        return cast(Order, account.order(order_key(reports.header_key(data, at), ref)))

    def _shown(self, data: bytes, at: i64, ref: i64, order_id: i64) -> i64:
        self.young.build(order_id)
        return self._order(data, at, ref).shown

    def _placed(self, data: bytes, at: i64) -> None:
        fields_at = at + reports.PLACED_SIZE
        if self.itch.hours == OUTSIDE_HOURS:
            self._open_market_if_trading(self.ledger.instrument(order_fields.order_instrument(data, fields_at)))
        old_id: i64 = 0
        old_ref = reports.placed_old_ref(data, at)
        if old_ref:
            self.young.build_all()
            old = self._order(data, at, old_ref)
            old_id = old.id if old.shown else i64(0)
        self.providers.apply(data, at)
        order = self._entered
        order.read_fields(data, fields_at)
        order.id = reports.placed_order_id(data, at)
        order.settle(reports.placed_place(data, at))
        if self.young.has(order.id):
            self._are_shown.set(order.id, order.shown != 0)
        if order.shown == 0:
            if old_id:
                self.itch.delete(order.instrument, old_id)
        elif old_id:
            self.itch.replace(old_id, order)
        else:
            self.itch.add(order.instrument, order.id, order.side, order.shown, order.price)

    def _reduced(self, data: bytes, at: i64) -> None:
        order_id = reports.reduced_order_id(data, at)
        if reports.reduced_open(data, at) == 0 and self.young.has(order_id):
            if self._are_shown.has(order_id):
                self.itch.delete(reports.reduced_instrument(data, at), order_id)
            return
        before, shown = self._shown(data, at, reports.reduced_ref(data, at), order_id), reports.reduced_shown(data, at)
        if shown == before:
            return
        if shown:
            self.itch.cancel(reports.reduced_instrument(data, at), order_id, before - shown)
        else:
            self.itch.delete(reports.reduced_instrument(data, at), order_id)

    def _executed(self, data: bytes, at: i64) -> None:
        liquidity = reports.executed_liquidity(data, at)
        if liquidity == codes.REMOVED:
            return
        locate, match = reports.executed_instrument(data, at), reports.executed_match(data, at)
        quantity, price = reports.executed_quantity(data, at), reports.executed_price(data, at)
        if liquidity == codes.ADDED:
            self.itch.executed(locate, reports.executed_order_id(data, at), quantity, match)
        elif liquidity == codes.ADDED_HIDDEN:
            self.itch.hidden_trade(locate, quantity, match, price)
        else:
            # A cross can fill more than an order shows. The rest appears only in the cross's total.
            order_id = reports.executed_order_id(data, at)
            shown = self._shown(data, at, reports.executed_ref(data, at), order_id)
            if shown:
                self.itch.executed_in_cross(locate, order_id, min(shown, quantity), match, price)

    def _auction(self, kind: i64, data: bytes, at: i64) -> None:
        locate = reports.auction_instrument(data, at)
        if kind == kinds.INDICATIVE:
            if self._is_open():
                self.itch.imbalance(self.ledger.instrument(locate))
        else:
            paired, price = reports.auction_paired(data, at), reports.auction_price(data, at)
            self.itch.cross(locate, paired, reports.auction_match(data, at), price, reports.auction_cross(data, at))

    def _changed(self, data: bytes, at: i64) -> None:
        ledger = self.young.build_all()
        session, mode, known = ledger.session, ledger.venue.mode, len(ledger.instruments)
        had_ended = self.has_ended()
        ledger.apply(data, at)
        change = change_in(data, at)
        if isinstance(change, changes.InstrumentSet):
            self.providers.designate(ledger.instrument(change.instrument))
        if ledger.session != session:
            new_day = isinstance(change, changes.DayStarted)
            if new_day and not had_ended:
                self.itch.event(LAST_MESSAGE)
            self.flush()
            self.open_session(ledger.session, new_day)
        elif isinstance(change, changes.InstrumentSet) and change.instrument > known:
            self.itch.directory(ledger.instrument(change.instrument))
            self.itch.action(ledger.instrument(change.instrument))
        elif isinstance(change, changes.TradeBusted) and change.seq > ledger.day_first_seq:
            self.itch.broken(change.instrument, change.match)
            self.flush()
            later_shares = max(ledger.instrument(change.instrument).volume - change.day.volume, 0)
            self.sink.restate_day(change.instrument, change.day, later_shares)
        elif isinstance(change, changes.TradeBusted):
            self.itch.broken(change.instrument, change.match)
        elif isinstance(change, changes.PhaseSet):
            self._open_market_if_trading(ledger.instrument(change.instrument))
            self.itch.action(ledger.instrument(change.instrument))
            if change.phase == "closed" and self.itch.hours != ALL_DAY and not self._is_any_trading():
                self.itch.set_hours(OUTSIDE_HOURS)
        elif isinstance(change, changes.MemoSet) and known:
            # A new instrument starts as trading and may then get another phase, so wait for its memo, which comes last.
            self._open_market_if_trading(ledger.instrument(known))
        elif ledger.venue.mode != mode or isinstance(change, changes.DayEnded):
            for instrument in self.itch.listed():
                self.itch.action(instrument)
                self._repeat_expectation(instrument)
            if isinstance(change, changes.DayEnded):
                self.itch.set_hours(OUTSIDE_HOURS)
                self.itch.event(SYSTEM_CLOSES)
                self.expiring = _expiring_orders(ledger)
                self._end_session_if_due()

    def _open_market_if_trading(self, instrument: Instrument) -> None:
        if self.itch.hours == OUTSIDE_HOURS and self.ledger.day_open and _is_trading(instrument):
            self.itch.set_hours(IN_HOURS)

    def _is_any_trading(self) -> bool:
        # The schedule closes instruments from first to last, so a search from the end finishes soonest.
        index: i64 = len(self.ledger.instruments)
        while index and not _is_trading(self.ledger.instrument(index)):
            index -= 1
        return index > 0

    def _repeat_expectation(self, instrument: Instrument) -> None:
        """A trading action ends a reader's expected price, so one that still stands is sent again."""
        if instrument.indicative[0] and self._is_open():
            self.itch.imbalance(instrument)

    def _is_open(self) -> bool:
        return self.ledger.day_open and self.ledger.venue.mode == "open"


def _is_trading(instrument: Instrument) -> bool:
    """A pause and the closing auction fall within market hours too."""
    phase = instrument.phase
    return instrument.listed and (phase == kinds.TRADING or phase == kinds.CLOSING or phase == kinds.REOPENING)


def _expiring_orders(ledger: Ledger) -> i64:
    """How many the end of the day has yet to cancel."""
    if ledger.day_open:
        return 0
    return sum(not order.options.until_canceled for each in ledger.all_accounts() for order in each.open_orders())
