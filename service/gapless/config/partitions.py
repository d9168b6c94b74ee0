"""Each partition has the same settings, on ports of its own."""

from collections.abc import Iterator

import msgspec
from msgspec import inspect
from msgspec.structs import replace

from gapless.config.fields import ADDRESS, GROUP, split_address
from gapless.config.settings import Settings
from gapless.errors import Refusal

LAST_PORT = 65_535


def addresses() -> Iterator[tuple[str, str, str]]:
    """The section, name and default of each setting that is an address."""
    for section in msgspec.structs.fields(Settings):
        for field in getattr(inspect.type_info(section.type), "fields", ()):
            if getattr(getattr(field.type, "type", None), "pattern", None) in (ADDRESS, GROUP):
                yield section.name, field.name, field.default


def of_partition(settings: Settings, partition: int) -> Settings:
    if not 0 <= partition < settings.partitions:
        raise Refusal(f"there is no partition {partition}; allowed: 0 to {settings.partitions - 1}")
    if partition == 0:
        return settings
    settings = replace(settings, cluster=replace(settings.cluster, key=f"{settings.cluster.key}/{partition}"))
    for section, name, _ in addresses():
        # One account service, one view, one web API and one FIX port serve all partitions.
        if section not in ("view", "web", "fix") and (section, name) != ("accounts", "listen"):
            host, port = split_address(getattr(getattr(settings, section), name))
            port += partition * settings.partition_port_step
            if port > LAST_PORT:
                raise Refusal(f"{section}.{name} of partition {partition} would be port {port}; choose a lower one")
            settings = replace(settings, **{section: replace(getattr(settings, section), **{name: f"{host}:{port}"})})
    return settings
