from ipaddress import IPv4Network
from typing import Annotated

from gapless.config.fields import Section, address, doc


class FeedSettings(Section, frozen=True):
    """Public market data."""

    enabled: Annotated[bool, doc("whether there is a feed; `gapless up` then runs it")] = True
    group: Annotated[str, address("where MoldUDP64 goes: a multicast group, or one reader")] = "239.255.17.2:17012"
    interface: Annotated[
        str, doc('the local address that multicasts; "" follows [stream], so none is sent in its unicast mode')
    ] = ""
    requests: Annotated[str, address("ITCH re-requests")] = "127.0.0.1:17013"
    glimpse: Annotated[str, address("GLIMPSE snapshots")] = "127.0.0.1:17014"
    soup: Annotated[str, address("ITCH over SoupBinTCP")] = "127.0.0.1:17015"
    lookups: Annotated[str, address("lookups of reference data and depth")] = "127.0.0.1:17016"
    control: Annotated[str, address("calls from the web API, and a sandbox's faults; else closed")] = "127.0.0.1:17017"
    metrics: Annotated[str, address("metrics and health")] = "127.0.0.1:17019"
    request_networks: Annotated[
        str, doc('whose re-requests are answered beside loopback\'s, such as "10.1.0.0/16, 192.0.2.7"')
    ] = ""
    requests_per_s: Annotated[int, doc("re-requests answered for one address", ge=10, le=1_000_000)] = 2_000
    max_readers: Annotated[int, doc("TCP connections at once; another host gets a quarter", ge=4, le=20_000)] = 1_024
    kept_sessions: Annotated[int, doc("how many sessions' ITCH files stay in feed/", ge=2, le=100_000)] = 7
    file_kb: Annotated[
        int, doc("a session goes on in a new ITCH file at this size, and keeps two", ge=16, le=1 << 32)
    ] = 1_048_576
    checkpoint_reports: Annotated[int, doc("reports between checkpoints", ge=1, le=10**10)] = 2_000_000
    trades_mb: Annotated[int, doc("how much of feed/trades.db single trades may take", ge=1, le=1 << 24)] = 1_024
    lookup_delay_ms: Annotated[int, doc("for tests: holds each reply back after taking it", ge=0, le=600_000)] = 0

    def __post_init__(self) -> None:
        try:
            self.networks()
        except ValueError as error:
            raise ValueError(f"request_networks: {error}; allowed: networks such as 10.1.0.0/16") from None

    def networks(self) -> list[IPv4Network]:
        return [IPv4Network(text) for text in self.request_networks.replace(",", " ").split()]
