"""The transport scenarios, on the subscriber's core with a clock that the test moves."""

import random

import pytest

from gapless.domain.states import Position
from gapless.stream import names
from gapless.stream.publisher import Publisher
from gapless.stream.seals import RequestAuthenticator, Seal
from gapless.stream.subscriber import Subscriber
from gapless_protocol import mold
from gapless_protocol.codecs import mold as layout
from gapless_protocol.reorder import Sink

SECRET = b"s" * 32
MS = 1_000_000


def head(seq, term=1, identity="TEST"):
    return Position(identity, 0, term, seq)


def blocks(first, last):
    return b"".join(b"\0\4" + seq.to_bytes(4, "big") for seq in range(first, last + 1))


def datagram(first, last, secret=SECRET, **where):
    session = names.stream_session(head(0, **where))
    return Seal(secret, "report").close(mold.header(session, first, last - first + 1) + blocks(first, last))


class Consumer(Sink):
    def __init__(self, last_seq, ring_size=1024):
        self.now_ns = 0
        self.heard, self.requests, self.fetches = [], [], []
        self.core = Subscriber(SECRET, self, self, head(last_seq), ring_size, False, 0)
        self.core.poll(0)
        self.core.on_page(head(last_seq), self.fetches.pop().seq + 1, b"", 0)

    def deliver(self, data, start, end, first_seq):
        numbers = [int.from_bytes(data[at + 2 : at + 6], "big") for at in range(start, end, 6)]
        assert numbers[0] == first_seq
        self.heard += numbers

    def request(self, sealed):
        self.requests.append((layout.header_sequence(sealed, 0), layout.header_count(sealed, 0)))

    def fetch(self, position):
        self.fetches.append(position)

    def receive(self, *datagrams):
        for one in datagrams:
            self.core.on_datagram(one, self.now_ns)
            self.core.poll(self.now_ns)

    def wait(self, ms):
        for _ in range(ms):
            self.now_ns += MS
            self.core.poll(self.now_ns)


def test_reordering_within_the_delay_needs_no_request():
    consumer = Consumer(0)
    consumer.receive(datagram(3, 4), datagram(1, 2), datagram(1, 2))
    consumer.wait(100)
    assert (consumer.heard, consumer.requests) == ([1, 2, 3, 4], [])


def test_one_gap_causes_no_flood_of_requests():
    consumer = Consumer(10)
    consumer.receive(datagram(16, 16))
    consumer.wait(1)
    consumer.receive(*(datagram(seq, seq) for seq in range(17, 216)), datagram(6, 8), datagram(9, 12))
    assert consumer.requests == [(11, 5), (13, 3)]
    consumer.receive(datagram(11, 15))
    assert consumer.heard == list(range(11, 216))


def test_a_heartbeat_reveals_a_lost_last_message_and_the_request_is_repeated():
    consumer = Consumer(41)
    publisher = Publisher(SECRET, names.stream_session(head(0)), 42, 1472)
    publisher.publish(blocks(42, 42), 42, 0)
    consumer.receive(*publisher.heartbeats(5 * MS))
    consumer.wait(6)
    assert consumer.requests == [(42, 1), (42, 1)]
    consumer.receive(datagram(42, 42))
    consumer.wait(1000)
    assert (consumer.heard, len(consumer.requests)) == ([42], 2)


def test_messages_behind_a_gap_are_bounded_and_then_recovered_over_tcp():
    consumer = Consumer(100, ring_size=8192)
    consumer.receive(*(datagram(seq, min(seq + 199, 200_000)) for seq in range(102, 200_001, 200)))
    consumer.wait(60)
    assert (consumer.heard, consumer.core.reorderer.waiting) == ([], 8191)
    assert consumer.core.reorderer.behind() == 199_900
    while consumer.fetches:
        first = consumer.fetches.pop().seq + 1
        consumer.core.on_page(head(200_000), first, blocks(first, min(first + 50_000, 200_000)), consumer.now_ns)
        consumer.wait(1)
    assert consumer.heard == list(range(101, 200_001))


@pytest.mark.parametrize(("first_live", "requests"), [(204, [(201, 3)]), (198, [])])
def test_a_late_joiner_gets_exactly_what_follows_its_snapshot(first_live, requests):
    consumer = Consumer(200)
    consumer.receive(datagram(first_live, 205))
    consumer.wait(1)
    assert consumer.requests == requests
    consumer.receive(datagram(201, 203))
    assert consumer.heard == [201, 202, 203, 204, 205]


def test_stray_cut_and_forged_datagrams_are_counted_and_dropped():
    consumer = Consumer(0)
    whole = datagram(1, 3)
    miscounted = Seal(SECRET, "report").close(mold.header(names.stream_session(head(0)), 1, 4) + blocks(1, 3))
    bad = [*(whole[:size] for size in range(len(whole))), datagram(1, 3, secret=b"x" * 32), miscounted]
    consumer.receive(*bad)
    assert (consumer.heard, consumer.core.malformed) == ([], len(bad))


@pytest.mark.parametrize("where", [{"term": 2}, {"identity": "ELSE"}])
def test_another_term_or_exchange_is_not_believed_until_the_archiver_is_asked(where):
    consumer = Consumer(500)
    consumer.receive(datagram(501, 501, **where))
    consumer.wait(60)
    assert (consumer.heard, consumer.fetches, consumer.core.foreign) == ([], [head(500)], 1)


def test_early_messages_of_an_old_term_are_forgotten():
    consumer = Consumer(10)
    consumer.receive(datagram(12, 12), datagram(11, 11, term=2))
    consumer.core.on_page(head(11, term=2), 11, blocks(11, 11), 0)
    assert (consumer.heard, consumer.core.reorderer.behind()) == ([11], 0)


@pytest.mark.parametrize("seed", range(30))
def test_any_loss_duplication_and_order_gives_one_stream(seed):
    chance = random.Random(seed)
    consumer = Consumer(0, ring_size=chance.choice([1, 4, 64]))
    sent = [datagram(seq, seq + chance.randrange(6)) for seq in range(1, 300) for _ in range(chance.randrange(3))]
    sent = [one for _, one in sorted((index + chance.randrange(20), one) for index, one in enumerate(sent))]
    consumer.receive(*sent, datagram(306, 305))
    for _ in range(5_000):
        consumer.wait(1)
        if consumer.requests:
            first, count = consumer.requests.pop()
            if chance.random() > 0.2:
                consumer.receive(datagram(first, first + min(count, 5) - 1))
    assert consumer.heard == list(range(1, 306))


def test_a_request_sent_again_from_another_address_earns_only_a_smaller_challenge():
    authenticator, requests = RequestAuthenticator(SECRET), Seal(SECRET, "request")
    header = mold.header(b"TEST000001", 1, 100)
    _, challenge = authenticator.admit(requests.close(header + bytes(8)), ("10.0.0.1", 1), 0)
    request = requests.close(header + Seal(SECRET, "challenge").open(challenge))
    assert authenticator.admit(request, ("10.0.0.1", 1), 0) == (header, b"")
    admitted, reply = authenticator.admit(request, ("10.0.0.2", 1), 0)
    assert not admitted
    assert 0 < len(reply) < len(request)


def test_a_long_datagram_with_any_byte_changed_is_refused():
    seal, body = Seal(SECRET, "report"), bytes(range(256)) * 8
    sealed = seal.close(body)
    assert (Seal(SECRET, "report").open(sealed), Seal(SECRET, "request").open(sealed)) == (body, b"")
    assert not any(seal.open(sealed[:at] + bytes([sealed[at] ^ 1]) + sealed[at + 1 :]) for at in range(len(sealed)))
