"""Adds market data to the web role."""

from gapless.roles.web.calls import Calls
from gapless.roles.web.limits import Limits
from gapless.roles.web.market.broadcast import Broadcast
from gapless.roles.web.market.feeds import Feeds
from gapless.roles.web.market.queries import Queries
from gapless.roles.web.market.sockets import Sockets
from gapless.roles.web.market.topics import Topics
from gapless.roles.web.venue import Venue
from gapless.runtime.metrics import Metrics
from gapless.runtime.role import Role


def add_market_data(role: Role, calls: Calls, venue: Venue, limits: Limits, metrics: Metrics) -> None:
    feeds, broadcast = Feeds(role), Broadcast(role)
    queries = Queries(venue, feeds, limits)
    sockets = Sockets(broadcast, Topics(venue, feeds, queries), limits)
    calls.add(*queries.calls())
    calls.sockets["ws"] = calls.sockets["stream"] = sockets.serve
    metrics.gauge("web_stream_readers", "Connections for market streams", lambda: sockets.readers)
    metrics.gauge("web_streams", "Market streams that have a reader", lambda: len(broadcast.topics))
    metrics.counter("web_stream_events", "Events of market streams, each counted once", lambda: broadcast.events)
    metrics.counter("web_slow_readers", "Readers of market streams that were cut off", lambda: broadcast.slow_readers)
