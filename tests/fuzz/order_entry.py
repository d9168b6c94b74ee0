"""What a client can send: SoupBinTCP, OUCH and appendages, through the gateway and on into the engine."""

from gapless.config.settings import GatewaySettings
from gapless.domain import commands, kinds, snapshot
from gapless.domain.options import ONLY_AS_DEFAULT, VALUE_BYTES, parse_options
from gapless.engine.executor import Executor
from gapless.engine.slices import Slicer
from gapless.entry import session as states
from gapless.entry.gateway import Gateway
from gapless.entry.partition import Partition
from gapless.ports.ouch.port import OuchPort
from gapless.tools.audit.checks import check_state
from gapless_protocol import codes, rejections, soup
from gapless_protocol.appendage import element
from gapless_protocol.codecs import ouch
from gapless_protocol.codecs import soup as framing
from tests.engine.venue import Transport
from tests.fuzz.mutation import EDGES, block, mutate, overwrite, pieces, venue
from tests.simulation import orders
from tests.simulation.operations import NAMES

CONNECTIONS = 25


class Rig:
    """A gateway and an engine that call each other. It is also the gateway's shell."""

    def __init__(self):
        self.ledger = snapshot.load(snapshot.dump(venue().engine.ledger))
        self.executor = Executor(self.ledger)
        self.slicer = Slicer(self.executor)
        partial = snapshot.load(snapshot.dump_venue(self.ledger), partial=True)
        self.partition = Partition(partial, 2, self, GatewaySettings(update_buffer=16), lambda answer: None)
        self.port = OuchPort(Gateway([self.partition]), self.partition, 0)
        self.calls = []
        self.settle()

    def settle(self):
        partition = self.partition
        while True:
            partition.flush(0)
            if batch := partition.outbox.take() or self.deferred_work():
                reports = self.executor.execute(batch, self.ledger.time_ns + 1_000, 0)
                partition.deliver(reports, 0, len(reports), partition.ledger.seq + 1)
            elif self.calls:
                self.calls.pop()()
            elif not self.ledger.backlog.has_cancels:
                return

    def deferred_work(self):
        blocks = self.slicer.cancel() or self.slicer.match()
        return blocks and commands.batch(kinds.ENGINE_SOURCE, self.ledger.engine_source.last_number + 1, blocks)

    def authenticate(self, session, password, admit, refuse):
        if account := self.ledger.account_names.get(session.username):
            self.calls.append(lambda: admit([(self.ledger.position(), snapshot.dump_account(account))]))
        else:
            self.calls.append(lambda: refuse(states.Ending.DENIED, "no"))

    def locate(self, reader, account, session, message, then):
        self.calls.append(reader.on_unreadable)

    def call_soon(self, work):
        self.calls.append(work)

    def send_soon(self):
        pass

    def log(self, event, peer, account, cause):
        pass


def _appendage(random):
    made = b""
    for tag in random.sample([*VALUE_BYTES, *ONLY_AS_DEFAULT], random.choice((1, 1, 2, 4))):
        size = VALUE_BYTES.get(tag) or len(ONLY_AS_DEFAULT[tag][0])
        number = random.choice((*EDGES, *b"YNPDOWBST", orders.MIDDLE))
        made += element(tag, (number % 256**size).to_bytes(size, "big"))
    return mutate(random, made) if random.random() < 0.3 else made


def _packet(random, ref):
    side, old_ref = random.choice(b"BS"), max(ref - random.randint(1, 4), 1)
    enter = orders.enter(random, ref, side, random.choice(orders.STYLES))
    replace = orders.replace(random, old_ref, ref, side)
    others = orders.resize(random, old_ref), orders.control(random, ref), orders.query(random)
    packet = random.choice((enter, enter, enter, replace, replace, *others))
    head, body = packet[2 : framing.HEADER_SIZE], packet[framing.HEADER_SIZE :]
    roll = random.random()
    if roll < 0.25 and packet in (enter, replace):
        fixed_size = ouch.ENTER_SIZE if packet == enter else ouch.REPLACE_SIZE
        return block(head + body[: fixed_size - 2] + block(_appendage(random)))
    if roll < 0.6 and packet == enter:
        # Past the UserRefNum: one that is too high would make the gateway skip all that follows.
        return block(head + body[:5] + overwrite(random, body[5:]))
    if roll > 0.97:
        return block(mutate(random, head + body))
    return mutate(random, packet) if roll > 0.95 else packet


def gateway(random):
    """Nothing raises, the gateway writes only whole packets, and the books still balance."""
    rig = Rig()
    for _ in range(CONNECTIONS):
        account, name = random.choice(list(NAMES.items()))
        login = soup.login_request(name, "password", sequence=0)
        first_ref = min(rig.ledger.account(account).last_ref + 1, codes.FIRST_CARRIED_REF)
        sent = mutate(random, login) if random.random() < 0.2 else login
        sent += b"".join(_packet(random, first_ref + index) for index in range(12))
        wire = Transport()
        connection = rig.port.connect(wire, "client:1", 0)
        for piece in pieces(random, sent):
            connection.on_data(piece, 0)
            rig.settle()
        assert not connection.stalled
        yield "closed" if connection.state == states.CLOSED else "served"
        connection.on_closed()
        rig.settle()
        at = 0
        while at < len(wire.unread):
            at = soup.packet_end(wire.unread, at)
            assert at
    check_state(rig.ledger)


def appendages(random):
    """Each is taken whole, or has a rejection with a name."""
    for _ in range(100):
        appendage = _appendage(random)
        options = parse_options(appendage)
        assert options.rejection in rejections.NAMES if options.rejection else options.appendage == appendage
        yield "rejected" if options.rejection else "taken"
