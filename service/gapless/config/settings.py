"""Every setting, with its default and its bounds."""

import math
from typing import Annotated, Literal

from gapless.config.admin import (
    VENUE_SCHEDULE,
    AdminSettings,
    AssetSettings,
    InstrumentSchedule,
    InstrumentSettings,
    ScheduleSettings,
)
from gapless.config.cluster import ClusterSettings
from gapless.config.feed import FeedSettings
from gapless.config.fields import ADDRESSES, Section, address, doc, multicast
from gapless.config.fix import FixSettings
from gapless.config.view import ViewSettings
from gapless.config.web import WebSettings

MAX_RING = 1 << 24
HOUR_S = 3_600
MAX_KEEP_HOURS = 1_000_000


def _require_power_of_two(name: str, size: int) -> None:
    if size & (size - 1):
        raise ValueError(f"{name} is {size}; allowed: a power of two, such as {1 << size.bit_length()}")


class EngineSettings(Section, frozen=True):
    """Matching and the journal."""

    listen: Annotated[str, address("commands (TCP) and unicast subscriptions (UDP)")] = "127.0.0.1:17002"
    metrics: Annotated[str, address("metrics and health")] = "127.0.0.1:17003"
    cpu: Annotated[int, doc("the engine's core, which the other roles avoid; -1 for none", ge=-1, le=4095)] = -1
    segment_kb: Annotated[int, doc("the size of a journal file", ge=16, le=1 << 20)] = 65_536
    grace_ms: Annotated[
        int, doc("how long a gateway may be gone before cancel-on-disconnect fires", ge=100, le=3_600_000)
    ] = 5_000


class ArchiverSettings(Section, frozen=True):
    """The engine's child process: re-requests and checkpoints."""

    listen: Annotated[str, address("re-requests (UDP) and ranges of reports (TCP)")] = "127.0.0.1:17011"
    metrics: Annotated[str, address("metrics and health")] = "127.0.0.1:17004"
    checkpoint_reports: Annotated[int, doc("reports between checkpoints", ge=1, le=10**10)] = 4_000_000
    keep_days: Annotated[
        int, doc("trading days to keep in the journal, today included; 0 keeps all", ge=0, le=100_000)
    ] = 0
    keep_hours: Annotated[
        float, doc("older reports are pruned, even those of today; 0 sets no age", ge=0, le=MAX_KEEP_HOURS)
    ] = 0.0
    archive: Annotated[str, doc("a directory to which pruned segments move; if empty they are deleted")] = ""

    def pruning_interval_s(self) -> float:
        """How often to prune by age, and so to write checkpoints, since nothing after the older one can go."""
        return min(max(self.keep_hours * HOUR_S / 4, 1), HOUR_S) if self.keep_hours else math.inf


class StreamSettings(Section, frozen=True):
    """How reports travel from the engine to the other roles."""

    mode: Annotated[Literal["multicast", "unicast"], doc("unicast is for networks without multicast")] = "multicast"
    group: Annotated[str, multicast("where reports are multicast")] = "239.255.17.1:17010"
    interface: Annotated[str, doc("this host's address or name on the network that carries multicast")] = "127.0.0.1"
    ttl: Annotated[int, doc("how many hops multicast may travel", ge=0, le=255)] = 1
    datagram_bytes: Annotated[
        int, doc("the largest datagram; below 1472 means large on loopback and 1472 elsewhere", ge=0, le=65_000)
    ] = 0
    reorder_ring: Annotated[int, doc("reports kept behind a hole; a power of two", ge=1, le=MAX_RING)] = 65_536
    drain_ms: Annotated[int, doc("how often the feed reads reports", ge=1, le=1_000)] = 4

    def __post_init__(self) -> None:
        _require_power_of_two("reorder_ring", self.reorder_ring)


class GatewaySettings(Section, frozen=True):
    """Order entry."""

    listen: Annotated[str, address("SoupBinTCP and OUCH")] = "127.0.0.1:17000"
    metrics: Annotated[str, address("metrics and health")] = "127.0.0.1:17001"
    control: Annotated[str, address("withdrawals and status, for the other roles")] = "127.0.0.1:17006"
    tls_certificate: Annotated[str, doc("a PEM certificate chain, which turns TLS on")] = ""
    tls_key: Annotated[str, doc("the certificate's private key, unless its file holds it")] = ""
    update_buffer: Annotated[int, doc("reports kept to fast-forward snapshots; a power of two", ge=1, le=MAX_RING)] = (
        131_072
    )
    max_connections: Annotated[int, doc("connections at once", ge=1, le=20_000)] = 10_000
    max_anonymous: Annotated[int, doc("connections that have not sent a login yet", ge=1, le=20_000)] = 2_048
    login_timeout_ms: Annotated[int, doc("to send a login, and again to get its answer", ge=10, le=600_000)] = 10_000
    idle_timeout_ms: Annotated[int, doc("how long a client may be silent", ge=10, le=3_600_000)] = 30_000
    max_unsent_kb: Annotated[int, doc("what a client may leave unread before it is cut off", ge=64, le=1 << 21)] = 8_192
    void_requests_per_s: Annotated[
        int, doc("requests that change nothing, for each account, beyond a burst", ge=1, le=1_000_000)
    ] = 32
    stale_order_ms: Annotated[
        int, doc("how long an order may wait for an engine that is down before it is rejected", ge=100, le=3_600_000)
    ] = 10_000
    start_of_day_event: Annotated[bool, doc("open each account's day with OUCH's System Event S")] = False

    def __post_init__(self) -> None:
        _require_power_of_two("update_buffer", self.update_buffer)


