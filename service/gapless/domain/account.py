"""An account's balances, keys and open orders."""

from __future__ import annotations

from typing import Final, cast, final

from librt.vecs import append, vec
from msgspec import UnsetType
from mypy_extensions import i64, mypyc_attr

from gapless.domain import keys, kinds, money
from gapless.domain.changes import SELF_TRADE, AccountSet, KeySet
from gapless.domain.client_ids import fingerprint, outcome
from gapless.domain.instrument import Instrument
from gapless.domain.keys import Stream
from gapless.domain.large_map import LargeMap
from gapless.domain.money import Amount
from gapless.domain.order import Order, ending_of, order_key
from gapless.domain.order_walk import OrderWalk
from gapless.domain.table import Entry, Table
from gapless_protocol import codes

CARRIED_REFS: Final = 0x10000000  # from FIRST_CARRIED_REF to the last UserRefNum
INDEX_STEP: Final = 2_048  # orders
INDEX_SLOTS: Final = 512
NO_RATE: Final = -0x7FFFFFFF  # the instrument's applies


@final
@mypyc_attr(acyclic=True)
class Balance(Entry):
    """Its key is the asset's number."""

    def __init__(self, asset: i64) -> None:
        super().__init__(asset)
        self.total_amount: Amount = (0, 0)
        self.held_amount: Amount = (0, 0)
        self.pending_amount: Amount = (0, 0)  # the holds of commands in flight; only a gateway has any
        self.credit_amount: Amount = (0, 0)  # how far below zero orders may take it
        self.shares: list[Balance] | None = None  # at a gateway with several partitions: each one's, this included

    @property
    def total(self) -> int:
        return money.to_int(self.total_amount)

    @property
    def held(self) -> int:
        return money.to_int(self.held_amount)

    @property
    def pending(self) -> int:
        return money.to_int(self.pending_amount)

    def available(self) -> int:
        """What is its own to withdraw. It is negative while the account draws on credit."""
        return sum([money.to_int(share._free()) for share in self.shares or [self]])

    def spendable(self) -> int:
        """By orders, so with its credit."""
        return money.to_int(self._spendable())

    def covers(self, amount: Amount) -> bool:
        """Whether an order may hold this much more. Holding no more is allowed even past a credit that was lowered."""
        return not money.exceeds(amount, self._spendable()) or not money.exceeds(amount, (0, 0))

    def combined(self) -> tuple[int, int]:
        """Total and held, over all partitions."""
        shares = self.shares or [self]
        return sum([share.total for share in shares]), sum([share.held for share in shares])

    def _spendable(self) -> Amount:
        if self.shares is None:
            return money.add(self._free(), self.credit_amount)
        spendable: Amount = (0, 0)
        for share in self.shares:
            spendable = money.add(spendable, money.add(share._free(), share.credit_amount))
        return spendable

    def _free(self) -> Amount:
        return money.subtract(self.total_amount, money.add(self.held_amount, self.pending_amount))


