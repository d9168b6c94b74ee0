"""What the cluster's logic needs of a process: a clock, tasks, links to other engines, and a log."""

from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple, Protocol

from gapless.config.cluster import ClusterSettings
from gapless.engine.replication.messages import Message
from gapless.runtime.log import Log


class Timing(NamedTuple):
    lease_s: int
    standby_timeout_s: float
    long_pause_s: float  # a process that stood still for longer may have been replaced meanwhile
    long_outage_s: float  # longer than etcd's own elections; after such an outage it may have been restored
    look_s: float = 0.05
    watch_s: float = 0.02
    answer_s: float = 1.0
    retry_s: float = 0.5

    @classmethod
    def of(cls, settings: ClusterSettings) -> "Timing":
        timeout_s = settings.standby_timeout_ms / 1000
        return cls(settings.lease_s, timeout_s, min(max(timeout_s, 0.5), settings.lease_s), settings.lease_s + 3)


class PeerLink(Protocol):
    def tell(self, message: Message) -> None: ...
    def close(self, cause: str) -> None: ...
    def abort(self) -> None: ...
    def is_closed(self) -> bool: ...


OnMessage = Callable[[PeerLink, Message], None]


class Network(Protocol):
    def now_s(self) -> float:
        """A monotonic clock, so a step of the time of day changes no election."""

    async def sleep(self, duration_s: float) -> None: ...
    async def connect(self, name: str, on_message: OnMessage, opening: Message) -> PeerLink | None:
        """None if that engine cannot be reached."""


class Host(Network, Protocol):
    log: Log

    def spawn(self, work: Coroutine[Any, Any, None]) -> None: ...
    async def sleep_until_woken(self, longest_s: float) -> None: ...
    def wake(self) -> None: ...
    def on_settled(self) -> None:
        """The engine follows a leader, or has learnt why it neither leads nor follows."""
