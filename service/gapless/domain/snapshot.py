"""A ledger, or one account, as bytes. Equal states give equal bytes."""

from itertools import islice
from typing import Final, cast

import msgspec
from librt.strings import BytesWriter, read_i64_le, write_i64_le
from mypy_extensions import i64

from gapless.domain import changes, details, keys, kinds, money, slots, states
from gapless.domain.account import Account, Balance
from gapless.domain.codecs import reports
from gapless.domain.keys import Stream
from gapless.domain.ledger import CLOCK_LEAD_MEMO, Ledger, Source
from gapless.domain.limits import JOURNAL_VERSION, MAX_ACCOUNTS
from gapless.domain.order import Order
from gapless_protocol import mold

TRANSFERS_PER_RECORD: Final = 100
IDS_PER_RECORD: Final = 1_000
MALFORMED: Final = (msgspec.DecodeError, ValueError, IndexError, OverflowError)


class SnapshotError(ValueError):
    pass


def dump(ledger: Ledger) -> bytes:
    out = BytesWriter()
    _write_venue(out, ledger)
    for key, text in ledger.memos.items():
        _write_state(out, states.MemoState(key, text))
    _write_adjustments(out, ledger)
    transfers = iter(ledger.transfers.items())
    while some := list(islice(transfers, TRANSFERS_PER_RECORD)):
        _write_state(out, states.TransfersState(some))
    for account in ledger.all_accounts():
        _write_account(out, account)
    return out.getvalue()


def dump_venue(ledger: Ledger) -> bytes:
    """What a partial ledger starts from."""
    out = BytesWriter()
    _write_venue(out, ledger)
    if CLOCK_LEAD_MEMO in ledger.memos:
        _write_state(out, states.MemoState(CLOCK_LEAD_MEMO, ledger.memos[CLOCK_LEAD_MEMO]))
    return out.getvalue()


def dump_account(account: Account) -> bytes:
    out = BytesWriter()
    _write_account(out, account)
    return out.getvalue()


def load(data: bytes, partial: bool = False) -> Ledger:
    """Raises SnapshotError if it is malformed."""
    try:
        return _load(data, partial)
    except MALFORMED as error:
        raise SnapshotError(f"cannot load the snapshot: {error}") from None


def load_account(ledger: Ledger, data: bytes) -> Account:
    """Raises SnapshotError if it is malformed. The account does not join the ledger, which only lends spare orders."""
    account = Account(0)
    load_account_part(ledger, account, data, 0, len(data))
    return account


def load_account_part(ledger: Ledger, account: Account, data: bytes, at: i64, size: i64) -> i64:
    """Reads on from `at` for about `size` bytes, and returns how far it got. At 0, `account` must be new."""
    try:
        return _load_account_part(ledger, account, data, at, min(at + size, len(data)))
    except MALFORMED as error:
        raise SnapshotError(f"cannot load the snapshot: {error}") from None


def _load(data: bytes, partial: bool) -> Ledger:
    if len(data) < reports.HEADER_SIZE or not isinstance(_state_at(data, 0), states.VenueState):
        raise SnapshotError("it does not start with the venue's state")
    ledger = Ledger(partial)
    size: i64 = len(data)
    at: i64 = 0
    while at < size:
        state = _state_at(data, at)
        at = mold.block_end(data, at)
        if isinstance(state, states.AccountState):
            account = ledger.configure_account(state.spec)
            _restore_account(account, state)
            at = _read_holdings(ledger, account, data, at, size)
            ledger.key_names.update({key.name.upper(): key for key in account.key_specs()})
        else:
            _restore(ledger, state)
    return ledger


def _load_account_part(ledger: Ledger, account: Account, data: bytes, at: i64, stop: i64) -> i64:
    if at == 0:
        state = _state_at(data, 0)
        if not isinstance(state, states.AccountState):
            raise SnapshotError("it does not start with an account's state")
        account.number = state.spec.account
        account.configure(state.spec)
        _restore_account(account, state)
        at = mold.block_end(data, 0)
    at = _read_holdings(ledger, account, data, at, stop)
    if at < stop or at > len(data):
        raise SnapshotError("it holds more than one account, or is cut short")
    return at


