"""Packed records, and files that bypass the page cache, give back the very bytes that they were given."""

import errno
import os
import random

import pytest
from librt.strings import BytesWriter
from xxhash import xxh3_64_digest

from gapless.domain import snapshot
from gapless.domain.codecs import journal
from gapless.engine.replication import messages
from gapless.engine.replication.replica import Replica
from gapless.errors import Refusal
from gapless.journal import file_io, packing
from gapless.journal.disk import Directory
from gapless.journal.reader import Reader
from gapless.journal.writer import Writer
from tests.journal.venue import Journaled, audited


@pytest.fixture(scope="module")
def venue(tmp_path_factory):
    venue = Journaled(tmp_path_factory.mktemp("traded"))
    venue.trade_at_random(600)
    return venue


def records_in(disk):
    reader = Reader(disk)
    reader.seek(1)
    return list(iter(reader.next, None))


def test_orders_are_stored_packed_and_match_again(venue):
    packed = [record for record in records_in(venue.disk) if journal.record_is_packed(record.stored, 0)]
    whole_bytes = sum(len(record.commands()) + len(record.reports()) for record in packed)
    assert len(packed) > 300
    assert sum(len(record.stored) - journal.RECORD_SIZE for record in packed) < 0.75 * whole_bytes
    assert audited(venue.path, rematch=True).trades > 0


def test_a_record_is_read_as_it_was_written_whatever_it_holds(venue, tmp_path):
    chance, written = random.Random(1), []
    writer = Writer(Directory(tmp_path), 0, 1 << 20, durable=False)
    for record in records_in(venue.disk) * 12:
        parts = [bytearray(record.commands()), bytearray(record.reports())]
        part = chance.choice(parts)
        if chance.random() < 0.1:
            del part[chance.randrange(len(part)) :]
        else:
            part[chance.randrange(len(part))] = chance.choice((0, 1, 4, chance.randrange(256)))
        written.append((bytes(parts[0]), bytes(parts[1])))
        writer.append(*written[-1], 1, record.time_ns(), record.zone())
        writer.commit()
    assert [(record.commands(), record.reports()) for record in records_in(writer.disk)] == written


def test_a_term_starts_with_a_record_that_any_release_reads(venue):
    first = records_in(venue.disk)[0]
    kept, out = BytesWriter(), BytesWriter()
    assert not packing.pack(first.commands(), first.reports(), first.time_ns(), first.zone(), kept, out)


def test_a_standby_stores_and_confirms_only_records_that_arrive_whole(venue, tmp_path):
    data = b"".join(record.stored + xxh3_64_digest(record.stored) for record in records_in(venue.disk))
    replica, confirmed, last_seq = Replica(Directory(tmp_path, direct=True), 1 << 20, print), [], venue.ledger.seq
    for wrong in (data[:-1], data[1:], data + data, data[:-20] + bytes([data[-20] ^ 1]) + data[-19:]):
        with pytest.raises(Refusal, match="arrived damaged"):
            replica.on_records(messages.Records(wrong, last_seq, 0), confirmed.append)
    replica.on_records(messages.Records(data, last_seq, 0), confirmed.append)
    assert (confirmed, records_in(replica.disk)[-1].last_seq) == ([last_seq], last_seq)
    assert snapshot.dump(replica.young_orders.build_all()) == snapshot.dump(venue.ledger)


@pytest.mark.parametrize("is_refused", [False, True])
def test_appended_bytes_are_read_back_with_or_without_direct_files(tmp_path, monkeypatch, is_refused):
    def refuse(*arguments):
        raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))

    monkeypatch.setattr(file_io, "BUFFER_BYTES", 4 * file_io.BLOCK_BYTES)
    if is_refused:
        monkeypatch.setattr(os, "preadv", refuse)
    chance, disk, size, data = random.Random(2), Directory(tmp_path, direct=True), 1_000_000, b""
    disk.allocate("file", size, zero_fill=True)
    appender, follower, cached = disk.open_to_append("file", False), disk.open("file"), Directory(tmp_path).open("file")
    assert not (is_refused and isinstance(appender, file_io.DirectFile))
    for _ in range(40):
        for _ in range(chance.randint(1, 3)):
            part = chance.randbytes(chance.choice((1, 100, 4_096, -len(data) % 4_096, 5_000, 35_000)))
            appender.write(len(data), part)
            data += part
        appender.sync()
        start = chance.randrange(len(data))
        for reader in (follower, cached):
            assert reader.read(start, len(data) - start + 5_000) == data[start:] + bytes(5_000)
    assert follower.read(0, 2 * size) == data.ljust(follower.size(), b"\0")
