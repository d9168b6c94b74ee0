"""FIX messages as plain text, made and split with none of the product's code."""

import re
import time
from decimal import Decimal
from pathlib import Path

DATA = Path(__file__).parents[3] / "shared" / "data" / "fix"
MESSAGE = re.compile(rb"8=FIX\.4\.4\x019=(\d+)\x01(.*?\x01)10=(\d\d\d)\x01", re.DOTALL)


def timestamp(seconds=None):
    return time.strftime("%Y%m%d-%H:%M:%S", time.gmtime(seconds))


def complete(text):
    """Adds BodyLength and CheckSum, unless they are there. A bar stands for the separator."""
    fields = text.replace("|", "\x01").rstrip("\x01").split("\x01")
    trailer = fields.pop() if fields[-1].startswith("10=") else ""
    if not any(field.startswith("9=") for field in fields):
        fields.insert(1, f"9={sum(len(field) + 1 for field in fields[1:])}")
    data = "".join(field + "\x01" for field in fields).encode("latin-1")
    return data + (trailer or f"10={sum(data) % 256:03}").encode() + b"\x01"


def pairs(text):
    return [(int(tag), value) for tag, _, value in (field.partition("=") for field in text.split("\x01") if field)]


def split(data):
    """The whole messages, each as a list of tags and values from MsgType on, and the bytes that are left."""
    messages, at = [], 0
    while match := MESSAGE.match(data, at):
        assert match[1] == b"%d" % len(match[2]), match[0]
        assert int(match[3]) == sum(match[0][:-7]) % 256, match[0]
        messages.append(pairs(match[2].decode("latin-1")))
        at = match.end()
    return messages, data[at:]


def values(message, tags):
    """Such as "150=0 39=0", for the tags "150 39". An absent one is left out."""
    return " ".join(f"{tag}={message[int(tag)]}" for tag in tags.split() if int(tag) in message)


def book_and_trades(messages):
    """The levels, and the quantity traded, that follow from a snapshot and its updates."""
    book, traded, entries = {}, 0, []
    for message in messages:
        for tag, value in message.pairs:
            if tag == (279 if message[35] == "X" else 269):
                entries.append({})
            if tag in (279, 269, 270, 271):
                entries[-1][tag] = Decimal(value) if tag in (270, 271) else value
    for entry in entries:
        if entry[269] == "2":
            traded += entry[271]
        elif entry.get(279) == "2":
            del book[entry[269], entry[270]]
        else:
            assert ((entry[269], entry[270]) in book) == (entry.get(279) == "1")
            book[entry[269], entry[270]] = entry[271]
    return book, traded


class Received(dict):
    """A message by tag. `pairs` has a repeating group's fields too."""

    def __init__(self, fields):
        super().__init__(fields)
        self.pairs = fields


class Initiator:
    """Numbers what it sends, and checks nothing. A subclass has `connect`, `write`, `read` and `now_s`."""

    def __init__(self, key, secret):
        self.key, self.secret = key, secret
        self.sent, self.rest = 0, b""

    def encode(self, kind, fields="", number=None):
        self.sent += number is None
        now = timestamp(self.now_s())
        header = f"8=FIX.4.4|35={kind}|34={number or self.sent}|49={self.key}|52={now}|56=GAPLESS"
        return complete(f"{header}|{fields}".replace("<TIME>", now))

    def post(self, kind, fields="", number=None):
        self.write(self.encode(kind, fields, number))

    def ask(self, kind, fields="", number=None):
        """Returns all that is unread afterwards."""
        self.post(kind, fields, number)
        return self.received()

    def received(self):
        messages, self.rest = split(self.rest + self.read())
        return [Received(message) for message in messages]

    def log_on(self, fields=""):
        self.connect()
        self.rest = b""
        self.sent = 0 if "141=Y" in fields else self.sent
        return self.ask("A", f"98=0|108=30|554={self.secret}|{fields}")

    def order(self, client_id, side, quantity, price=None, fields="", symbol="AAPL", kind="D"):
        terms = "" if "|40=" in "|" + fields else "40=2|" if price else "40=1|"
        terms += f"44={price}|" * bool(price)
        return self.ask(kind, f"11={client_id}|55={symbol}|54={side}|38={quantity}|60=<TIME>|{terms}{fields}")

    def replace(self, client_id, old_id, side, quantity, price, fields="", symbol="AAPL"):
        return self.order(client_id, side, quantity, price, f"41={old_id}|{fields}", symbol, "G")

    def cancel(self, client_id, old_id, fields="", symbol="AAPL"):
        return self.ask("F", f"11={client_id}|41={old_id}|55={symbol}|54=1|60=<TIME>|{fields}")