def _begin(out: BytesWriter, kind: i64, legs: i64, size: i64, route: i64 = 0) -> None:
    reports.write_header(out, size - 2, kind, legs, route, 0, 0, 0, 0)


def _write_state(out: BytesWriter, state: states.State, kind: i64 = kinds.STATE) -> None:
    json = states.encode(state)
    _begin(out, kind, 0, reports.HEADER_SIZE + len(json))
    out.write(json)


def _state_at(data: bytes, at: i64) -> states.State:
    if reports.header_kind(data, at) != kinds.STATE:
        raise SnapshotError(f"it has an unknown record at byte {at}")
    state = states.decode(data[at + reports.HEADER_SIZE : mold.block_end(data, at)])
    # Accounts are kept by number, so a wild one would cost gigabytes.
    if isinstance(state, states.AccountState) and not 0 < state.spec.account <= MAX_ACCOUNTS:
        raise SnapshotError(f"no account can have number {state.spec.account}")
    return state


def _write_venue(out: BytesWriter, ledger: Ledger) -> None:
    venue = states.VenueState(
        JOURNAL_VERSION,
        ledger.seq,
        ledger.time_ns,
        ledger.session,
        ledger.day,
        ledger.day_open,
        ledger.day_first_seq,
        ledger.last_order_id,
        ledger.last_match,
        ledger.venue,
        ledger.partitions,
        ledger.version,
        ledger.clock_steps_ns,
        ledger.turn_reports,
        ledger.last_session,
        ledger.last_day_first_seq,
        ledger.upgrade_seq,
    )
    _write_state(out, venue)
    for start in ledger.terms:
        _write_state(out, states.TermState(start))
    for source in ledger.sources.values():
        _write_state(
            out, states.SourceState(source.number, source.role, source.address, source.last_number, source.heard_seq)
        )
    for asset in ledger.assets:
        _write_state(out, states.AssetState(asset.spec, asset.supply))
    for instrument in ledger.instruments:
        price, paired, imbalance = instrument.indicative
        state = states.InstrumentState(
            instrument.spec,
            instrument.phase_spec,
            instrument.reference,
            instrument.mark,
            instrument.last_price,
            instrument.volume,
            instrument.previous_close,
            instrument.previous_volume,
            (price, paired, imbalance),
            instrument.action_seq,
            instrument.daily_reference,
        )
        _write_state(out, state)
    for seq, change in ledger.backlog.as_changes():
        _write_state(out, states.BacklogState(seq, cast(changes.AnyDeferral, change)))


def _write_adjustments(out: BytesWriter, ledger: Ledger) -> None:
    for finished in ledger.adjustments.actions.values():
        _write_state(out, states.ActionState(finished))
    busts, debts = list(ledger.adjustments.busts), list(ledger.adjustments.debts)
    for first in range(0, len(busts), IDS_PER_RECORD):
        _write_state(out, states.BustsState(busts[first : first + IDS_PER_RECORD]))
    for first in range(0, len(debts), IDS_PER_RECORD):
        _write_state(out, states.DebtsState(debts[first : first + IDS_PER_RECORD]))


def _write_account(out: BytesWriter, account: Account) -> None:
    state = states.AccountState(
        account.spec,
        account.last_ref,
        account.sent,
        account.owner,
        account.disabled,
        account.is_connected,
        account.carried_refs,
    )
    _write_state(out, state)
    for stream in account.streams:
        _write_stream(out, stream)
    for asset, (amount, highest) in sorted(account.credits.items()):
        _write_state(out, states.CreditState(asset, amount, highest), kinds.CREDIT_STATE)
    for balance in account.holdings():
        _write_balance(out, balance)
    for order in account.open_orders():
        _write_order(out, order)


def _write_stream(out: BytesWriter, stream: Stream) -> None:
    number = stream.key_number
    state = states.KeyState(number, stream.key, stream.last_ref, stream.sent, stream.disabled, stream.is_connected)
    state.mark, state.earlier_sent, state.earlier_refs = stream.mark, stream.earlier_sent, stream.earlier_refs
    if state != states.KeyState(number, None, 0, 0, False, False):  # merely looking at a stream makes it
        _write_state(out, state, kinds.KEY_STATE)
    cells = [] if stream.client_ids is None else stream.client_ids.oldest_first()
    for first in range(0, len(cells), 2 * IDS_PER_RECORD):
        some = cells[first : first + 2 * IDS_PER_RECORD]
        _begin(out, kinds.FINISHED_IDS, 0, reports.HEADER_SIZE + 8 * len(some), keys.route(0, number))
        for cell in some:
            write_i64_le(out, cell)


