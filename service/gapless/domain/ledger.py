"""The state of the exchange as of a sequence number, and the one function that applies a report to it."""

from collections import OrderedDict
from typing import Final, cast, final

from librt.strings import BytesWriter, read_i64_le
from librt.vecs import append, vec
from msgspec import structs
from mypy_extensions import i64

from gapless.domain import adjustments, changes, details, keys, kinds, money, slots
from gapless.domain.account import Account
from gapless.domain.backlog import Backlog
from gapless.domain.client_ids import outcome
from gapless.domain.codecs import details as detail_fields
from gapless.domain.codecs import order_fields, reports
from gapless.domain.instrument import Asset, Instrument
from gapless.domain.keys import Stream
from gapless.domain.limits import JOURNAL_VERSION, REMEMBERED_TRANSFERS, TURN_REPORTS
from gapless.domain.lookahead import Lookahead
from gapless.domain.order import FILLED, KEY_BITS, KEY_MASK, Order, order_key
from gapless.domain.states import Position
from gapless.domain.table import Pool
from gapless.errors import Refusal
from gapless_protocol import codes, mold
from gapless_protocol.reorder import Sink

CLOCK_LEAD_MEMO: Final = "clock lead asked"  # the one memo that a partial ledger keeps


class InvariantError(Exception):
    """A report contradicts the state that it is applied to."""


@final
class Source:
    """A sender of commands, such as a gateway. Each restart of it is a new source."""

    def __init__(self, number: i64, role: str, address: str) -> None:
        self.number = number
        self.role = role
        self.address = address
        self.last_number: i64 = 0  # of its last command that took effect
        self.heard_seq: i64 = 0  # its orders are checked knowing each split and dividend up to this report


def change_in(data: bytes, at: i64) -> changes.Change:
    """The change that a CHANGED report carries."""
    start = at + reports.HEADER_SIZE + reports.header_legs(data, at) * reports.LEG_SIZE
    if data[start] == slots.SLOTS_FOLLOW:  # a transfer's wide amount
        start += 1 + slots.SLOT_SIZE
    return changes.decode(data[start : mold.block_end(data, at)])


def starts_day(data: bytes, at: i64) -> bool:
    return (
        reports.header_kind(data, at) == kinds.CHANGED
        and reports.header_account(data, at) == 0
        and isinstance(change_in(data, at), changes.DayStarted)
    )


def concerning(stream: i64, data: bytes, start: i64, end: i64) -> bytes:
    """The reports in data[start:end] that change an account, or only those of one of its further keys."""
    out = BytesWriter()
    is_account = stream == keys.account_in(stream)
    while start < end:
        after = mold.block_end(data, start)
        named = reports.header_account(data, start) if is_account else reports.header_stream(data, start)
        if named == stream or starts_day(data, start):
            out.write(data[start:after])
        start = after
    return out.getvalue()


