"""A plain blocking OUCH client, built on the construct declarations rather than the generated codecs."""

import socket
from decimal import Decimal

from gapless_protocol import codes, soup
from gapless_protocol.appendage import element
from gapless_protocol.layouts import ouch
from gapless_protocol.text import BLANK_FIRM, pack_client_id, pack_symbol

MARKET = "market"
OUTBOUND = {
    "B": ouch.BROKEN,
    "S": ouch.SYSTEM_EVENT,
    "A": ouch.ACCEPTED + ouch.ORDER,
    "U": ouch.REPLACED + ouch.ORDER,
    "C": ouch.CANCELED,
    "D": ouch.PREVENTED,
    "E": ouch.EXECUTED,
    "J": ouch.REJECTED,
    "M": ouch.MODIFIED,
    "R": ouch.RESTATED,
    "X": ouch.MASS_CANCELED,
    "G": ouch.DISABLED,
    "K": ouch.ENABLED,
    "Q": ouch.QUERIED,
}


def units(price):
    """Text is a decimal; an integer is in units of 0.0001 already."""
    if price == MARKET:
        return codes.MARKET_PRICE
    return int(Decimal(price) * 10_000) if isinstance(price, str) else price


def tag(number, value, size=1):
    return element(number, value.encode() if isinstance(value, str) else value.to_bytes(size, "big"))


def packet(layout, **fields):
    values = {name: ord(value) if isinstance(value, str) else value for name, value in fields.items()}
    return soup.packet(codes.UNSEQUENCED, layout.build(values))


def _order(ref, quantity, price, client_id, fields):
    defaults = {"time_in_force": "0", "display": "Y", "capacity": "A", "sweep": "N", "cross": "N", "appendage": b""}
    return (
        defaults
        | {"ref": ref, "quantity": quantity, "price": units(price), "client_id": pack_client_id(client_id)}
        | fields
    )


def enter(ref, side, quantity, price, symbol="AAPL", client_id="", **fields):
    return packet(ouch.ENTER, side=side, symbol=pack_symbol(symbol), **_order(ref, quantity, price, client_id, fields))


def replace(old_ref, ref, quantity, price, client_id="", **fields):
    return packet(ouch.REPLACE, old_ref=old_ref, **_order(ref, quantity, price, client_id, fields))


def cancel(ref, quantity=0):
    return packet(ouch.CANCEL, ref=ref, quantity=quantity)


def modify(ref, side, quantity):
    return packet(ouch.MODIFY, ref=ref, side=side, quantity=quantity)


def mass_cancel(ref, symbol="", appendage=b""):
    return packet(ouch.MASS_CANCEL, ref=ref, firm=BLANK_FIRM, symbol=pack_symbol(symbol), appendage=appendage)


def query():
    return packet(ouch.QUERY)


def parse(payload):
    """An outbound message, with its letter as `kind` and its bytes as `raw`."""
    message = OUTBOUND[chr(payload[0])].parse(payload)
    message.kind, message.raw = chr(payload[0]), payload
    return message


class LoginRejectedError(Exception):
    """Its arguments are the reason's letter and the explanation."""


class Client:
    def __init__(self, address):
        self.socket = socket.create_connection(address, timeout=20)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream = self.socket.makefile("rb")
        self.session = self.sequence = None

    def login(self, name, password, session="", sequence=1):
        self.send(soup.login_request(name, password, session, sequence))
        return self.await_login()

    def await_login(self):
        kind, payload = self.packet()
        if kind != "A":
            explanation = self.packet()[1].decode()
            self.close()
            raise LoginRejectedError(payload.decode(), explanation)
        self.session, self.sequence = soup.parse_login_accepted(payload)
        return self

    def send(self, *packets):
        self.socket.sendall(b"".join(packets))

    def packet(self):
        """The next packet's type and payload; an empty type once the connection has ended."""
        try:
            length = int.from_bytes(self._stream.read(2), "big")
            body = self._stream.read(length)
        except ConnectionResetError:
            return "", b""
        return (chr(body[0]), body[1:]) if body and len(body) == length else ("", b"")

    def payload(self):
        """The next sequenced message's bytes."""
        for _ in range(30):
            kind, payload = self.packet()
            if kind == "S":
                self.sequence += 1
                return payload
            if kind != "H":
                raise ConnectionError(f"expected a sequenced message, got {kind!r} {payload!r}")
        raise TimeoutError("only heartbeats came")

    def read(self):
        return parse(self.payload())

    def drain(self):
        """Every message up to now, which an Account Query marks."""
        self.send(query())
        return list(iter(lambda: None if (message := self.read()).kind == "Q" else message, None))

    def next_ref(self):
        """Skips what is unread."""
        self.send(query())
        while (message := self.read()).kind != "Q":
            pass
        return message.next_ref

    def last_words(self):
        """The packets until the gateway closes the connection, heartbeats left out."""
        return [packet for packet in iter(self.packet, ("", b"")) if packet[0] != "H"]

    def close(self):
        self._stream.close()
        self.socket.close()
