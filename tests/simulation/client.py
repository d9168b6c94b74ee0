"""A trader that resumes, resends and moves between gateways, and checks all that it hears."""

from gapless.domain import keys
from gapless_protocol import codes, soup
from gapless_protocol.codecs import ouch
from gapless_protocol.codecs import soup as framing
from tests.simulation import orders
from tests.simulation.world import MS, Pipe, Process, require

RECENT_ORDERS = 8


class Client(Process):
    key_number = keys.OWN_LOGIN

    def __init__(self, venue, account, name):
        super().__init__(venue.world)
        self.venue = venue
        self.account = account
        self.name = name
        self.heard = {"": []}  # by session: each sequenced message
        self.session = ""
        self.wanted_session = ""
        self.next_message = 1
        self.last_refs = {}  # by day
        self.day = ""
        self.unanswered = {}  # by UserRefNum: the packet, and its style if it is an Enter
        self.answered_ref = 0
        self.recent = []  # UserRefNum and side
        self.end = None
        self.inbox = b""
        self.logged_in = False
        self.is_astray = False  # this connection is in a session that it did not ask for
        self.trading = True
        self.after(self.world.span_ns(5, 30), self.connect)
        self.after(30 * MS, self._trade)

    def connect(self):
        """Any earlier connection is left as it is, with its orders on their way, and is no longer read."""
        world = self.world
        if self.end:
            self.end.on_data = self.end.on_lost = lambda *_: None
        self.end, self.inbox, self.logged_in, self.is_astray = None, b"", False, False
        gateway = self._gateway()
        if not (gateway and gateway.alive and gateway.listening):
            self._on_lost()
            return
        self.end, far = Pipe(self, gateway).ends
        self.end.on_data, self.end.on_lost = self._on_data, self._on_lost
        gateway.run(gateway.accept, (far,))
        self.next_message = 1
        if self.wanted_session:
            after_last = len(self.heard[self.session]) + 1
            self.next_message = world.random.randint(1, after_last) if world.chance(0.25) else after_last
        self._send(soup.login_request(self.name, "password", self._session_field(), self.next_message))

    def log_out(self):
        if self.logged_in:
            self.logged_in = False
            self._send(soup.packet(codes.LOGOUT))

    def flood(self, make):
        """`make` takes a function that gives the next UserRefNum, and yields packets."""
        if self.logged_in:
            self._send(b"".join(make(self._next_ref)))

    def awaits_answer(self):
        return any(style for _, style in self.unanswered.values())

    def _gateway(self):
        return self.venue.gateway_for(self)

    def _session_field(self):
        return self.wanted_session

    def _on_lost(self):
        self.end, self.logged_in = None, False
        self.after(self.world.span_ns(2, 30), lambda: self.end or self.connect())

    def _send(self, data):
        if not self.end.closing:
            cut = self.world.random.randrange(len(data)) if self.world.chance(0.15) else 0
            for part in filter(None, (data[:cut], data[cut:])):
                self.end.write(part)

    def _trade(self):
        if self.trading:
            self.after(self.world.span_ns(1, 40), self._trade)
            if self.logged_in:
                self._send(b"".join(self._next_packet() for _ in range(self.world.random.randint(1, 7))))

    def _next_ref(self):
        self.last_refs[self.day] = self.last_refs.get(self.day, 0) + 1
        return self.last_refs[self.day]

    def _next_packet(self):
        random = self.world.random
        roll = random.random()
        if roll < 0.02:
            return orders.query(random)
        if roll < 0.22 and self.recent:
            return orders.resize(random, random.choice(self.recent)[0])
        ref = self._next_ref()
        style = ""
        if roll > 0.96:
            packet = orders.control(random, ref)
        else:
            if roll < 0.42 and self.recent:
                old_ref, side = random.choice(self.recent)
                packet = orders.replace(random, old_ref, ref, side)
            else:
                side, style = random.choice(b"BBBSST"), random.choice(orders.STYLES)
                packet = orders.enter(random, ref, side, style)
            self.recent = [*self.recent[-RECENT_ORDERS:], (ref, side)]
        self.unanswered[ref] = packet, style
        return packet

    def _on_data(self, data):
        data, at = self.inbox + data, 0
        while not self.is_astray and (end := soup.packet_end(data, at)):
            kind, payload = framing.header_type(data, at), data[at + framing.HEADER_SIZE : end]
            if kind == codes.SEQUENCED:
                self._on_message(payload)
            elif kind == codes.LOGIN_ACCEPTED:
                self._on_welcome(*soup.parse_login_accepted(payload))
            elif kind == codes.DEBUG and payload.startswith(b"the session is"):
                self.wanted_session = ""
            elif kind == codes.END_OF_SESSION:
                self.world.reached[f"end of session on partition {self.venue.partition}"] += 1
                self.wanted_session = ""
                self.end.close()
            at = end
        self.inbox = data[at:]

    def _on_welcome(self, session, next_message):
        require(self.wanted_session in ("", session), "a login gets the session that it asks for", self.name)
        require(next_message == self.next_message, "a login resumes where it asks", self.name, next_message)
        if session != self.session:
            self.heard.setdefault(session, [])
            self.day = self.venue.witness.days[session]
            self.unanswered, self.recent = {}, []
            self.answered_ref = 0
        self.session = self.wanted_session = session
        self.logged_in = True
        if self.unanswered:
            self.world.note("orders sent again", self.name, list(self.unanswered))
            self._send(b"".join(packet for packet, _ in self.unanswered.values()))

    def _on_message(self, payload):
        heard = self.heard[self.session]
        self.next_message += 1
        if self.next_message - 1 <= len(heard):
            require(payload == heard[self.next_message - 2], "a replay is identical", self.name, self.next_message - 1)
            return
        heard.append(payload)
        ref = _answered_ref(payload)
        if ref >= codes.FIRST_CARRIED_REF:
            self.recent.append((ref, ouch.order_side(payload, ouch.ACCEPTED_SIZE)))
        elif ref:
            require(ref > self.answered_ref, "an order is answered once", self.name, ref)
            self.answered_ref = ref
            for earlier in [earlier for earlier in self.unanswered if earlier <= ref]:
                style = self.unanswered.pop(earlier)[1]
                require(earlier == ref or not style, "no order is skipped", self.name, earlier)
                if style and payload[0] == ouch.ACCEPTED:
                    self.world.reached[f"accepted: {style}"] += 1


def _answered_ref(payload):
    if payload[0] == ouch.ACCEPTED:
        return ouch.order_ref(payload, ouch.ACCEPTED_SIZE)
    if payload[0] == ouch.REPLACED:
        ref = ouch.order_ref(payload, ouch.REPLACED_SIZE)
        return 0 if ref == ouch.replaced_old_ref(payload, 0) else ref  # a split or dividend restated it
    return ouch.rejected_ref(payload, 0) if payload[0] == ouch.REJECTED else 0