@final
class Ledger(Sink):
    """A partial ledger follows the venue, and only the accounts that it is given."""

    def __init__(self, partial: bool = False) -> None:
        self.partial = partial
        self.finds_client_ids = False
        self.seq: i64 = 0
        self.time_ns: i64 = 0
        # The sum of the clock's jumps. A report's time less this is steady time, in which lifetimes are counted.
        self.clock_steps_ns: i64 = 0
        self.version: i64 = 1  # of the journal, in the present term
        self.upgrade_seq: i64 = 0  # where version 1 ended, once it has
        self.turn_reports: i64 = TURN_REPORTS
        self.backlog: Final = Backlog()
        self.terms: list[Position] = []  # where each term starts
        self.partitions: i64 = 1  # with more, a balance here is only this partition's share, and may be negative
        self.session = ""
        self.last_session = ""  # of the day before, which clients may still read
        self.last_day_first_seq: i64 = 0
        self.day: i64 = 1
        self.day_open = True
        self.day_first_seq: i64 = 1
        self.venue = changes.VenueSet()
        self.last_order_id: i64 = 0
        self.id_base: i64 = 0  # of this partition's lifelong ids
        self.last_match: i64 = 0
        self.assets = vec[Asset]()  # number n is at index n - 1, here and in the next two
        self.instruments = vec[Instrument]()
        self.accounts = vec[Account | None]()
        self.asset_names: dict[str, Asset] = {}
        self.symbols: dict[int, Instrument] = {}  # listed ones, by their packed symbol or code
        self.instrument_names: dict[str, Instrument] = {}  # listed ones, by symbol
        self.account_names: dict[str, Account] = {}  # in upper case
        self.key_names: dict[str, changes.KeySet] = {}  # in upper case; the revoked too
        self.external_ids: dict[str, Account] = {}
        self.transfers: OrderedDict[str, tuple[int, int, int]] = OrderedDict()
        self.adjustments = adjustments.Adjustments()  # empty in a partial ledger
        self.memos: dict[str, str] = {}
        self.engine_source = Source(kinds.ENGINE_SOURCE, "engine", "")
        self.sources: dict[int, Source] = {kinds.ENGINE_SOURCE: self.engine_source}
        self.recent_source = self.engine_source
        self.order_pool: Final = Pool()
        self.lookahead: Final = Lookahead()

    def position(self) -> Position:
        if not self.terms:
            return Position()
        start = self.terms[-1]
        return Position(start.identity, start.partition, start.term, self.seq)

    def includes(self, position: Position) -> bool:
        """Whether state as of `position` is part of this history."""
        last_seq: int = self.seq
        for start in reversed(self.terms):
            if (start.identity, start.partition, start.term) == (position.identity, position.partition, position.term):
                return position.seq <= last_seq
            last_seq = start.seq - 1
        return position.seq == 0

    def asset(self, number: i64) -> Asset:
        return self.assets[number - 1]

    def instrument(self, number: i64) -> Instrument:
        index = number - 1  # with an expression for an index, mypyc counts a reference to the whole vec
        return self.instruments[index]

    def account(self, number: i64) -> Account | None:
        index = number - 1
        if 0 <= index < len(self.accounts):
            return self.accounts[index]
        return None

    def order_at(self, address: i64) -> Order | None:
        account = self.account(address >> KEY_BITS)
        return None if account is None else account.order(address & KEY_MASK)

    def lifelong_id(self, order: Order) -> i64:
        return self.id_base + order.first_id

    def named_order(self, account: Account, stream: Stream, order_id: i64, client_id: bytes) -> Order | None:
        """Any of the account's open orders by its lifelong id; or with 0, the stream's own by its client id."""
        if order_id:
            return account.order_by_first_id(order_id - self.id_base) if order_id > self.id_base else None
        client_ids = stream.client_ids
        order = None if client_ids is None else account.order(max(client_ids.find(client_id), 0))
        return order if order is not None and order.long_id == client_id else None

    def clock_lead_ns(self) -> int:
        """How far a sandbox's clock was asked to be ahead of the host's."""
        return int(self.memos.get(CLOCK_LEAD_MEMO, "0"))

    def start_term(self, start: Position) -> None:
        self.terms.append(start)
        self.id_base = start.partition * codes.PARTITION_IDS

    def bare_limit_asset(self, spec: changes.AccountSet) -> i64:
        """The asset in which the account's `max_value` counts; 0 until an instrument is listed."""
        return spec.max_value_asset or (self.instrument(1).quote if len(self.instruments) else 0)

    def all_accounts(self) -> list[Account]:
        return [account for account in self.accounts if account is not None]

    def put_account(self, number: i64, account: Account | None) -> None:
        while len(self.accounts) < number:
            self.accounts = append(self.accounts, None)
        self.accounts[number - 1] = account
        if account is not None and self.finds_client_ids:
            account.index_client_ids()

    def index_client_ids(self) -> None:
        """Of every account, also those to come."""
        self.finds_client_ids = True
        for account in self.all_accounts():
            account.index_client_ids()

    def new_order(self, account: Account, owner: i64, data: bytes, fields_at: i64) -> Order:
        order = cast(Order, self.order_pool.take()) if self.order_pool.count else Order()
        order.account = account.number
        order.done = 0
        order.read_fields(data, fields_at)
        order.key = order_key(owner, order.key)
        if order.entered_ns:
            order.entered_ns = 0
            order.long_id = b""
            order.ending = 0
        return order

    def recycle(self, order: Order) -> None:
        self.order_pool.put(order)

    def reserve_orders(self, count: i64) -> None:
        """So that this many can be open without an allocation, or a page fault."""
        while self.order_pool.count < count:
            self.recycle(Order())

    def close_order(self, account: Account, order: Order) -> None:
        account.remove_order(order)
        self.recycle(order)

    def require_next(self, seq: i64) -> None:
        if seq != self.seq + 1:
            raise InvariantError(f"report {seq} cannot follow report {self.seq}")

    def deliver(self, data: bytes, start: i64, end: i64, first_seq: i64) -> None:
        self.require_next(first_seq)
        while start < end:
            stop = self.look_ahead(data, start, end)
            while start < stop:
                self.apply(data, start)
                start = mold.block_end(data, start)

    def look_ahead(self, data: bytes, start: i64, end: i64) -> i64:
        """Makes the next reports quicker to apply, and returns where they end."""
        return self.lookahead.over_reports(self.accounts, self.instruments, data, start, end)

    def apply(self, data: bytes, at: i64) -> None:
        """Applies the next report."""
        self._advance(data, at)
        account = self.account(reports.header_account(data, at))
        if account is not None:
            self.apply_to_account(account, data, at)

    def apply_without_order(self, data: bytes, at: i64) -> Stream:
        """Applies the next report, which is about an order, to all but that order. Returns the stream that it is in."""
        self._advance(data, at)
        return _book_legs(cast(Account, self.account(reports.header_account(data, at))), data, at)

    def _advance(self, data: bytes, at: i64) -> None:
        self.seq += 1
        self.time_ns = reports.header_time(data, at)
        kind = reports.header_kind(data, at)
        if kind == kinds.ACCEPTED or kind == kinds.REPLACED:
            self.last_order_id = reports.placed_order_id(data, at)
        elif kind == kinds.EXECUTED:
            self.last_match = reports.executed_match(data, at)
            if reports.executed_side(data, at) == codes.BUY:
                instrument = self.instrument(reports.executed_instrument(data, at))
                instrument.record_trade(reports.executed_price(data, at), reports.executed_quantity(data, at))
        elif kind == kinds.MOVED or kind == kinds.REFILLED:
            self.last_order_id = max(self.last_order_id, reports.moved_order_id(data, at))
        elif kinds.INDICATIVE <= kind <= kinds.ADJUSTED:
            self._apply_to_venue(kind, data, at)
        source = reports.header_source(data, at)
        if source:
            if source != self.recent_source.number:
                self.recent_source = self.sources[source]
            self.recent_source.last_number = reports.header_number(data, at)

    def apply_to_account(self, account: Account, data: bytes, at: i64) -> None:
        stream = _book_legs(account, data, at)
        kind = reports.header_kind(data, at)
        if kind == kinds.ACCEPTED or kind == kinds.REPLACED:
            self.place(account, stream, data, at)
        elif kinds.reduces_order(kind):
            order = _open_order(account, stream, reports.reduced_ref(data, at))
            order.side = reports.reduced_side(data, at)
            if kind == kinds.PREVENTED:
                order.done += reports.reduced_quantity(data, at)
                _follow_progress(order, data, at, at + reports.REDUCED_SIZE)
            if reports.header_has_details(data, at):
                stream.use_ref(details.cancel_ref(data, at + reports.REDUCED_SIZE))
                order.note_reduced(kind, reports.reduced_reason(data, at), reports.reduced_open(data, at))
            self._leave(account, order, reports.reduced_open(data, at), reports.reduced_shown(data, at))
        elif kind == kinds.EXECUTED:
            order = _open_order(account, stream, reports.executed_ref(data, at))
            order.done += reports.executed_quantity(data, at)
            _follow_progress(order, data, at, at + reports.EXECUTED_SIZE)
            if order.holds_amount():
                order.lot_hold = money.add(order.lot_hold, reports.leg_held(data, at + reports.HEADER_SIZE))
            self._leave(account, order, reports.executed_open(data, at), reports.executed_shown(data, at))
        elif kind == kinds.MOVED or kind == kinds.REFILLED:
            order = _open_order(account, stream, reports.moved_ref(data, at))
            order.id = reports.moved_order_id(data, at)
            order.place = reports.moved_place(data, at)
            order.shown = reports.moved_shown(data, at)
            _follow_progress(order, data, at, at + reports.MOVED_SIZE)
        else:
            self._apply_rare_to_account(account, stream, kind, data, at)

    def configure_account(self, spec: changes.AccountSet) -> Account:
        account = self.account(spec.account)
        if account is None:
            account = Account(spec.account)
            self.put_account(spec.account, account)
        self.external_ids.pop(account.spec.external_id, None)
        account.configure(spec)
        self.account_names[spec.name.upper()] = account
        if spec.external_id:
            self.external_ids[spec.external_id] = account
        return account

    def configure_asset(self, spec: changes.AssetSet) -> Asset:
        if spec.asset > len(self.assets):
            self.assets = append(self.assets, Asset(spec))
        asset = self.asset(spec.asset)
        asset.spec = spec
        self.asset_names[spec.name] = asset
        return asset

    def configure_instrument(self, spec: changes.InstrumentSet) -> Instrument:
        if spec.instrument > len(self.instruments):
            created = Instrument(spec, self.asset(spec.base).spec, self.asset(spec.quote).spec)
            self.instruments = append(self.instruments, created)
        instrument = self.instrument(spec.instrument)
        instrument.configure(spec)
        if spec.listed:
            self.symbols[instrument.symbol] = self.instrument_names[spec.symbol] = instrument
        else:
            self.symbols.pop(instrument.symbol, None)
            self.instrument_names.pop(spec.symbol, None)
        return instrument

    def place(self, account: Account, stream: Stream, data: bytes, at: i64) -> None:
        order = self.new_order(account, stream.key_number, data, at + reports.PLACED_SIZE)
        order.id = reports.placed_order_id(data, at)
        order.settle(reports.placed_place(data, at))
        order.start_life(reports.header_time(data, at))
        old_ref = reports.placed_old_ref(data, at)
        old = _open_order(account, stream, old_ref) if old_ref else None
        if old is not None:
            order.done = old.done
        order.assume_progress()
        if order.expires_ns or reports.header_has_details(data, at):
            rest = at + reports.PLACED_SIZE + order.fields_size()
            if reports.header_has_details(data, at):
                rest = details.read(order, data, rest)
            if order.expires_ns and rest < mold.block_end(data, at):  # version 1 of the journal did not store it
                order.expires_ns = read_i64_le(data, rest)
        if order.ref() != old_ref:
            stream.use_ref(order.ref())
        if old is not None:
            old.pass_client_id(order)
            self.close_order(account, old)
        account.add_order(order)
        if order.open == 0:
            self.close_order(account, order)

    def _leave(self, account: Account, order: Order, still_open: i64, shown: i64) -> None:
        order.open = still_open
        order.shown = shown
        if still_open == 0:
            self.close_order(account, order)

    def _apply_rare_to_account(self, account: Account, stream: Stream, kind: i64, data: bytes, at: i64) -> None:
        if kind == kinds.REJECTED:
            stream.use_ref(reports.rejected_ref(data, at))
        elif kind == kinds.REFUSED:
            if not stream.is_ouch:
                stream.use_ref(detail_fields.names_ref(data, at + reports.REFUSED_SIZE))
        elif kind == kinds.ECHOED:
            stream.use_ref(detail_fields.names_ref(data, at + reports.HEADER_SIZE))
        elif kind == kinds.MASS_CANCELED or kind == kinds.DISABLED or kind == kinds.ENABLED:
            stream.use_ref(reports.controlled_ref(data, at))
            if kind != kinds.MASS_CANCELED:
                stream.disabled = kind == kinds.DISABLED
        elif kind == kinds.CARRIED:
            _carry(account, stream, data, at)
        elif kind == kinds.BROKEN:
            _break_fill(account, stream, data, at)
        elif kind == kinds.ATTACHED:
            account.owner = reports.header_source(data, at)
            stream.is_connected = True
        elif kind == kinds.DETACHED:
            account.detach()
        elif kind == kinds.NUMBERED:
            resets = reports.numbered_resets(data, at) != 0
            stream.take_mark(reports.numbered_count(data, at), resets, reports.numbered_mark(data, at))
        elif kind == kinds.SESSION_OPENED or kind == kinds.SESSION_CLOSED:
            stream.is_connected = kind == kinds.SESSION_OPENED
        elif kind == kinds.ADJUSTED:
            for leg in (at + reports.HEADER_SIZE, at + reports.HEADER_SIZE + reports.LEG_SIZE):
                asset = reports.leg_asset(data, leg)
                if not self.partial and account.balance(asset).spendable() < 0:
                    self.adjustments.debts[account.number, asset] = None
        elif kind == kinds.CHANGED and self.partial:
            change = change_in(data, at)
            if isinstance(change, changes.AccountSet):
                account.configure(change)
            elif isinstance(change, changes.KeySet):
                account.configure_key(change)
            elif isinstance(change, changes.CreditSet):
                account.set_credit(change.asset, change.amount)

    def _apply_to_venue(self, kind: i64, data: bytes, at: i64) -> None:
        if kind == kinds.CHANGED:
            self._apply_change(change_in(data, at), reports.header_source(data, at))
            return
        if kind == kinds.ADJUSTED:
            for leg in (at + reports.HEADER_SIZE, at + reports.HEADER_SIZE + reports.LEG_SIZE):
                self.asset(reports.leg_asset(data, leg)).supply += money.to_int(reports.leg_total(data, leg))
            return
        instrument = self.instrument(reports.auction_instrument(data, at))
        price = reports.auction_price(data, at)
        if kind == kinds.INDICATIVE:
            instrument.indicative = (price, reports.auction_paired(data, at), reports.auction_imbalance(data, at))
            return
        if reports.auction_match(data, at) < kinds.FIRST_CROSS_NUMBER:  # version 1 gave a cross a trade number
            self.last_match = reports.auction_match(data, at)
        if price:
            instrument.set_reference(price)

    def _apply_change(self, change: changes.Change, source: i64) -> None:
        if isinstance(change, changes.Transfer):
            self.asset(change.asset).supply += change.amount
            if not self.partial:
                self.transfers[change.id] = (change.account, change.asset, change.amount)
                if len(self.transfers) > REMEMBERED_TRANSFERS:
                    self.transfers.popitem(last=False)
        elif isinstance(change, changes.AccountSet):
            if not self.partial:
                self.configure_account(change)
        elif isinstance(change, changes.KeySet):
            if not self.partial:
                cast(Account, self.account(change.account)).configure_key(change)
                self.key_names[change.name.upper()] = change
        elif isinstance(change, changes.CreditSet):
            if not self.partial:
                cast(Account, self.account(change.account)).set_credit(change.asset, change.amount)
        elif isinstance(change, changes.AssetSet):
            self.configure_asset(change)
        elif isinstance(change, changes.InstrumentSet):
            self.configure_instrument(change)
        elif isinstance(change, changes.ReferenceSet):
            self.instrument(change.instrument).set_reference(change.price)
            self._anchor_daily_limits(self.instrument(change.instrument))
        elif isinstance(change, changes.PhaseSet):
            self.instrument(change.instrument).set_phase(change)
        elif isinstance(change, changes.VenueSet):
            self.venue = change
        elif isinstance(change, changes.DayEnded):
            self.day_open = False
        elif isinstance(change, changes.DayStarted):
            self._start_day(change.session)
        elif isinstance(change, changes.MemoSet):
            if not self.partial or change.key == CLOCK_LEAD_MEMO:
                self.memos[change.key] = change.text
        elif isinstance(change, changes.Joined):
            self.sources[source] = self.recent_source = Source(source, change.role, change.address)
            self.recent_source.heard_seq = self.seq if self.version > 1 else i64(0)
        elif isinstance(change, changes.ActionHeard):
            self.sources[source].heard_seq = change.seq
        elif isinstance(change, changes.CorporateAction):
            self._begin_action(change)
        elif isinstance(change, changes.ActionFinished):
            self._finish_action(change)
        elif isinstance(change, changes.TradeBusted):
            self._bust(change)
        elif isinstance(change, changes.Retired):
            del self.sources[change.source]
            self.recent_source = self.engine_source
        elif isinstance(change, changes.Deferral):
            self.backlog.apply(change, self.seq)
        elif isinstance(change, changes.ClockStepped):
            self._step_clock(change.step_ns)
        elif isinstance(change, changes.TermStarted):
            if change.version > JOURNAL_VERSION:
                raise Refusal(f"a later release wrote this journal, in version {change.version}; upgrade gapless")
            if self.version == 1 and change.version > 1:
                self.upgrade_seq = self.seq
            self.version = change.version
            self.turn_reports = change.turn_reports
            self.start_term(Position(change.identity, change.partition, change.term, self.seq))
            self.partitions = change.partitions
            self.session = change.session or self.session
            self.last_order_id = max(self.last_order_id, i64(change.id_floor))
            self.last_match = max(self.last_match, i64(change.id_floor))

    def _anchor_daily_limits(self, instrument: Instrument) -> None:
        if self.version > 1:  # the checkpoints of version 1 lack it, and the reports must still add up to them
            instrument.fix_daily_reference(instrument.reference)

    def _begin_action(self, action: changes.CorporateAction) -> None:
        supply = self.asset(action.asset).supply
        self.backlog.action = changes.ActionDeferred(action, action.first_stage(), self.last_order_id, supply)
        for instrument in self.instruments:
            if instrument.base == action.asset:
                adjustments.begin_action(instrument)
            elif instrument.quote == action.asset:  # it is delisted, and its trades can no longer be busted
                instrument.action_seq = self.seq

    def _finish_action(self, finished: changes.ActionFinished) -> None:
        self.backlog.action = None
        if not self.partial:
            self.adjustments.actions[finished.action.id] = finished
        for instrument in self.instruments:
            if instrument.base == finished.action.asset:
                adjustments.finish_action(finished.action, instrument, self.seq)

    def _bust(self, bust: changes.TradeBusted) -> None:
        instrument = self.instrument(bust.instrument)
        if bust.seq > self.day_first_seq:
            adjustments.undo_trade(bust, instrument)
        if not self.partial:
            self.adjustments.busts[bust.match] = None
            for account, asset, _ in adjustments.gross_debits(bust, instrument):
                if bust.accept_debt:
                    self.adjustments.debts[account, asset] = None

    def _step_clock(self, step_ns: int) -> None:
        self.clock_steps_ns += step_ns
        for instrument in self.instruments:
            phase = instrument.phase_spec
            if phase.until_ns:
                instrument.phase_spec = structs.replace(phase, until_ns=max(phase.until_ns + step_ns, 1))

    def _start_day(self, session: str) -> None:
        if self.version > 1:  # older checkpoints lack these, and must equal the fold
            self.last_session, self.last_day_first_seq = self.session, self.day_first_seq
        self.session = session
        self.day += 1
        self.day_open = True
        self.day_first_seq = self.seq
        for instrument in self.instruments:
            instrument.start_day()
            self._anchor_daily_limits(instrument)
        for account in self.accounts:
            if account is not None:
                account.start_day()


