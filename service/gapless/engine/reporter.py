"""Numbers and writes reports, and keeps the engine's own ledger in step with them."""

from typing import Final, cast, final

from librt.strings import BytesWriter, write_i64_le
from mypy_extensions import i64

from gapless.domain import adjustments, changes, copies, details, keys, kinds, money, slots
from gapless.domain.account import Account
from gapless.domain.codecs import reports
from gapless.domain.instrument import Instrument
from gapless.domain.keys import Stream
from gapless.domain.ledger import Ledger
from gapless.domain.money import Amount
from gapless.domain.order import Order
from gapless.domain.order_report import OrderReport
from gapless.domain.request import Request
from gapless.domain.slots import Slots
from gapless_protocol import codes
from gapless_protocol.text import BLANK_SYMBOL


@final
class Reporter:
    """The first report of a command is its answer, and names it."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger: Final = ledger
        self.out: Final = BytesWriter()
        self.slots: Final = Slots(self.out)
        self.time_ns: i64 = 0
        self.zone: i64 = 0
        self.source: i64 = 0  # 0 once the command has its answer
        self.number: i64 = 0
        # For the terms in the next report about an order
        self.other_id = b""
        self.cancel_ref: i64 = 0
        self.uncopied: list[int] = []  # where in `out` the reports begin that firms have yet to get
        self.original = OrderReport(0)

    def take(self) -> bytes:
        blocks = self.out.getvalue()
        self.out.truncate(0)
        return blocks

    def steady_ns(self) -> i64:
        return self.time_ns - self.ledger.clock_steps_ns

    def owner(self, order: Order) -> Account:
        return cast(Account, self.ledger.account(order.account))

    def bare(self, kind: i64, account: Account, stream: Stream) -> None:
        self._begin(kind, account, stream, 0, reports.HEADER_SIZE, 0)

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
        size = reports.PLACED_SIZE + order.fields_size() + expiry_size
        has_details = self._begin_order(kind, account, order, 1, size, kind != kinds.ACCEPTED)
        self._hold(account, instrument.hold_asset(order.side), held)
        reports.write_placed(self.out, old_ref, order.id, instrument.symbol, order.place)
        order.write_fields(self.out)
        if has_details:
            self._write_details(account, order)
        if expiry_size:
            write_i64_le(self.out, order.expires_ns)
        self.slots.finish()

    def reduced(
        self,
        kind: i64,
        account: Account,
        instrument: Instrument,
        order: Order,
        quantity: i64,
        reason: i64,
        trade: tuple[i64, i64, i64],
    ) -> None:
        """`trade` is the quantity, price and liquidity flag of a prevented trade."""
        asset = instrument.hold_asset(order.side)
        has_details = self._begin_order(kind, account, order, 1, reports.REDUCED_SIZE, order.has_history())
        self._hold(account, asset, order.release(quantity, (0, 0)))
        reports.write_reduced(
            self.out,
            order.ref(),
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
        if has_details:
            order.note_reduced(kind, reason, order.open)
            self._write_details(account, order)
        self.slots.finish()

    def executed(
        self, instrument: Instrument, order: Order, quantity: i64, price: i64, flag: i64, fee: Amount, tax: Amount
    ) -> None:
        account = self.owner(order)
        value = money.times(instrument.lot_value(price), quantity)
        released = order.release(quantity, money.add(value, fee))
        tax_size: i64 = 0 if money.is_zero(tax) else details.TAX_SIZE
        is_first = order.first_id == order.id and order.done == quantity and order.filled == quantity
        has_history = not is_first or (order.open != 0 and price != order.price)
        has_details = self._begin_order(
            kinds.EXECUTED, account, order, 2, reports.EXECUTED_SIZE + tax_size, has_history
        )
        if order.side == codes.BUY:
            self._leg(0, account, instrument.quote, money.negate(money.add(value, fee)), released)
            self._leg(1, account, instrument.base, money.times(instrument.lot, quantity), (0, 0))
        else:
            self._leg(0, account, instrument.quote, money.subtract(value, money.add(fee, tax)), (0, 0))
            self._leg(1, account, instrument.base, released, released)
        reports.write_executed(
            self.out,
            order.ref(),
            order.id,
            order.instrument,
            order.side,
            order.open,
            order.shown,
            quantity,
            price,
            flag,
            self.ledger.last_match,
            self.slots.word(fee, _leg_at(2), 0),
        )
        if has_details:
            self._write_details(account, order)
        if tax_size:
            details.write_tax(self.out, tax)
        self.slots.finish()

    def collected(self, kind: i64, payee: i64, instrument: Instrument, amount: Amount) -> None:
        """The fees or the tax of the last trade."""
        account = cast(Account, self.ledger.account(payee))
        self._begin(kind, account, account, 1, reports.FEE_SIZE, 0)
        self._leg(0, account, instrument.quote, amount, (0, 0))
        reports.write_fee(self.out, instrument.number, self.ledger.last_match)
        self.slots.finish()

    def moved(self, kind: i64, order: Order) -> None:
        account = self.owner(order)
        has_details = self._begin_order(kind, account, order, 0, reports.MOVED_SIZE, order.has_history())
        reports.write_moved(
            self.out,
            order.ref(),
            order.id,
            order.instrument,
            order.side,
            order.open,
            order.shown,
            order.price,
            order.place,
        )
        if has_details:
            self._write_details(account, order)

    def rejected(
        self, account: Account, stream: Stream, reason: i64, client_id: tuple[i64, i64], request: Request
    ) -> None:
        stream.use_ref(request.ref)
        self._begin(kinds.REJECTED, account, stream, 0, reports.REJECTED_SIZE + request.size(), keys.WITH_DETAILS)
        reports.write_rejected(self.out, request.ref, reason, client_id)
        request.write(self.out)

    def refused(
        self, account: Account, stream: Stream, reason: i64, old_ref: i64, order: Order | None, request: Request
    ) -> None:
        """OUCH leaves the number of a void replace unused."""
        if not stream.is_ouch:
            stream.use_ref(request.ref)
        ending = self._name_ended(stream, request) if order is None else i64(0)
        self._begin(kinds.REFUSED, account, stream, 0, reports.REFUSED_SIZE + request.size(), keys.WITH_DETAILS)
        if order is None:
            reports.write_refused(self.out, reason, old_ref, 0, 0, ending)
        else:
            reports.write_refused(self.out, reason, old_ref, order.open, order.filled, 0)
        request.write(self.out)

    def echoed(self, account: Account, stream: Stream, request: Request, start: i64) -> None:
        """Copies the report that begins at that offset of `out`."""
        report = self._report_at(start)
        stream.use_ref(request.ref)
        own_size = reports.HEADER_SIZE + request.names_size()
        self._begin(kinds.ECHOED, account, stream, 0, own_size + len(report), keys.WITH_DETAILS)
        request.write_names(self.out)
        self.out.write(report)

    def copy_to_firms(self) -> None:
        """At the end of each command, and before anything that could end a firm's day or change its members."""
        for start in self.uncopied:
            report = self._report_at(start)
            account = cast(Account, self.ledger.account(reports.header_account(report, 0)))
            is_read = self.original.read(report, 0) or self.original.read_broken(report, 0)
            is_listed = is_read and 0 < self.original.instrument <= len(self.ledger.instruments)
            symbol = self.ledger.instrument(self.original.instrument).symbol if is_listed else i64(BLANK_SYMBOL)
            name = account.spec.name.encode()
            self._copy(account, symbol, name, report)
            firm = self.ledger.account(account.spec.firm)  # it may not have reached this partition yet
            if firm is not None:
                self._copy(firm, symbol, name, report)
        self.uncopied.clear()

    def controlled(
        self, kind: i64, account: Account, stream: Stream, request: Request, firm: i64, symbol: i64, appendage: bytes
    ) -> None:
        stream.use_ref(request.ref)
        size = reports.CONTROLLED_SIZE + len(appendage) + request.names_size()
        self._begin(kind, account, stream, 0, size, keys.WITH_DETAILS)
        reports.write_controlled(self.out, request.ref, firm, symbol, appendage)
        request.write_names(self.out)

    def told(self, kind: i64, account: Account, stream: Stream, value: i64) -> None:
        self.copy_to_firms()
        self._begin(kind, account, stream, 0, reports.TOLD_SIZE, 0)
        reports.write_told(self.out, value)

    def numbered(self, account: Account, stream: Stream, count: i64, resets: i64, mark: bytes) -> None:
        self._begin(kinds.NUMBERED, account, stream, 0, reports.NUMBERED_SIZE + len(mark), 0)
        reports.write_numbered(self.out, count, resets, mark)
        stream.take_mark(count, resets != 0, mark)

    def auction(self, kind: i64, instrument: i64, cross: i64, outcome: tuple[i64, i64, i64], match: i64) -> None:
        report = BytesWriter()
        self._header(report, kind, 0, 0, reports.AUCTION_SIZE)
        reports.write_auction(report, instrument, cross, outcome[0], outcome[1], outcome[2], match)
        self._fold(report)

    def adjusted(self, account: i64, action: changes.CorporateAction, cause: i64, gained: int, cash: int) -> None:
        legs = [(action.cash_asset or action.asset, cash), (action.asset, gained)]
        report = self._begin_rare(kinds.ADJUSTED, account, reports.ADJUSTED_SIZE + len(action.id), legs)
        reports.write_adjusted(report.out, cause, action.id.encode())
        self._fold_rare(report)

    def busted(self, bust: changes.TradeBusted) -> None:
        self.changed(bust)
        instrument = self.ledger.instrument(bust.instrument)
        base, quote = int(instrument.base), int(instrument.quote)
        for fill in bust.fills:
            account = cast(Account, self.ledger.account(fill.account))
            order = account.order_by_first_id(fill.order_id - self.ledger.id_base)
            after = adjustments.after_bust(bust, fill, order)
            client_id = after.client_id.encode("latin-1")
            old_ref = fill.ref if bust.seq > self.ledger.day_first_seq else 0  # today it may be another order's
            legs = [(quote, -fill.quote_amount), (base, -fill.base_amount)]
            size = reports.BROKEN_SIZE + len(client_id)
            report = self._begin_rare(kinds.BROKEN, keys.route(fill.account, fill.key), size, legs)
            reports.write_broken(
                report.out,
                old_ref if order is None else int(order.ref()),
                fill.order_id,
                instrument.number,
                instrument.symbol,
                fill.side,
                bust.quantity,
                bust.price,
                bust.match,
                report.word(money.of(-fill.fee), len(report.out), 0),
                report.word(money.of(-fill.tax), len(report.out), 0),
                after.quantity,
                0 if order is None else order.open,
                after.filled,
                after.value,
                after.ending,
                client_id,
            )
            self._fold_rare(report)
        for kind, payee, amount in bust.fees:
            report = self._begin_rare(kind, payee, reports.FEE_SIZE, [(quote, -amount)])
            reports.write_fee(report.out, instrument.number, bust.match)
            self._fold_rare(report)

    def changed(self, change: changes.Change, account: i64 = 0) -> None:
        self.copy_to_firms()
        json = changes.encode(change)
        report = BytesWriter()
        if isinstance(change, changes.Transfer):
            amount = money.of(change.amount)
            slot_size = slots.slot_size(amount)
            self._header(report, kinds.CHANGED, account, 1, _leg_at(1) + min(slot_size, 1) + slot_size + len(json))
            reports.write_leg(report, change.asset, slots.word_for(amount, reports.LEG_SIZE + 1), 0)
            if slot_size:  # before the JSON, which runs to the report's end
                report.append(slots.SLOTS_FOLLOW)
                slots.write_slot(report, amount)
        else:
            self._header(report, kinds.CHANGED, account, 0, reports.HEADER_SIZE + len(json))
        report.write(json)
        self._fold(report)

    def _name_ended(self, stream: Stream, request: Request) -> i64:
        """Returns the ending of the order that the request came too late for, or 0 if its key remembers none."""
        client_ids = stream.client_ids
        outcome = i64(0) if client_ids is None else client_ids.outcome_of(request.old_client_id)
        order_id = self.ledger.id_base + (outcome >> 8)
        if outcome == 0 or (request.order_id != 0 and request.order_id != order_id):
            return 0
        request.order_id = order_id
        return outcome & 0xFF

    def _begin_rare(self, kind: i64, route: i64, size: i64, legs: list[tuple[int, int]]) -> Slots:
        """Each leg is an asset, and the change to its total."""
        report = Slots(BytesWriter())
        self._header(report.out, kind, route, len(legs), size)
        for asset, amount in legs:
            at: i64 = len(report.out)
            reports.write_leg(report.out, asset, report.word(money.of(amount), at, at), 0)
        return report

    def _fold_rare(self, report: Slots) -> None:
        report.finish()
        self._fold(report.out)

    def _copy(self, firm: Account, symbol: i64, name: bytes, report: bytes) -> None:
        for stream in firm.firm_readers:
            self._begin(kinds.COPIED, firm, stream, 0, copies.size(name, report), 0)
            copies.write_body(self.out, symbol, name, report)

    def _report_at(self, start: i64) -> bytes:
        out, report = self.out, BytesWriter()
        for at in range(start, start + (i64(out[start]) << 8 | i64(out[start + 1])) + 2):
            report.append(out[at])
        return report.getvalue()

    def _fold(self, report: BytesWriter) -> None:
        """Rare reports change the ledger the way they change every other one."""
        block = report.getvalue()
        account = self.ledger.account(reports.header_account(block, 0))
        if account is not None and account.is_copied and kinds.is_for_firm(reports.header_kind(block, 0)):
            self.uncopied.append(len(self.out))
        self.out.write(block)
        self.ledger.apply(block, 0)

    def _begin_order(self, kind: i64, account: Account, order: Order, legs: i64, size: i64, has_history: bool) -> bool:
        """Returns whether the order's details must follow the body."""
        with_terms = account.wants_terms or order.entered_ns != 0
        flag: i64 = 0
        if with_terms or has_history:
            size += details.size(order, with_terms, self.other_id)
            flag = keys.WITH_DETAILS
        self._begin(kind, account, account.stream(order.owner()), legs, size, flag)
        return flag != 0

    def _write_details(self, account: Account, order: Order) -> None:
        details.write(self.out, order, account.wants_terms or order.entered_ns != 0, self.other_id, self.cancel_ref)
        self.other_id = b""
        self.cancel_ref = 0

    def _begin(self, kind: i64, account: Account, stream: Stream, legs: i64, size: i64, flag: i64) -> None:
        """A report with legs must end with `slots.finish`."""
        if account.is_copied and kinds.is_for_firm(kind):
            self.uncopied.append(len(self.out))
        self._header(self.out, kind, keys.route(account.number, stream.key_number) | flag, legs, size)
        self.ledger.seq += 1
        stream.count(kind)

    def _header(self, out: BytesWriter, kind: i64, route: i64, legs: i64, size: i64) -> None:
        reports.write_header(out, size - 2, kind, legs, route, self.time_ns, self.zone, self.source, self.number)
        self.ledger.time_ns = self.time_ns
        self.source = 0
        self.number = 0

    def _hold(self, account: Account, asset: i64, held: Amount) -> None:
        """A report's only leg, which leaves the total as it is."""
        reports.write_leg(self.out, asset, 0, self.slots.word(held, _leg_at(0), _leg_at(0)))
        balance = account.balance(asset)
        balance.held_amount = money.add(balance.held_amount, held)

    def _leg(self, index: i64, account: Account, asset: i64, total: Amount, held: Amount) -> None:
        at = _leg_at(index)
        reports.write_leg(self.out, asset, self.slots.word(total, at, at), self.slots.word(held, at, at))
        account.move(asset, total, held)


def _leg_at(index: i64) -> i64:
    return reports.HEADER_SIZE + index * reports.LEG_SIZE
