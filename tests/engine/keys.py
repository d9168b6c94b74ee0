"""A port without a wire format, for the keys of an account."""

from types import SimpleNamespace

from gapless.domain import changes, keys, kinds
from gapless.domain.options import parse_options
from gapless.domain.order import Order
from gapless.domain.order_report import OrderReport
from gapless.entry.session import Session
from gapless_protocol import codes
from gapless_protocol.text import BLANK_FIRM, BLANK_SYMBOL, pack_client_id
from tests.wire import units

FIELDS = """kind key_number order_id reference ref instrument side price quantity open filled value last_quantity
    last_price reason command has_terms entered_ns"""


def told(data, at, id_base=0):
    """What the accessor gives for one report, or None."""
    report = OrderReport(id_base)
    if not report.read(data, at):
        return None
    texts = {name: report.text(getattr(report, name)).decode() for name in ("client_id", "old_client_id", "symbol")}
    return SimpleNamespace(**{name: getattr(report, name) for name in FIELDS.split()}, **texts)


def add_key(venue, trader, kind="fix", **settings):
    number = venue.ledger.account(trader.number).last_key + 1
    key = changes.KeySet(trader.number, number, f"key-{trader.number}-{number}", kind, **settings)
    venue.change(key)
    return key


class Client:
    """Each call returns what it has heard since the last one."""

    def __init__(self, venue, trader, key_number, channel="test", **flags):
        self.venue, self.heard, self.ending, self.ref = venue, [], None, 0
        self.session = session = _session(self, channel)
        session.username, session.key_number = str(trader.number), key_number
        for name, value in flags.items():
            setattr(session, name, value)
        venue.gateway.log_in(venue.partition, session, "secret")
        venue.settle()
        self.ref = session.stream.last_ref

    def enter(self, client_id, side, quantity, price, appendage=b""):
        order = self._order(client_id, ord(side), quantity, price, appendage)
        assert self.venue.partition.pretrade.enter(self.session, order, self.venue.instrument())
        return self.read()

    def replace(self, client_id, quantity, price, order_id=0, old_client_id="", appendage=b""):
        partition = self.venue.partition
        old = partition.sender.find(self.session, order_id, old_client_id.encode())
        order = self._order(client_id, old.side if old else 0, quantity, price, appendage)
        if old is None:
            partition.sender.refuse_replace(self.session, order, 0, order_id, old_client_id.encode())
        else:
            order.open += old.done - old.filled
            assert partition.pretrade.replace(self.session, order, old, self.venue.instrument())
        return self.read()

    def cancel(self, client_id, order_id=0, old_client_id=""):
        names = client_id.encode(), order_id, old_client_id.encode()
        self.venue.partition.sender.cancel(self.session, self._next_ref(), *names)
        return self.read()

    def control(self, kind=kinds.MASS_CANCEL):
        self.venue.partition.sender.control(self.session, kind, self._next_ref(), b"all", BLANK_FIRM, BLANK_SYMBOL, b"")
        return self.read()

    def close(self):
        self.venue.gateway.close(self.session)
        self.venue.settle()

    def read(self):
        self.venue.settle()
        heard, self.heard = self.heard, []
        return [report for report in heard if report]

    def _next_ref(self):
        self.ref = 0 if self.session.stream.is_web else self.ref + 1
        return self.ref

    def _order(self, client_id, side, quantity, price, appendage):
        order = Order()
        order.key, order.side, order.open, order.price = self._next_ref(), side, quantity, units(price)
        order.time_in_force, order.display, order.capacity = codes.DAY, codes.VISIBLE, codes.AGENCY
        order.sweep, order.cross, order.options = codes.NO, codes.CONTINUOUS, parse_options(appendage)
        order.client_id, order.long_id = pack_client_id(""), client_id.encode()
        return order


def side_client(venue, trader):
    return Client(venue, trader, keys.SIDE_SESSION, takes_over=False, displaces=False)


def _session(client, channel):
    class Listener(Session):
        def on_report(self, kind, data, at):
            client.heard.append(told(data, at))

        def on_ended(self, ending, cause):
            client.ending = cause

    return Listener(channel, "test")
