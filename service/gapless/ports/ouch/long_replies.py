"""The replies that are written a page at a time. Each order or instrument is told as it is when its page is written."""

from typing import Final, final

from librt.strings import BytesWriter
from librt.vecs import append, vec
from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.account import Account
from gapless.domain.ledger import Ledger
from gapless.domain.order import Order
from gapless.domain.order_walk import OrderWalk
from gapless.ports.ouch import names
from gapless.ports.ouch.replies import end_reply, write_listing
from gapless_protocol import codes, soup
from gapless_protocol.codecs import ouch

PAGE_ITEMS: Final = 500


class LongReply:
    def write_page(self, out: BytesWriter) -> bool:
        """Returns whether more is to come."""
        raise NotImplementedError


@final
class Directory(LongReply):
    def __init__(self, ledger: Ledger, port_step: i64) -> None:
        self.ledger = ledger
        self.port_step = port_step
        self.instruments = list(ledger.symbols.values())
        self.told: i64 = 0

    def write_page(self, out: BytesWriter) -> bool:
        ledger = self.ledger
        for instrument in self.instruments[self.told : self.told + PAGE_ITEMS]:
            if instrument.listed:
                write_listing(out, ledger, instrument)
        self.told += PAGE_ITEMS
        if self.told < len(self.instruments):
            return True
        if ledger.partitions > 1:
            soup.begin_packet(out, codes.UNSEQUENCED, ouch.PARTITIONS_SIZE)
            ouch.write_partitions(out, ledger.position().partition, ledger.partitions, self.port_step)
        end_reply(out, ouch.DIRECTORY_QUERY)
        return False


@final
class OpenOrders(LongReply):
    def __init__(self, ledger: Ledger, account: Account, key_number: i64, query: i64) -> None:
        self.ledger = ledger
        self.account = account
        self.query = query
        self.keys = vec[i64]()  # not the orders, since the ledger reuses one that has closed
        self.told: i64 = 0
        self.key_number = key_number
        self.walk = OrderWalk(account.orders)

    def write_page(self, out: BytesWriter) -> bool:
        if not self.walk.is_done and not self._find_keys():
            return True
        end = min(self.told + PAGE_ITEMS, i64(len(self.keys)))
        for index in range(self.told, end):
            order = self.account.order(self.keys[index])
            if order is not None:
                self._write(out, order)
        self.told = end
        if end == len(self.keys):
            end_reply(out, self.query)
        return end < len(self.keys)

    def _find_keys(self) -> bool:
        """Returns whether it has them all."""
        if self.walk.starts_over():
            self.keys = vec[i64]()
        for order in self.walk.step():
            if self.query == ouch.ACCOUNT_ORDERS_QUERY or order.owner() == self.key_number:
                self.keys = append(self.keys, order.key)
        return self.walk.is_done

    def _write(self, out: BytesWriter, order: Order) -> None:
        ledger, appendage = self.ledger, order.options.appendage
        if len(appendage) or len(order.long_id):
            appendage = names.filled_in(appendage, ledger.lifelong_id(order), order.long_id)
        steady_ns = ledger.time_ns - ledger.clock_steps_ns
        life_ms = max((order.expires_ns - steady_ns) // 1_000_000, 1) if order.expires_ns else i64(0)
        soup.begin_packet(out, codes.UNSEQUENCED, ouch.OPEN_ORDER_SIZE + ouch.ORDER_SIZE + len(appendage))
        ouch.write_open_order(
            out, ledger.lifelong_id(order), order.owner(), order.filled, order.value, order.done, life_ms
        )
        ouch.write_order(
            out,
            order.ref(),
            order.side,
            order.open,
            ledger.instrument(order.instrument).symbol,
            order.price if order.pricing == kinds.LIMIT else codes.MARKET_PRICE,
            i64(order.time_in_force),
            i64(order.display),
            order.id,
            i64(order.capacity),
            i64(order.sweep),
            i64(order.cross),
            codes.LIVE,
            order.client_id,
            appendage,
        )
