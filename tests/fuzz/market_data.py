"""Market data as a reader may get it: ITCH from the network or from a file of any kind, and LOBSTER files."""

import gzip
import io
import tempfile
from functools import cache
from pathlib import Path

import dpkt

from gapless.domain.ledger import Ledger
from gapless.errors import Refusal
from gapless.roles.feed.translator import ItchSink, Translator
from gapless.tools.loadgen import recording
from gapless_protocol import mold
from gapless_protocol.marketdata import files, messages
from gapless_protocol.marketdata.books import Books
from tests.fuzz.mutation import mutate, mutate_block, venue
from tests.simulation.witness import split


class Recorder(ItchSink):
    def __init__(self):
        self.blocks = b""

    def begin_session(self, session, new_day):
        pass

    def end_session(self):
        pass

    def publish(self, blocks, count):
        self.blocks += blocks


@cache
def _messages():
    recorder, reports = Recorder(), b"".join(venue().witness.stream)
    translator = Translator(Ledger(), recorder, 0, 0)
    translator.deliver(reports, 0, len(reports), 1)
    translator.flush()
    return split(recorder.blocks)


def itch_messages(random):
    """The books take any whole block and stay sound. Decoding gives a message or a ValueError."""
    books = Books()
    for message in _messages():
        data = mutate_block(random, [message]) if random.random() < 0.1 else message
        books.deliver(data, 0, len(data), books.seq + 1)
        if data != message:
            try:
                yield messages.decode(data) and "decoded"
            except ValueError:
                yield "refused"
    for book in books.symbols.values():
        assert all(0 < count <= shares for side in (book.bids, book.asks) for _, shares, count in side.top(1_000))


def _capture(blocks, writer_class):
    out = io.BytesIO()
    writer = writer_class(out)
    for datagram in mold.datagrams(b"SESSION001", 1, blocks, 300):
        udp = dpkt.udp.UDP(data=datagram, ulen=8 + len(datagram))
        writer.writepkt(bytes(dpkt.ethernet.Ethernet(data=dpkt.ip.IP(p=dpkt.ip.IP_PROTO_UDP, data=udp))), ts=1)
    return out.getvalue()


@cache
def _files():
    blocks = b"".join(_messages()[:40])
    return blocks, _capture(blocks, dpkt.pcap.Writer), _capture(blocks, dpkt.pcapng.Writer)


def itch_files(random):
    """BinaryFILE, pcap and pcapng, plain or gzipped: whole messages, or a FileError."""
    for whole in _files():
        plain = mutate(random, whole)
        packed = gzip.compress(plain, mtime=0), mutate(random, gzip.compress(whole, mtime=0))
        with tempfile.NamedTemporaryFile() as file:
            file.write(random.choice((plain, plain, *packed)))
            file.flush()
            try:
                for _, blocks in files.read_blocks(file.name, [].append):
                    assert not any(messages.objection(blocks, at) for at in messages.starts(blocks))
                yield "read"
            except files.FileError:
                yield "refused"


def lobster_files(random):
    """Steps that compiled code can hold, or a Refusal."""
    rows = [
        f"{34_200 + index / 7:.9f},{random.choice((1, 1, 1, 2, 3, 4, 5))},{random.randint(1, 9)},"
        f"{random.randint(1, 500)},{random.randint(1, 9) * 100_000},{random.choice((1, -1))}\n"
        for index in range(20)
    ]
    with tempfile.NamedTemporaryFile() as file:
        file.write(mutate(random, "".join(rows).encode()))
        file.flush()
        try:
            assert all(0 <= cell < 2**32 for cell in recording.read(Path(file.name), 3).steps)
            yield "read"
        except Refusal:
            yield "refused"