class SharedMemorySettings(Section, frozen=True):
    """Order entry and the feed for programs on this host, without the kernel's network stack."""

    directory: Annotated[str, doc('turns it on: where its Unix sockets are made, such as "shm"')] = ""
    max_connections: Annotated[int, doc("to a gateway or a feed, for each partition", ge=1, le=1_024)] = 64


class AccountsSettings(Section, frozen=True):
    """Credentials, and a snapshot for each login."""

    listen: Annotated[str, address("where gateways ask")] = "127.0.0.1:17007"
    metrics: Annotated[str, address("metrics and health")] = "127.0.0.1:17008"
    copies: Annotated[str, doc('the other copies of this service, such as "b:17007,c:17007"', pattern=ADDRESSES)] = ""
    built_in: Annotated[bool, doc("false keeps `gapless up` from starting it, so that yours can listen")] = True
    hash_cost: Annotated[int, doc("new passwords are hashed by scrypt with N = 2 ** this", ge=4, le=17)] = 13
    reply_delay_ms: Annotated[int, doc("for tests: holds each snapshot back after taking it", ge=0, le=600_000)] = 0
    lag_ms: Annotated[int, doc("for tests: applies reports this much later", ge=0, le=60_000)] = 0


class Settings(Section, frozen=True):
    version: Annotated[Literal[1], doc("of this file's format")] = 1
    topology: Annotated[
        Literal["split", "colocated"], doc("colocated runs the gateway inside the engine's process")
    ] = "split"
    ack: Annotated[
        Literal["disk", "memory", "standby"],
        doc("an acknowledged order survives a crash (memory), power loss (disk) or the loss of the host (standby)"),
    ] = "disk"
    busy_poll: Annotated[bool, doc("the engine and the gateway each spin on a core instead of sleeping")] = False
    reserve_orders: Annotated[
        int, doc("open orders for which the engine and the gateway take memory at the start", ge=0, le=10_000_000)
    ] = 16_384
    lock_memory: Annotated[bool, doc("keeps the engine and the gateway out of swap")] = False
    sandbox: Annotated[bool, doc("lets `gapless loadgen` create and fund accounts")] = False
    timezone: Annotated[str, doc('the venue\'s time zone, such as "America/New_York"')] = "UTC"
    partitions: Annotated[int, doc("engines, each with its own instruments; it can grow, not shrink", ge=1, le=16)] = 1
    partition_port_step: Annotated[int, doc("partition n adds n times this to each port", ge=1, le=4_000)] = 100
    bind: Annotated[str, doc("if set, every listener binds this host instead of the one in its address")] = ""
    http_hosts: Annotated[
        str, doc('names that HTTP requests may carry in Host or Origin, such as a proxy\'s: "a.example,b.example"')
    ] = ""
    engine: EngineSettings = EngineSettings()
    archiver: ArchiverSettings = ArchiverSettings()
    stream: StreamSettings = StreamSettings()
    gateway: GatewaySettings = GatewaySettings()
    shared_memory: SharedMemorySettings = SharedMemorySettings()
    fix: FixSettings = FixSettings()
    accounts: AccountsSettings = AccountsSettings()
    admin: AdminSettings = AdminSettings()
    schedule: ScheduleSettings = ScheduleSettings()
    feed: FeedSettings = FeedSettings()
    view: ViewSettings = ViewSettings()
    web: WebSettings = WebSettings()
    cluster: ClusterSettings = ClusterSettings()
    assets: tuple[AssetSettings, ...] = ()
    instruments: tuple[InstrumentSettings, ...] = ()
    schedules: tuple[InstrumentSchedule, ...] = ()

    def __post_init__(self) -> None:
        names = [VENUE_SCHEDULE, *(schedule.name for schedule in self.schedules)]
        if len(set(names)) < len(names):
            raise ValueError(f"two schedules have one name; allowed: each name once, and not {VENUE_SCHEDULE!r}")

    def is_durable(self) -> bool:
        """Whether each commit syncs. The journal then bypasses the page cache."""
        return self.ack != "memory"


def roles_to_run(settings: Settings) -> list[str]:
    wanted = {
        "engine": True,
        "accounts": settings.accounts.built_in,
        "gateway": settings.topology == "split",
        "feed": settings.feed.enabled,
        "view": settings.view.enabled and settings.feed.enabled,
        "web": settings.web.enabled,
    }
    return [role for role, is_wanted in wanted.items() if is_wanted]
