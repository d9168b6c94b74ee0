"""Asks a role's metrics port."""

import http.client

from gapless.config.fields import reach
from gapless.config.home import Home
from gapless.config.settings import Settings, roles_to_run

TIMEOUT_S = 3
SHARED = ("view", "web")  # by all partitions


class DownError(Exception):
    pass


def expected_roles(settings: Settings) -> list[str]:
    """The roles that should answer on a metrics port."""
    return list(dict.fromkeys(["engine", "archiver", "gateway", *roles_to_run(settings)]))


def places(home: Home, roles: list[str]) -> list[tuple[Home, str]]:
    """Each role on each partition."""
    return [
        (each, role) for each in home.each_partition() for role in roles if role not in SHARED or not each.partition
    ]


def label(role: str, partition: int, partitions: int) -> str:
    return f"{role} {partition}" if partitions > 1 and role not in SHARED else role


def get(settings: Settings, role: str, path: str) -> tuple[int, str]:
    address = getattr(settings, role).metrics
    connection = http.client.HTTPConnection(*reach(address), timeout=TIMEOUT_S)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode(errors="replace")
    except (OSError, http.client.HTTPException) as error:
        raise DownError(f"no answer from {address}: {getattr(error, 'strerror', None) or error}") from None
    finally:
        connection.close()


def state(settings: Settings, role: str) -> tuple[str, str]:
    """One of ready, not ready and down, with the reason."""
    try:
        status, text = get(settings, role, "/ready")
    except DownError as error:
        if role == "archiver" and settings.cluster.etcd and figures(settings, "engine").get("gapless_cluster_spare"):
            return "ready", "a spare engine needs none"
        return "down", str(error)
    return ("ready", "") if status == 200 else ("not ready", text.strip())


def figures(settings: Settings, role: str) -> dict[str, float]:
    """Its metrics that have no labels; none if it is down."""
    from prometheus_client.parser import text_string_to_metric_families

    try:
        status, text = get(settings, role, "/metrics")
    except DownError:
        return {}
    families = text_string_to_metric_families(text if status == 200 else "")
    return {sample.name: sample.value for family in families for sample in family.samples if not sample.labels}