@final
@mypyc_attr(acyclic=True)
class Account(Stream):
    """It is also the stream of its own login, so that a plain order reads no further object."""

    def __init__(self, number: i64) -> None:
        super().__init__(keys.OWN_LOGIN)
        self.number = number
        self.balances: Final = Table()
        self.orders: Final = Table()
        self.owner: i64 = 0  # the source that is attached to it
        self.wants_terms = False  # each report about an order must make sense alone, as FIX and the web API need
        self.is_copied = False  # a firm's read-only keys may follow it
        self.firm_readers: list[Stream] = []  # its own keys of that kind
        self.is_indexed = False  # by client id or by first id
        self.finds_client_ids = False  # see `index_client_ids`
        self.streams = vec[Stream]()  # key n's is at index n - 1
        self.last_key: i64 = keys.SIDE_SESSION
        self.carried_refs: i64 = 0  # how many it has been given
        self.by_first_id: LargeMap | None = None  # made when it is first needed
        self.unindexed: OrderWalk | None = None  # while that is under way
        # The order path reads these copies of `spec`, because they are native.
        self.blocked = False
        self.max_quantity: i64 = 0
        self.has_value_limit = False
        self.max_open_orders: i64 = 0
        self.max_rate: i64 = 0
        self.self_trade: i64 = 0
        self.maker_rate: i64 = NO_RATE
        self.taker_rate: i64 = NO_RATE
        self.spec = AccountSet(number, "")
        self.credits: dict[int, tuple[int, int]] = {}  # by asset: the present credit, and the highest that it has had
        self.shares: list[Account] | None = None  # as a balance's

    def touch(self) -> i64:
        """Reads a field in each cache line that an order needs; see gapless.domain.lookahead."""
        return self.sent + self.number + self.last_key + self.max_rate

    def configure(self, spec: AccountSet) -> None:
        self.spec = spec
        self.blocked = spec.blocked or spec.suspended
        self.max_quantity = spec.max_quantity or codes.MAX_LOTS
        self.has_value_limit = spec.max_value > 0 or len(spec.max_values) > 0
        self.max_open_orders = spec.max_open_orders
        self.max_rate = spec.max_rate
        self.self_trade = SELF_TRADE[spec.self_trade]
        self.cancels_on_disconnect = spec.cancel_on_disconnect
        self.is_copied = spec.firm != 0 or len(self.firm_readers) > 0
        maker_rate, taker_rate = spec.maker_rate, spec.taker_rate
        self.maker_rate = NO_RATE if isinstance(maker_rate, UnsetType) else maker_rate
        self.taker_rate = NO_RATE if isinstance(taker_rate, UnsetType) else taker_rate

    def fee_rates(self, instrument: Instrument) -> tuple[i64, i64]:
        """As a maker, and as a taker."""
        maker_rate = instrument.maker_rate if self.maker_rate == NO_RATE else self.maker_rate
        return maker_rate, instrument.taker_rate if self.taker_rate == NO_RATE else self.taker_rate

    def set_credit(self, asset: i64, amount: int) -> None:
        self.credits[asset] = amount, max(amount, self.highest_credit(asset))
        self.balance(asset).credit_amount = money.of(amount)

    def highest_credit(self, asset: i64) -> int:
        """Lowering a credit recalls nothing, so only this bounds the balance at every moment."""
        return self.credits[asset][1] if asset in self.credits else 0

    def owed_asset(self) -> i64:
        """One of which it has less than nothing, over all partitions; 0 if there is none."""
        for balance in self.holdings():
            if balance.combined()[0] < 0:
                return balance.key
        return 0

    def balance(self, asset: i64) -> Balance:
        found = self.balances.get(asset)
        if found is None:
            found = Balance(asset)
            self.balances.add(found)
            if self.shares is not None:
                _share(self.shares, asset)
        return cast(Balance, found)

    def move(self, asset: i64, total: Amount, held: Amount) -> None:
        balance = self.balance(asset)
        balance.total_amount = money.add(balance.total_amount, total)
        balance.held_amount = money.add(balance.held_amount, held)

    def configure_key(self, key: KeySet) -> None:
        stream = self.stream(key.key)
        stream.set_key(key)
        if self.finds_client_ids and stream.client_ids is not None and stream.client_ids.index is None:
            stream.client_ids.start_index()
        self.last_key = max(self.last_key, i64(key.key))
        if key.for_firm and key.read_only:
            live = [each for each in self.key_specs() if each.for_firm and each.read_only and not each.revoked]
            self.firm_readers = [self.stream(each.key) for each in live]
            self.is_copied = self.spec.firm != 0 or len(live) > 0
        if key.kind != "ouch" or key.for_firm:
            self.wants_terms = self.is_indexed = True

    def stream(self, key_number: i64) -> Stream:
        if key_number == keys.OWN_LOGIN:
            return self
        while len(self.streams) < key_number:
            self.streams = append(self.streams, Stream(len(self.streams) + 1))
        return self.streams[key_number - 1]

    def all_streams(self) -> list[Stream]:
        found: list[Stream] = [self]
        for stream in self.streams:
            found.append(stream)
        return found

    def key_specs(self) -> list[KeySet]:
        """The revoked ones too."""
        return [stream.key for stream in self.all_streams() if stream.key is not None]

    def detach(self) -> None:
        self.owner = 0
        for stream in self.all_streams():
            stream.is_connected = False

    def start_day(self) -> None:
        self.start_numbering()
        for stream in self.streams:
            stream.start_numbering()

    def order(self, key: i64) -> Order | None:
        return cast("Order | None", self.orders.get(key))

    def order_by_first_id(self, first_id: i64) -> Order | None:
        """With many orders, the first call is slow unless `index_some` has finished."""
        while not self.index_some():
            pass
        return self.order(cast(LargeMap, self.by_first_id).get(first_id))

    def index_some(self, count: i64 = INDEX_STEP) -> bool:
        """Takes in about that many orders. Returns whether every order can now be found by its first id."""
        index = self.by_first_id
        if index is None:
            index = self.by_first_id = LargeMap()
            self.unindexed, self.is_indexed = OrderWalk(self.orders), True
        walk = self.unindexed
        while walk is not None and count > 0 and not walk.is_done:
            count -= INDEX_SLOTS // 8 if self.orders.unmoved else 0
            for order in walk.step(INDEX_SLOTS):
                index.set(order.first_id, order.key)
                count -= 1
            if walk.is_done:
                self.unindexed = None
        return self.unindexed is None

    def index_client_ids(self) -> None:
        """Until this is called, none can be looked up."""
        if self.finds_client_ids:
            return
        self.finds_client_ids = True
        for stream in self.streams:
            if stream.client_ids is not None:
                stream.client_ids.start_index()
        if self.wants_terms:
            for entry in self.orders.entries():
                self._open_client_id(cast(Order, entry))

    def add_order(self, order: Order) -> None:
        self.orders.add(order)
        if self.is_indexed:
            self._index(order)

    def remove_order(self, order: Order) -> None:
        self.orders.remove(order)
        if self.is_indexed:
            self._unindex(order)

    def next_order_key(self, stream: Stream) -> i64:
        """For a key whose orders the engine numbers. In a day without end those numbers wrap around."""
        ref = stream.last_ref
        while True:
            ref = ref % (codes.FIRST_CARRIED_REF - 1) + 1
            if self.order(order_key(stream.key_number, ref)) is None:
                return order_key(stream.key_number, ref)

    def next_carried_ref(self, owner: i64) -> i64:
        count = self.carried_refs
        while self.order(order_key(owner, codes.FIRST_CARRIED_REF + count % CARRIED_REFS)) is not None:
            count += 1
        return codes.FIRST_CARRIED_REF + count % CARRIED_REFS

    def count_carried_ref(self, old_ref: i64, ref: i64) -> None:
        index = ref - codes.FIRST_CARRIED_REF
        if ref == old_ref:  # version 1 of the journal may have given it, and did not count
            self.carried_refs = max(self.carried_refs, index + 1)
        else:
            self.carried_refs += (index - self.carried_refs) % CARRIED_REFS + 1

    def carry(self, order: Order, ref: i64) -> None:
        self.orders.remove(order)
        order.key = order_key(order.owner(), ref)
        order.done = 0
        self.add_order(order)

    def open_orders(self) -> list[Order]:
        """By key and UserRefNum."""
        return cast("list[Order]", self.orders.sorted())

    def _index(self, order: Order) -> None:
        if self.by_first_id is not None:
            self.by_first_id.set(order.first_id, order.key)
        if self.finds_client_ids:
            self._open_client_id(order)

    def _open_client_id(self, order: Order) -> None:
        client_ids = self.stream(order.owner()).client_ids
        if client_ids is not None and len(order.long_id):
            client_ids.open(order.long_id, order.key)

    def _unindex(self, order: Order) -> None:
        if self.by_first_id is not None:
            self.by_first_id.drop(order.first_id)
        client_ids, text = self.stream(order.owner()).client_ids, order.long_id
        if client_ids is not None and len(text):
            ending = i64(order.ending) or ending_of(kinds.EXECUTED, 0, order.filled)
            client_ids.finish(
                fingerprint(text, 0, len(text)), i64(0) if order.open else outcome(order.first_id, ending)
            )

    def holdings(self) -> list[Balance]:
        """The balances that are not zero, by asset."""
        balances = cast("list[Balance]", self.balances.sorted())
        return [balance for balance in balances if balance.total or balance.held or balance.combined() != (0, 0)]


def share_balances(accounts: list[Account]) -> None:
    """Joins one account's states on each partition, so that a check on any of them sees the sum."""
    for asset in {int(entry.key) for account in accounts for entry in account.balances.entries()}:
        _share(accounts, asset)
    for account in accounts:
        account.shares = accounts


def unshare_balances(accounts: list[Account]) -> None:
    """The collector does not see these cycles."""
    for account in accounts:
        account.shares = None
        for entry in account.balances.entries():
            cast(Balance, entry).shares = None


def _share(accounts: list[Account], asset: i64) -> None:
    for account in accounts:
        if account.balances.get(asset) is None:
            account.balances.add(Balance(asset))
    shares = [account.balance(asset) for account in accounts]
    for share in shares:
        share.shares = shares
