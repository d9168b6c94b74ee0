"""The feed's sockets and metrics, in a running exchange."""

from contextlib import ExitStack

from gapless_protocol import mold
from gapless_protocol.codecs import mold as layout
from gapless_protocol.marketdata import files
from gapless_protocol.marketdata.lookup import LookupClient
from tests.feed.test_live import Venue


async def test_rerequests_past_the_rate_are_answered_later_and_scrapes_change_nothing(make_exchange):
    venue = Venue(make_exchange, requests_per_s=10)
    for _ in range(10):
        venue.trade(50)
        venue.exchange.metric("feed", "gapless_feed_messages")
    await venue.exchange.sync_feed()
    async with LookupClient(venue.addresses.lookups) as client:
        found = await client.lookup("AAPL")
    books = files.read_books(venue.directory / f"{found.session}.itch")
    assert found.trades.volume == books.get("AAPL").trading.volume > 0
    assert venue.exchange.metric("feed", "gapless_feed_messages") == books.seq
    with ExitStack() as sockets:
        asker = venue.addresses.reach_requests(sockets)
        asker.settimeout(10)
        for seq in range(1, 41):
            asker.send(mold.header(found.session.encode(), seq, 1))
        assert sorted(layout.header_sequence(asker.recv(2048), 0) for _ in range(40)) == list(range(1, 41))
