"""An open order, and the queue in which it waits."""

from __future__ import annotations

from typing import Final, final

from librt.strings import BytesWriter
from mypy_extensions import i32, i64, mypyc_attr, u8

from gapless.domain import kinds, money, slots
from gapless.domain.codecs import order_fields
from gapless.domain.money import Amount
from gapless.domain.options import PLAIN, Options, parse_options
from gapless.domain.table import Entry
from gapless_protocol import codes
from gapless_protocol.text import unpack_client_id

REF_MASK: Final = 0xFFFFFFFF
KEY_BITS: Final = 43
KEY_MASK: Final = 0x7FFFFFFFFFF
FILLED: Final = 1  # an ending; the others are the reasons of a cancel


def order_key(owner: i64, ref: i64) -> i64:
    """Names an order within its account. `owner` is the number of the account's key that entered it."""
    return owner << 32 | ref


def address(account: i64, key: i64) -> i64:
    """Names an order within its partition; see Ledger.order_at."""
    return account << KEY_BITS | key


def is_sell(side: i64) -> bool:
    return side == codes.SELL or side == codes.SELL_SHORT or side == codes.SELL_SHORT_EXEMPT


def ending_of(kind: i64, reason: i64, filled: i64) -> i64:
    """Of an order that a report of this kind left with nothing open. One that has spent its amount is filled."""
    if kind == kinds.CANCELED and reason != codes.CANCELED_AMOUNT_REACHED:
        return reason
    if kind == kinds.PREVENTED:
        return codes.CANCELED_SELF_TRADE
    return i64(FILLED) if filled and kind != kinds.MODIFIED else i64(codes.CANCELED_BY_USER)


def fields_end(data: bytes, at: i64) -> i64:
    """Of the order's fields that start at `at`."""
    slot = slots.slot_size(order_fields.order_lot_hold(data, at))
    return at + order_fields.ORDER_SIZE + order_fields.order_appendage_length(data, at) + slot


