from typing import Annotated, Literal

from gapless.config.fields import Section, address, doc

URLS = r"^(https?://[A-Za-z0-9._-]+:[0-9]{1,5}(,(?=.)|\Z))*\Z"


class ClusterSettings(Section, frozen=True):
    """Failover between hosts, with ack = "standby". One machine needs none of it."""

    etcd: Annotated[str, doc('etcd\'s members, such as "http://a:2379,http://b:2379"', pattern=URLS)] = ""
    etcd_ca: Annotated[str, doc("a PEM file to verify etcd's certificates with")] = ""
    etcd_certificate: Annotated[str, doc("a PEM file with the client certificate and key for etcd")] = ""
    etcd_user: Annotated[str, doc("the user to log in to etcd as, if it has authentication on")] = ""
    etcd_password_file: Annotated[str, doc("a file that holds that user's password")] = ""
    key: Annotated[str, doc("this exchange's prefix in etcd", min_length=1, max_length=200)] = "/gapless"
    listen: Annotated[str, address("where a standby follows this engine; it also names this engine")] = (
        "127.0.0.1:17009"
    )
    lease_s: Annotated[int, doc("how long a silent leader stays the leader", ge=2, le=60)] = 2
    standby_timeout_ms: Annotated[int, doc("how long the standby may hold up a report", ge=50, le=60_000)] = 1_000
    without_standby: Annotated[
        Literal["disk", "wait"], doc("with no standby in sync, acknowledge from the leader's disk, or not at all")
    ] = "disk"