def _write_order(out: BytesWriter, order: Order) -> None:
    with_terms = order.entered_ns != 0
    size, route = reports.OPEN_ORDER_SIZE + order.fields_size(), keys.route(0, order.owner())
    has_details = with_terms or not order.is_as_assumed()
    if has_details:
        size += details.size(order, with_terms, b"")
        route |= keys.WITH_DETAILS
    _begin(out, kinds.OPEN_ORDER, 0, size, route)
    reports.write_open_order(out, order.id, order.place, order.shown, order.done, order.expires_ns)
    order.write_fields(out)
    if has_details:
        details.write(out, order, with_terms, b"", 0)


def _write_balance(out: BytesWriter, balance: Balance) -> None:
    total, held = balance.total_amount, balance.held_amount
    held_at = reports.LEG_SIZE + slots.slot_size(total)
    _begin(out, kinds.BALANCE, 1, reports.HEADER_SIZE + held_at + slots.slot_size(held))
    reports.write_leg(out, balance.key, slots.word_for(total, reports.LEG_SIZE), slots.word_for(held, held_at))
    if not money.fits_word(total):
        slots.write_slot(out, total)
    if not money.fits_word(held):
        slots.write_slot(out, held)


def _restore_account(account: Account, state: states.AccountState) -> None:
    account.last_ref = state.last_ref
    account.sent = state.sent
    account.owner = state.owner
    account.disabled = state.disabled
    account.is_connected = state.owner != 0 if state.is_connected is None else state.is_connected
    account.carried_refs = state.carried_refs


def _restore_stream(account: Account, state: states.State) -> None:
    if not isinstance(state, states.KeyState):
        raise SnapshotError("a key's record holds something else")
    if state.key_number != (keys.SIDE_SESSION if state.key is None else state.key.key):
        raise SnapshotError(f"key {state.key_number} has the settings of another")
    if state.key is not None:
        account.configure_key(state.key)
    stream = account.stream(state.key_number)
    stream.last_ref = state.last_ref
    stream.sent = state.sent
    stream.disabled = state.disabled
    stream.is_connected = state.is_connected
    stream.mark, stream.earlier_sent, stream.earlier_refs = state.mark, state.earlier_sent, state.earlier_refs


def _restore_finished(stream: Stream, data: bytes, start: i64, end: i64) -> None:
    client_ids = stream.client_ids
    if client_ids is None or (end - start) % 16:
        raise SnapshotError(f"the client ids at byte {start} have a wrong length or key")
    for at in range(start, end, 16):
        client_ids.finish(read_i64_le(data, at), read_i64_le(data, at + 8))


def _restore_credit(account: Account, state: states.State) -> None:
    if not isinstance(state, states.CreditState):
        raise SnapshotError("a credit's record holds something else")
    account.set_credit(state.asset, state.highest)
    account.set_credit(state.asset, state.amount)


def _read_order(ledger: Ledger, account: Account, data: bytes, at: i64) -> None:
    order = ledger.new_order(account, reports.header_key(data, at), data, at + reports.OPEN_ORDER_SIZE)
    order.id = reports.open_order_order_id(data, at)
    order.place = reports.open_order_place(data, at)
    order.shown = reports.open_order_shown(data, at)
    order.done = reports.open_order_done(data, at)
    order.expires_ns = reports.open_order_expires(data, at)
    order.assume_progress()
    end = at + reports.OPEN_ORDER_SIZE + order.fields_size()
    if reports.header_has_details(data, at):
        end = details.read(order, data, end)
    if end != mold.block_end(data, at) or account.order(order.key) is not None or order.owner() > account.last_key:
        raise SnapshotError(f"the order at byte {at} has a wrong length or key, or comes twice")
    account.add_order(order)


