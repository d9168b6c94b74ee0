import ipaddress
import re
from typing import Annotated

from gapless.config.fields import ADDRESSES, Section, address, doc

ORIGIN = re.compile(r"https?://[a-z0-9.:\[\]-]+")


class WebSettings(Section, frozen=True):
    """The web API for trading and market data."""

    enabled: Annotated[bool, doc("whether `gapless up` runs the web API")] = False
    listen: Annotated[str, address("REST and WebSocket")] = "127.0.0.1:17090"
    metrics: Annotated[str, address("metrics and health")] = "127.0.0.1:17091"
    share_port: Annotated[bool, doc("lets several processes, each with its own `metrics`, listen there")] = False
    gateways: Annotated[
        str,
        doc('each gateway\'s control, such as "a:17006,b:17006"; "" is gateway.control', pattern=ADDRESSES),
    ] = ""
    tls_certificate: Annotated[str, doc("a PEM certificate chain, which turns TLS on")] = ""
    tls_key: Annotated[str, doc("the certificate's private key, unless its file holds it")] = ""
    cors_origins: Annotated[str, doc('sites whose pages may call it, such as "https://a.example"')] = ""
    proxies: Annotated[str, doc('networks whose X-Forwarded-For is believed, such as "10.0.0.0/24"')] = ""
    max_connections: Annotated[int, doc("connections at once, in each process", ge=1, le=50_000)] = 10_000
    weight_per_minute: Annotated[
        int, doc("request weight for each account, and for each address's unsigned requests", ge=1, le=10**9)
    ] = 120_000
    orders_per_10s: Annotated[int, doc("new orders for each account", ge=1, le=10**9)] = 1_000_000
    timeout_ms: Annotated[int, doc("after this long, an order's outcome is said to be unknown", ge=10, le=600_000)] = (
        8_000
    )

    def __post_init__(self) -> None:
        if not all(ORIGIN.fullmatch(origin) for origin in self.origins()):
            raise ValueError('cors_origins is malformed; allowed: origins such as "https://a.example", with no path')
        try:
            self.proxy_networks()
        except ValueError:
            raise ValueError('proxies is malformed; allowed: networks such as "10.0.0.0/24"') from None

    def origins(self) -> set[str]:
        return {origin.rstrip("/") for origin in self.cors_origins.lower().replace(",", " ").split()}

    def proxy_networks(self) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
        return [ipaddress.ip_network(network) for network in self.proxies.replace(",", " ").split()]
