"""The gateway's metrics."""

from gapless.ports.ouch.core import Gateway
from gapless.runtime.metrics import Metrics
from gapless_protocol import rejections


def add_metrics(metrics: Metrics, core: Gateway) -> None:
    sessions, logins, replays = core.sessions, core.logins, core.replays

    def rejections_by_name() -> dict[str, int]:
        counted = dict(core.rejections)
        usual = {rejections.INSUFFICIENT_FUNDS: 0, rejections.INVALID_PRICE: 0, rejections.HALTED: 0}
        return {rejections.NAMES[reason]: count for reason, count in (usual | counted).items()}

    metrics.gauge("sequence", "The last report that this role has applied", lambda: core.ledger.seq)
    metrics.gauge("connections", "Open client connections", lambda: len(sessions.all))
    metrics.gauge("stalled_connections", "Connections that are not being read", lambda: len(sessions.stalled))
    metrics.gauge("commands_in_flight", "Commands that the engine has not answered", core.outbox.in_flight)
    metrics.counter("client_messages", "OUCH messages taken from clients", lambda: core.messages)
    metrics.counter("logins", "Logins accepted", lambda: replays.logins)
    metrics.counter("snapshot_requests", "Requests to the account service", lambda: logins.requests)
    metrics.counter("snapshot_replayed_reports", "Buffered reports replayed onto snapshots", lambda: logins.replayed)
    metrics.counter("snapshot_resyncs", "Snapshots older than the update buffer", lambda: logins.resyncs)
    metrics.counter("snapshot_waits", "Snapshots newer than the gateway's stream", lambda: logins.waits)
    metrics.counter("replayed_messages", "Messages sent again to clients that resumed", lambda: replays.messages)
    metrics.counters("rejections", "Orders rejected", "reason", rejections_by_name)
    metrics.counters("disconnects", "Connections closed by the gateway", "reason", lambda: sessions.disconnects)
    metrics.histogram("ack_seconds", "From reading a message to the write of its answer", core.flights.ack_times)
    metrics.histogram("snapshot_age_reports", "How far a snapshot was behind on arrival", logins.snapshot_ages)
