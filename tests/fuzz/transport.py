"""What can reach a role's ports: report datagrams, re-requests and link frames."""

import asyncio

from gapless.domain.states import Position
from gapless.rpc.link import Link
from gapless.stream import names
from gapless.stream.seals import COOKIE_BYTES, REQUEST_BYTES, RequestAuthenticator, Seal
from gapless.stream.subscriber import Subscriber
from gapless_protocol import mold
from gapless_protocol.codecs import mold as layout
from gapless_protocol.reorder import Sink
from tests.fuzz.mutation import mutate, overwrite, pieces, venue
from tests.simulation.engine import SECRET
from tests.simulation.witness import split


class Listener(Sink):
    """A subscriber's sink and port."""

    def __init__(self):
        self.heard = []

    def deliver(self, data, start, end, first_seq):
        assert first_seq == len(self.heard) + 1
        assert mold.fit_blocks(data, start, end, end)[0] == end
        self.heard += split(data[start:end])

    def request(self, datagram):
        pass

    fetch = request


def report_datagrams(random, is_encrypted=False):
    """A damaged datagram is dropped. One that was sealed after the damage still yields only whole blocks, in order."""
    stream, head = venue().witness.stream[:60], venue().engine.ledger.position()
    listener, seal, sealed_after = Listener(), Seal(SECRET, "report", is_encrypted), random.random() < 0.5
    subscriber = Subscriber(SECRET, listener, listener, Position(), 16, False, 0)
    subscriber.set_encrypted(is_encrypted)
    subscriber.on_page(head, 1, b"", 0)
    for now_ns in range(0, 10**8, 10**6):
        first = min(max(len(listener.heard) + random.randint(-3, 5), 0), len(stream))
        blocks = stream[first : first + random.randint(0, 4)]
        body = mold.header(names.stream_session(head), first + 1, len(blocks)) + b"".join(blocks)
        datagram = seal.close(body)
        if random.random() < 0.6:
            datagram = seal.close(mutate(random, body)) if sealed_after else mutate(random, datagram)
        malformed = subscriber.malformed
        subscriber.on_datagram(datagram, now_ns)
        subscriber.poll(now_ns)
        yield "dropped" if subscriber.malformed > malformed else "taken"
    assert sealed_after or listener.heard == stream[: len(listener.heard)]


def encrypted_datagrams(random):
    """Reports fare as in clear. A request or a challenge opens only if it is, byte for byte, what was sent."""
    yield from report_datagrams(random, is_encrypted=True)
    authenticator, address = RequestAuthenticator(SECRET, is_encrypted=True), ("follower", 0)
    requests, challenges = Seal(SECRET, "request", True), Seal(SECRET, "challenge", True)
    for _ in range(50):
        request = requests.close(random.randbytes(REQUEST_BYTES))
        damaged = mutate(random, request)
        assert any(authenticator.admit(damaged, address, 0)) == (damaged == request)
        challenge = authenticator.admit(request, address, 0)[1]
        damaged = mutate(random, challenge)
        assert bool(challenges.open(damaged)) == (damaged == challenge)


def rerequests(random):
    """Whatever a request asks for, the answer is nothing, a challenge, or reports under their true numbers."""
    archive, stream = venue().archiver.archive, venue().witness.stream
    seal, address = Seal(SECRET, "request"), ("follower", 0)
    challenge = archive.on_request(seal.close(mold.header(bytes(10), 1, 1) + bytes(COOKIE_BYTES)), address, 0)
    cookie = Seal(SECRET, "challenge").open(challenge)
    for _ in range(50):
        header = overwrite(random, mold.header(bytes(10), random.randint(1, len(stream)), random.randint(0, 30)))
        request = seal.close(header + cookie)
        reply = archive.on_request(mutate(random, request) if random.random() < 0.2 else request, address, 0)
        body = Seal(SECRET, "report").open(reply)
        blocks = split(body, len(header))
        if blocks:
            first = layout.header_sequence(body, 0)
            assert mold.is_well_formed(body, len(body))
            assert blocks == stream[first - 1 : first - 1 + len(blocks)]
        yield "answered" if blocks else "unanswered"


class Peer(Link):
    """A link that is its own transport."""

    def __init__(self, is_server):
        super().__init__(SECRET, "fuzz", is_server)
        self.written, self.frames, self.shut = b"", [], False
        self.connection_made(self)

    def on_frame(self, frame):
        self.frames.append(frame)

    def write(self, data):
        self.written += data

    def is_closing(self):
        return self.shut

    def get_extra_info(self, name):
        return None

    def _refuse(self, cause):
        self.shut = True

    def pass_to(self, other, random, damage=lambda data: data):
        """Returns whether the bytes arrived as they were sent."""
        data, self.written = self.written, b""
        damaged = damage(data)
        for piece in pieces(random, damaged):
            other.data_received(piece)
        return damaged.startswith(data)


async def _converse(random):
    client, server = Peer(False), Peer(True)
    stage = random.randrange(4)  # at which the client's bytes are damaged; the last is none

    def damage_at(now):
        return lambda data: mutate(random, data) if now == stage else data

    client.pass_to(server, random, damage_at(0))
    server.pass_to(client, random)
    proof_intact = client.pass_to(server, random, damage_at(1))
    assert proof_intact or not server.is_open
    frames = [random.randbytes(random.choice((0, 1, 70, 3_000))) for _ in range(5)]
    for frame in frames:
        client.send(frame)
    client.pass_to(server, random, damage_at(2))
    assert server.is_open or not server.frames
    assert stage < 3 or server.frames == frames
    for peer in (client, server):
        peer.connection_lost(None)
    return "refused" if server.shut else "open" if server.is_open else "waiting"


def link_frames(random):
    """A link opens only on a true proof, and passes on no frame before. Frames survive any split."""

    async def converse():
        return [await _converse(random) for _ in range(30)]

    return asyncio.run(converse())
