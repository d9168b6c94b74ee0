"""The changes since one version mend a copy of that version, or of any later one."""

import random

from librt.strings import BytesWriter

from gapless.history.trades.store import Terms
from gapless.roles.feed import book_versions
from gapless.roles.feed.book_versions import BookVersions
from gapless.rpc.market import BookWatch
from gapless_protocol.codecs import itch
from gapless_protocol.marketdata.books import Books
from gapless_protocol.text import pack_symbol

LEVELS = 4


def toggle(books, shown, price):
    """Adds a bid at that price, or deletes the one that is there."""
    out = BytesWriter()
    if price in shown:
        itch.write_header(out, itch.DELETE_SIZE - 2, ord("D"), 1, 0, 0)
        itch.write_delete(out, price)
    else:
        itch.write_header(out, itch.ADD_SIZE - 2, ord("A"), 1, 0, 0)
        itch.write_add(out, price, ord("B"), 7, pack_symbol("AAPL"), price)
    shown ^= {price}
    books.deliver(out.getvalue(), 0, len(out), books.seq + 1)


def test_a_copy_is_mended_or_told_that_it_cannot_be(monkeypatch):
    monkeypatch.setattr(book_versions, "MAX_LEVELS", LEVELS)
    monkeypatch.setattr(book_versions, "KEPT_CHANGES", 6)
    chance, books, shown = random.Random(1), Books(), set()
    versions, copies, outcomes = BookVersions(Terms("AAPL", "AAPL", "USD", 1, 1), "run"), [], set()
    for _ in range(300):
        toggle(books, shown, chance.randint(1, 10))
        versions.update(books.book(1), books.seq)
        copies.append(versions.top(LEVELS))
        assert copies[-1].bids == [(price, 7) for price in sorted(shown, reverse=True)[:LEVELS]]
        since = chance.randrange(max(0, len(copies) - 20), len(copies))
        changes = versions.watch(BookWatch("AAPL", "run", copies[since].version, 0))
        outcomes.add(changes and changes.run)
        for copy in copies[since:] if changes is None or changes.run else ():
            mended = dict(copy.bids) | dict(changes.bids if changes else ())
            assert {price: lots for price, lots in mended.items() if lots} == dict(copies[-1].bids)
    assert outcomes == {None, "", "run"}
    assert not versions.watch(BookWatch("AAPL", "an earlier run", versions.version, 0)).run
