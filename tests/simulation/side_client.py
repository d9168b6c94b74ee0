"""A second trader on an account's own login. It also cancels the first one's orders, by lifelong id."""

from gapless.domain import keys
from gapless_protocol import codes, soup
from tests import wire
from tests.simulation.client import Client


class SideClient(Client):
    key_number = keys.SIDE_SESSION

    def connect(self):
        """It displaces nobody, so it must close its earlier connection."""
        if self.end and not self.end.closing:
            self.end.close()
        super().connect()

    def _session_field(self):
        return codes.SIDE_SESSION_NAME

    def _on_welcome(self, session, next_message):
        if self.wanted_session in ("", session):
            super()._on_welcome(session, next_message)
        else:
            self.wanted_session = ""
            self.is_astray = True
            self.end.close()

    def _next_packet(self):
        ledger = self.venue.witness.ledger
        account = ledger.account(self.account)
        if account is None or not account.orders.count or not self.world.chance(0.1):
            return super()._next_packet()
        tag = wire.tag(codes.TAG_ORDER_ID, ledger.lifelong_id(self.world.random.choice(account.open_orders())), 8)
        return soup.packet(codes.UNSEQUENCED, wire.cancel(0)[3:] + len(tag).to_bytes(2, "big") + tag)
