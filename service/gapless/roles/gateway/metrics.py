"""The gateway's metrics."""

from gapless.ports.ouch.port import OuchPort
from gapless.roles.gateway.logins import LoginQueue
from gapless.runtime.metrics import Metrics
from gapless_protocol import rejections


def add_metrics(metrics: Metrics, port: OuchPort, logins: LoginQueue) -> None:
    core, connections, updates = port.partition, port.connections, port.partition.updates

    def rejections_by_name() -> dict[str, int]:
        counted = dict(core.rejections)
        usual = {rejections.INSUFFICIENT_FUNDS: 0, rejections.INVALID_PRICE: 0, rejections.HALTED: 0}
        return {rejections.NAMES[reason]: count for reason, count in (usual | counted).items()}

    def fix_connections() -> int:
        return sum(each.key_kind == "fix" for each in connections.all)

    def throttled() -> int:
        return sum(each.is_logged_in and bool(core.throttle.cause(each)) for each in connections.stalled)

    metrics.gauge("sequence", "The last report that this role has applied", lambda: core.ledger.seq)
    metrics.gauge("connections", "Open client connections", lambda: len(connections.all))
    metrics.gauge("fix_connections", "Open client connections that speak FIX", fix_connections)
    metrics.gauge("stalled_connections", "Connections that are not being read", lambda: len(connections.stalled))
    metrics.gauge("throttled_connections", "Connections that wait for their budget", throttled)
    metrics.gauge("commands_in_flight", "Commands that the engine has not answered", core.outbox.in_flight)
    metrics.counter("client_messages", "Requests taken from clients", lambda: connections.messages)
    metrics.counter("logins", "Logins accepted", lambda: connections.logins)
    metrics.counter("delayed_logins", "Logins that waited, as their name logs in so often", lambda: logins.delayed)
    metrics.counter("abandoned_logins", "Logins that ended before they were checked", lambda: logins.abandoned)
    metrics.counter("snapshot_requests", "Requests to the account service", lambda: logins.asked)
    metrics.counter("snapshot_replayed_reports", "Buffered reports replayed onto snapshots", lambda: updates.replayed)
    metrics.counter("snapshot_resyncs", "Snapshots older than the update buffer", lambda: updates.resyncs)
    metrics.counter("snapshot_waits", "Snapshots newer than the gateway's stream", lambda: updates.waits)
    metrics.counter("replayed_messages", "Messages sent again to clients that resumed", lambda: core.replayed_messages)
    metrics.counters("rejections", "Orders rejected", "reason", rejections_by_name)
    metrics.counters("disconnects", "Connections closed by the gateway", "reason", lambda: connections.disconnects)
    metrics.histogram("ack_seconds", "From reading a message to the write of its answer", core.in_flight.ack_times)
    metrics.histogram("snapshot_age_reports", "How far a snapshot was behind on arrival", updates.snapshot_ages)
