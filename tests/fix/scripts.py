"""Runs a session script in QuickFIX's format against the session layer, with an echo behind it and a hand-set clock."""

import re

from gapless.ports.fix import acceptor
from gapless_protocol.fix import tags
from gapless_protocol.fix.message import Message
from gapless_protocol.fix.writer import Draft, Writer, field
from tests.fix.wire import complete, pairs, split, timestamp

START_NS = 1_800_000_000 * 10**9
STEP_NS = 100_000_000
PATIENCE_NS = 10 * 10**9
HEADER = {8, 9, 35, 34, 43, 49, 50, 52, 56, 57, 97, 115, 116, 122, 128, 129, 144, 145, 10}
TIMES = {52, 60, 122}
OUR_OWN = {8, 9, 10, 58}  # wording, and what `split` checks


class Echo:
    """One connection. Both numbers start at 1 with each, and there is no password."""

    def __init__(self, server):
        self.server = server
        self.acceptor = acceptor.Acceptor(b"ISLD", server.message, server.now_ns)
        self.writer = Writer(b"ISLD", b"TW44")
        self.sent = []
        self.orders = set()
        self.output = []

    def receive(self, data):
        session = self.acceptor
        session.receive(data, self.server.now_ns, self.server.now_ns)
        while event := session.next_event():
            if event == acceptor.APPLICATION:
                self.answer(session.message)
            elif event == acceptor.RESEND:
                self.resend(session.resend_first, min(session.resend_last or len(self.sent), len(self.sent)))
            elif event == acceptor.HANDLED:
                pass
            elif session.client_comp_id != b"TW44" or (event == acceptor.LOGON and self.server.is_logged_on()):
                session.end("refused")
            else:
                self.sent = []
                session.accept(1)
            self.flush()
        self.flush()

    def answer(self, message):
        kind, order = message.text(tags.MSG_TYPE), message.text(tags.CL_ORD_ID)
        if kind not in (b"D", b"d"):
            self.acceptor.reject_business(acceptor.UNSUPPORTED_MESSAGE, "not served")
            return
        if not (message.value(tags.POSS_RESEND) and order in self.orders):
            fields = pairs(message.data[message.at : message.end].decode())
            echoed = [field(tag, value) for tag, value in fields if tag not in HEADER - {tags.POSS_RESEND}]
            self.acceptor.drafts.append(Draft(kind, b"".join(echoed)))
        self.orders.add(order)
        self.acceptor.consume()

    def resend(self, first, last):
        for number in range(first, last + 1):
            if self.sent[number - 1].kind in b"Ddj":
                if first < number:
                    self.writer.fill_gap(first, number)
                self.writer.write(self.sent[number - 1], number, self.server.now_ns)
                first = number + 1
        if first <= last:
            self.writer.fill_gap(first, last + 1)

    def flush(self):
        self.writer.set_time(self.server.now_ns)
        while self.acceptor.drafts:
            self.sent.append(self.acceptor.drafts.pop(0))
            self.writer.write(self.sent[-1], len(self.sent))
        messages, rest = split(self.writer.take())
        assert not rest
        self.output += messages


class Server:
    def __init__(self):
        self.now_ns = START_NS
        self.message = Message()
        self.connections = {}

    def is_logged_on(self):
        return any(each.acceptor.state == acceptor.ACTIVE for each in self.connections.values())

    def shifted_time(self, match):
        return timestamp(self.now_ns // 10**9 + int(match[1] or 0))

    def wait_for(self, connection):
        """Until it sends or ends."""
        deadline_ns = self.now_ns + PATIENCE_NS
        while not connection.output and connection.acceptor.state != acceptor.ENDED:
            assert self.now_ns < deadline_ns, "nothing came"
            self.now_ns += STEP_NS
            for each in self.connections.values():
                each.acceptor.on_timer(self.now_ns)
                each.flush()


def compared(fields):
    """The header in its order, and the body in any."""
    kept = [(tag, "a time" if tag in TIMES else value) for tag, value in fields if tag not in OUR_OWN]
    length = sum(tag in HEADER for tag, _ in kept)
    return kept[:length], sorted(kept[length:])


def run(script, piece=1 << 20):
    """The tester's bytes arrive in pieces of that size."""
    server = Server()
    for line in script.splitlines():
        if not line.strip() or line.startswith("#"):
            continue
        letter, name, text = re.fullmatch(r"([iIeE])(?:(\d),)?(.*)", line).groups()
        if (letter, text) == ("i", "CONNECT"):
            server.connections[name] = Echo(server)
        elif letter == "i":
            del server.connections[name]
        elif letter == "I":
            data = complete(re.sub(r"<TIME([+-]\d+)?>", server.shifted_time, text))
            for at in range(0, len(data), piece):
                server.connections[name].receive(data[at : at + piece])
        else:
            connection = server.connections[name]
            server.wait_for(connection)
            if letter == "e":
                assert not connection.output, line
            else:
                assert connection.output, f"it closed before {line!r}"
                got, expected = compared(connection.output.pop(0)), compared(pairs(text.replace("|", "\x01")))
                assert got == expected, f"{got} is not {expected}"
