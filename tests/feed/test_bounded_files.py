"""A session that never ends keeps two files, and says so to whoever asks for older messages."""

import asyncio

import pytest

from gapless.journal.disk import Directory
from gapless.roles.feed.message_store import MessageStore, StoreError
from gapless.roles.feed.mold_server import Rewinder
from gapless_protocol import mold
from gapless_protocol.marketdata.connection import SessionGoneError, connect
from gapless_protocol.marketdata.reader import FeedReader
from tests.feed.test_live import Venue
from tests.feed.test_serving import LOCAL, request

SESSION = "SESSION001"
FILE_BYTES = 3_000


def message(seq):
    return (4 + seq % 3).to_bytes(2) + seq.to_bytes(4 + seq % 3)


def fill(store, count):
    """Returns the count and size after each burst."""
    marks = []
    while store.count < count:
        store.append(b"".join(map(message, range(store.count + 1, store.count + 91))), 90)
        store.bound(FILE_BYTES)
        marks.append((store.count, store.size))
    return marks


def has_true_numbers(store):
    seqs = range(store.oldest.seq, store.count + 1)
    return all(store.read(store.offset(seq), 100, 1) == (message(seq), 1) for seq in seqs)


def test_two_files_stay_and_a_rerequest_for_less_names_the_oldest_message(tmp_path):
    store = MessageStore(Directory(tmp_path), SESSION)
    fill(store, 3_000)
    assert sorted(tmp_path.iterdir()) == sorted(store.paths)
    assert FILE_BYTES <= sum(path.stat().st_size for path in tmp_path.glob("*.itch")) < 2.5 * FILE_BYTES
    assert has_true_numbers(store)
    rewinder, oldest = Rewinder({SESSION: store}, [], 10_000), store.oldest.seq
    assert rewinder.answer(request(oldest - 1), LOCAL, 0) == mold.header(SESSION.encode(), oldest, 0)
    assert rewinder.answer(request(oldest), LOCAL, 0) == request(oldest) + message(oldest)


def test_a_restart_goes_on_from_any_checkpoint_even_one_whose_file_is_gone(tmp_path):
    for index in range(0, 22, 2):
        disk = Directory(tmp_path / str(index))
        disk.create()
        marks = fill(MessageStore(disk, SESSION), 1_900)
        store = MessageStore(disk, SESSION, *marks[index])
        assert has_true_numbers(store)
        assert fill(store, 1_900) == marks[index + 1 :]
        assert has_true_numbers(store)
        assert sorted(disk.root.iterdir()) == sorted(store.paths)
    store.paths[0].write_bytes(b"")
    with pytest.raises(StoreError, match="shorter"):
        MessageStore(disk, SESSION, *marks[-1])


async def test_a_replay_past_the_bound_is_refused_with_the_reason_and_glimpse_still_gives_a_start(make_exchange):
    venue = Venue(make_exchange, file_kb=16)
    async with asyncio.timeout(60):
        while not any(venue.directory.glob("*-*.itch")) or any(venue.directory.glob("?" * 10 + ".itch")):
            await asyncio.to_thread(venue.trade, 100)
            await asyncio.sleep(0.1)
    with pytest.raises(SessionGoneError, match=r"messages before \d+ were pruned; start from a GLIMPSE snapshot"):
        async with connect(venue.addresses.soup, "", 1):
            pass
    async with FeedReader(venue.only("soup", "glimpse")) as following:
        await venue.reaches_the_engine(following)


def test_a_reader_whose_rerequest_is_past_the_bound_takes_a_new_snapshot():
    following = FeedReader()
    following._first_seq = 1
    following._enter_session(SESSION, 5)
    following.on_datagram(mold.header(SESSION.encode(), 900, 0), is_group=False)
    assert (following.session, following._first_seq) == ("", None)
    assert "messages before 900 were pruned" in following.problem