@final
@mypyc_attr(acyclic=True)
class Order(Entry):
    """Its key is an `order_key`. Its id is public, and grows with each loss of priority."""

    def __init__(self) -> None:
        super().__init__(0)
        # In this order, and as narrow as they can be, so that a cancel reads few cache lines.
        self.level: Level | None = None  # the three links are used by the engine only
        self.ahead: Order | None = None
        self.behind: Order | None = None
        self.account: i64 = 0
        self.id: i64 = 0
        self.instrument: i64 = 0
        self.side: i64 = 0
        self.price: i64 = 0
        self.open: i64 = 0
        self.shown: i64 = 0  # the part of `open` that the public book displays
        self.done: i64 = 0  # executed or prevented, over this day's chain of replaces
        self.first_id: i64 = 0  # for life; see Ledger.lifelong_id
        self.filled: i64 = 0  # over its whole life, less what was busted, and in the lots of the latest split
        self.entered_ns: i64 = 0  # 0 unless its reports give its terms
        self.place: i64 = kinds.RESTING
        self.lot_hold: Amount = (0, 0)  # in the quote asset for a buy, in the base asset for a sell
        self.options: Options = PLAIN
        self.client_id: tuple[i64, i64] = (0, 0)
        self.expires_ns: i64 = 0  # in steady time; see Ledger.clock_steps_ns
        self.timer: Level | None = None  # in the engine, its entry among the expiries
        self.maker_rate: i32 = 0
        self.taker_rate: i32 = 0
        self.pricing: u8 = kinds.LIMIT
        self.time_in_force: u8 = 0
        self.display: u8 = 0
        self.capacity: u8 = 0
        self.sweep: u8 = 0
        self.cross: u8 = 0
        self.ending: u8 = 0  # see `note_reduced`
        self.value: i64 = 0  # the sum of price times lots over its fills
        self.long_id = b""  # a client id in place of the 14 characters; it needs `entered_ns`

    def touch(self) -> i64:
        """Reads a field in each of its later cache lines."""
        return self.account + self.done + self.lot_hold[1] + self.expires_ns + self.value

    def touch_queue(self) -> i64:
        """Reads what leaving its queue will change."""
        seen: i64 = 0
        ahead, behind, level = self.ahead, self.behind, self.level
        if ahead is not None:
            seen += ahead.account
        if behind is not None:
            seen += behind.account
        if level is not None:
            seen += level.disclosed
        return seen

    def hold(self) -> Amount:
        return money.times(self.lot_hold, min(self.open, 1) if self.holds_amount() else self.open)

    def holds_amount(self) -> bool:
        """A buy for an amount of money holds what is left of that, in `lot_hold`, however many lots are open."""
        return self.options.is_for_amount and self.side == codes.BUY

    def release(self, quantity: i64, spent: Amount) -> Amount:
        """The change in its hold, now that `quantity` has left it and `spent` was paid for that."""
        if not self.holds_amount():
            return money.times(self.lot_hold, -quantity)
        change = money.negate(spent if self.open else self.lot_hold)
        self.lot_hold = money.add(self.lot_hold, change)
        return change

    def is_immediate(self) -> bool:
        """Whether it never rests outside an auction."""
        return self.time_in_force == codes.IMMEDIATE or self.pricing != kinds.LIMIT or self.cross != codes.CONTINUOUS

    def is_hidden(self) -> bool:
        return self.display == codes.HIDDEN or self.is_immediate()

    def settle(self, place: i64) -> None:
        """Takes its place, and shows what it may show there."""
        self.place = place
        if place != kinds.RESTING or self.is_hidden():
            self.shown = 0
        elif self.options.max_floor:
            self.shown = min(self.open, self.options.max_floor)
        else:
            self.shown = self.open

    def set_size(self, still_open: i64, shown: i64) -> None:
        was_open, was_disclosed = self.open, self.disclosed()
        self.open = still_open
        self.shown = shown
        level = self.level
        if level is not None:
            level.open += still_open - was_open
            level.disclosed += self.disclosed() - was_disclosed

    def disclosed(self) -> i64:
        """What an indicative price counts. A market order is in no public book, but nobody asked to hide it."""
        if self.shown or self.display == codes.HIDDEN or not self.is_immediate():
            return self.shown
        return self.open

    def address(self) -> i64:
        return address(self.account, self.key)

    def ref(self) -> i64:
        return self.key & REF_MASK

    def owner(self) -> i64:
        return self.key >> 32

    def client_text(self) -> str:
        return self.long_id.decode("latin-1") or unpack_client_id(self.client_id)

    def has_history(self) -> bool:
        return self.first_id != self.id or self.done != 0 or self.filled != 0

    def assume_progress(self) -> None:
        """What holds if a report or a snapshot gives no details."""
        self.first_id = self.id
        self.filled = self.done
        self.value = self.done * self.price

    def is_as_assumed(self) -> bool:
        return self.first_id == self.id and self.filled == self.done and self.value == self.done * self.price

    def succeed(self, old: Order) -> None:
        """Takes over the life of the order that it replaces."""
        self.done = old.done
        self.first_id = old.first_id
        self.filled = old.filled
        self.value = old.value
        self.entered_ns = old.entered_ns or self.entered_ns

    def note_reduced(self, kind: i64, reason: i64, still_open: i64) -> None:
        """For its key's memory of finished client ids."""
        if self.entered_ns and still_open == 0:
            self.ending = u8(ending_of(kind, reason, self.filled))

    def pass_client_id(self, successor: Order) -> None:
        """If the successor keeps the id, the end of this order must not count as the end of that id."""
        if self.entered_ns and self.long_id == successor.long_id:
            self.long_id = b""

    def start_life(self, now_ns: i64) -> None:
        lifetime_s = self.options.lifetime_s
        self.expires_ns = now_ns + lifetime_s * 1_000_000_000 if lifetime_s else i64(0)

    def read_fields(self, data: bytes, at: i64) -> None:
        self.key = order_fields.order_ref(data, at)
        self.instrument = order_fields.order_instrument(data, at)
        self.side = order_fields.order_side(data, at)
        self.open = order_fields.order_quantity(data, at)
        self.price = order_fields.order_price(data, at)
        self.pricing = u8(order_fields.order_pricing(data, at))
        self.time_in_force = u8(order_fields.order_time_in_force(data, at))
        self.display = u8(order_fields.order_display(data, at))
        self.capacity = u8(order_fields.order_capacity(data, at))
        self.sweep = u8(order_fields.order_sweep(data, at))
        self.cross = u8(order_fields.order_cross(data, at))
        self.client_id = order_fields.order_client_id(data, at)
        self.lot_hold = order_fields.order_lot_hold(data, at)
        self.maker_rate = i32(order_fields.order_maker_rate(data, at))
        self.taker_rate = i32(order_fields.order_taker_rate(data, at))
        if order_fields.order_appendage_length(data, at):
            self.options = parse_options(order_fields.order_appendage(data, at))
        elif self.options is not PLAIN:
            self.options = PLAIN

    def fields_size(self) -> i64:
        return order_fields.ORDER_SIZE + len(self.options.appendage) + slots.slot_size(self.lot_hold)

    def write_fields(self, out: BytesWriter) -> None:
        hold = self.lot_hold
        is_narrow = money.fits_word(hold)
        order_fields.write_order(
            out,
            self.ref(),
            self.instrument,
            self.side,
            self.open,
            self.price,
            i64(self.pricing),
            i64(self.time_in_force),
            i64(self.display),
            i64(self.capacity),
            i64(self.sweep),
            i64(self.cross),
            self.client_id,
            money.to_word(hold) if is_narrow else slots.word_for(hold, self.fields_size() - slots.SLOT_SIZE),
            i64(self.maker_rate),
            i64(self.taker_rate),
            self.options.appendage,
        )
        if not is_narrow:
            slots.write_slot(out, hold)


@final
@mypyc_attr(acyclic=True)
class Level(Entry):
    """Orders of equal priority, oldest first. A lower key trades sooner."""

    def __init__(self) -> None:
        super().__init__(0)
        self.heap_index: i64 = 0
        self.first: Order | None = None
        self.last: Order | None = None
        self.open: i64 = 0  # sums over its orders, so that an auction need not visit them
        self.disclosed: i64 = 0

    def count(self, order: Order, sign: i64) -> None:
        self.open += sign * order.open
        self.disclosed += sign * order.disclosed()

    def append(self, order: Order) -> None:
        last = self.last
        if last is None:
            self.first = order
        else:
            last.behind = order
            order.ahead = last
        self.last = order
        order.level = self
        self.count(order, 1)

    def remove(self, order: Order) -> None:
        ahead = order.ahead
        behind = order.behind
        if ahead is None:
            self.first = behind
        else:
            ahead.behind = behind
        if behind is None:
            self.last = ahead
        else:
            behind.ahead = ahead
        if order.open:
            self.count(order, -1)
        order.level = None
        order.ahead = None
        order.behind = None