def _read_holdings(ledger: Ledger, account: Account, data: bytes, at: i64, stop: i64) -> i64:
    """Reads the keys, balances and orders that start from `at` and before `stop`, and returns where they end."""
    size: i64 = len(data)
    while at < stop:
        kind = reports.header_kind(data, at)
        end = mold.block_end(data, at)
        if end > size:
            raise SnapshotError(f"the record at byte {at} is cut short")
        if kind == kinds.OPEN_ORDER:
            _read_order(ledger, account, data, at)
        elif kind == kinds.KEY_STATE:
            _restore_stream(account, states.decode(data[at + reports.HEADER_SIZE : end]))
        elif kind == kinds.CREDIT_STATE:
            _restore_credit(account, states.decode(data[at + reports.HEADER_SIZE : end]))
        elif kind == kinds.FINISHED_IDS:
            _restore_finished(account.stream(reports.header_key(data, at)), data, at + reports.HEADER_SIZE, end)
        elif kind == kinds.BALANCE:
            leg = at + reports.HEADER_SIZE
            total, held = reports.leg_total(data, leg), reports.leg_held(data, leg)
            if leg + reports.LEG_SIZE + slots.slot_size(total) + slots.slot_size(held) != end:
                raise SnapshotError(f"the balance at byte {at} has a wrong length")
            account.move(reports.leg_asset(data, leg), total, held)
        else:
            break
        at = end
    return at


def _restore(ledger: Ledger, state: states.State) -> None:
    if isinstance(state, states.VenueState):
        _restore_venue(ledger, state)
    elif isinstance(state, states.TermState):
        ledger.start_term(state.start)
    elif isinstance(state, states.SourceState):
        source = ledger.sources.setdefault(state.source, Source(state.source, state.role, state.address))
        source.last_number = state.last_number
        source.heard_seq = state.heard_seq
    elif isinstance(state, states.AssetState):
        _require_next(state.spec.asset, len(ledger.assets))
        ledger.configure_asset(state.spec).supply = state.supply
    elif isinstance(state, states.InstrumentState):
        _require_next(state.spec.instrument, len(ledger.instruments))
        instrument = ledger.configure_instrument(state.spec)
        instrument.action_seq = state.action_seq
        instrument.set_phase(state.phase)
        instrument.set_reference(state.reference)
        instrument.mark = state.mark
        instrument.last_price = state.last_price
        instrument.volume = state.volume
        instrument.previous_close = state.previous_close
        instrument.previous_volume = state.previous_volume
        instrument.fix_daily_reference(state.daily_reference)
        price, paired, imbalance = state.indicative
        instrument.indicative = (i64(price), i64(paired), i64(imbalance))
    elif isinstance(state, states.TransfersState):
        ledger.transfers.update(state.transfers)
    elif isinstance(state, states.BacklogState):
        ledger.backlog.apply(state.change, state.seq)
    elif isinstance(state, states.ActionState):
        ledger.adjustments.actions[state.finished.action.id] = state.finished
    elif isinstance(state, states.BustsState):
        ledger.adjustments.busts.update(dict.fromkeys(state.trades))
    elif isinstance(state, states.DebtsState):
        ledger.adjustments.debts.update(dict.fromkeys(state.debts))
    elif isinstance(state, states.MemoState):
        ledger.memos[state.key] = state.text


def _require_next(number: int, count: int) -> None:
    if number != count + 1:
        raise SnapshotError(f"an asset or instrument has number {number} where {count + 1} should be")


def _restore_venue(ledger: Ledger, state: states.VenueState) -> None:
    if not 0 < state.term_version <= state.version <= JOURNAL_VERSION:
        raise SnapshotError(f"it has version {state.version}; this release reads {JOURNAL_VERSION}")
    ledger.seq = state.seq
    ledger.time_ns = state.time_ns
    ledger.session = state.session
    ledger.day = state.day
    ledger.day_open = state.day_open
    ledger.day_first_seq = state.day_first_seq
    ledger.last_order_id = state.last_order_id
    ledger.last_match = state.last_match
    ledger.venue = state.venue
    ledger.partitions = state.partitions
    ledger.version = state.term_version
    ledger.clock_steps_ns = state.clock_steps_ns
    ledger.turn_reports = state.turn_reports
    ledger.last_session = state.last_session
    ledger.last_day_first_seq = state.last_day_first_seq
    ledger.upgrade_seq = state.upgrade_seq
