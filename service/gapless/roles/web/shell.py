"""The web role: wires the calls to their sources, and opens the port."""

from gapless.roles.web.callers import IDLE_S, Callers
from gapless.roles.web.calls import Calls
from gapless.roles.web.connections import SWEEP_S
from gapless.roles.web.dispatch import Dispatcher
from gapless.roles.web.gateways import Gateways
from gapless.roles.web.history import History
from gapless.roles.web.limits import Limits
from gapless.roles.web.market.wiring import add_market_data
from gapless.roles.web.queries import Queries
from gapless.roles.web.rest import Rest
from gapless.roles.web.trading import Trading
from gapless.roles.web.venue import Venue
from gapless.roles.web.websocket_api import WebSocketApi
from gapless.rpc.web_keys import WebKeys
from gapless.runtime.role import Role

TIMER_S = 0.25


async def start(role: Role) -> None:
    settings = role.home.settings.web
    metrics = role.serve_metrics(settings.metrics)
    tls = role.tls(settings.tls_certificate, settings.tls_key)
    calls, limits = Calls(), Limits(settings)
    venue = Venue()
    add_market_data(role, calls, venue, limits, metrics)

    gateways = Gateways(role.home, venue)
    callers = Callers(WebKeys(role.home), gateways)
    dispatcher = Dispatcher(callers, limits)
    Trading(venue, limits).add_to(calls)
    Queries(venue, History(role.home), limits).add_to(calls)
    calls.sockets["ws-api"] = WebSocketApi(calls, dispatcher, venue).serve
    for address in gateways.addresses:
        role.spawn(gateways.keep_linked(address))
    role.every(TIMER_S, gateways.on_timer)
    role.every(IDLE_S, callers.sweep)
    role.checks.append(lambda: "" if gateways.ready() else "no gateway can be reached")

    rest = Rest(role.home.settings, calls, dispatcher)
    connections = rest.connections
    metrics.counter("web_requests", "Calls, over REST and WebSocket", lambda: dispatcher.requests)
    metrics.counters("web_errors", "Calls that failed", "code", lambda: dispatcher.errors)
    metrics.gauge("web_gateways", "Gateways that it has a link to", lambda: len(gateways.ready()))
    metrics.gauge("web_sessions", "Keys in use", lambda: sum(caller.is_open for caller in callers.all.values()))
    metrics.gauge("web_connections", "Open connections", lambda: len(connections))
    metrics.counters("web_disconnects", "Connections cut off", "reason", lambda: connections.cut)
    role.every(SWEEP_S, connections.sweep)
    await role.listen(settings.listen, connections, tls, connections.silent, is_shared=settings.share_port)
    await gateways.reached.wait()