def _book_legs(account: Account, data: bytes, at: i64) -> Stream:
    """Also counts the report in its stream, and returns that."""
    leg = at + reports.HEADER_SIZE
    legs_end = leg + reports.header_legs(data, at) * reports.LEG_SIZE
    while leg < legs_end:
        account.move(reports.leg_asset(data, leg), reports.leg_total(data, leg), reports.leg_held(data, leg))
        leg += reports.LEG_SIZE
    stream = account.stream(reports.header_key(data, at))
    stream.count(reports.header_kind(data, at))
    return stream


def _follow_progress(order: Order, data: bytes, at: i64, details_at: i64) -> None:
    if reports.header_has_details(data, at):
        details.read_progress(order, data, details_at)
    else:
        order.assume_progress()


def _carry(account: Account, stream: Stream, data: bytes, at: i64) -> None:
    old_ref, ref = reports.placed_old_ref(data, at), order_fields.order_ref(data, at + reports.PLACED_SIZE)
    order = _open_order(account, stream, old_ref)
    account.carry(order, ref)
    if reports.header_has_details(data, at):
        account.count_carried_ref(old_ref, ref)
    else:
        order.assume_progress()


def _break_fill(account: Account, stream: Stream, data: bytes, at: i64) -> None:
    if reports.broken_open(data, at):
        order = _open_order(account, stream, reports.broken_ref(data, at))
        order.filled, order.value = reports.broken_filled(data, at), reports.broken_value(data, at)
    elif stream.client_ids is not None:
        first_id = reports.broken_order_id(data, at) % codes.PARTITION_IDS
        stream.client_ids.amend(outcome(first_id, FILLED), outcome(first_id, adjustments.ending_after_bust(FILLED)))


def _open_order(account: Account, stream: Stream, ref: i64) -> Order:
    order = account.order(order_key(stream.key_number, ref))
    if order is None:
        raise InvariantError(f"account {account.number} has no open order {ref}")
    return order
