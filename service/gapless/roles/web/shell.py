"""The web role: wires the calls to their sources, and opens the port."""

from gapless.roles.web.calls import Calls
from gapless.roles.web.connections import SWEEP_S
from gapless.roles.web.limits import Limits
from gapless.roles.web.market.wiring import add_market_data
from gapless.roles.web.rest import Rest
from gapless.roles.web.venue import Venue
from gapless.runtime.role import Role


async def start(role: Role) -> None:
    settings = role.home.settings.web
    metrics = role.serve_metrics(settings.metrics)
    calls, limits = Calls(), Limits(settings)
    venue = Venue()
    add_market_data(role, calls, venue, limits, metrics)

    rest = Rest(role.home.settings, calls, limits)
    connections = rest.connections
    metrics.counter("web_requests", "HTTP requests", lambda: rest.requests)
    metrics.counters("web_errors", "HTTP requests that were refused", "code", lambda: rest.errors)
    metrics.gauge("web_connections", "Open connections", lambda: len(connections))
    metrics.counters("web_disconnects", "Connections cut off", "reason", lambda: connections.cut)
    role.every(SWEEP_S, connections.sweep)
    tls = role.tls(settings.tls_certificate, settings.tls_key)
    await role.listen(settings.listen, connections, tls, connections.silent, is_shared=settings.share_port)
