"""Fits the limits on connections into the limit on open files, so that no crowd of clients can starve the journal."""

import resource

from msgspec.structs import replace

from gapless.config.settings import Settings

RESERVED = 128  # for the journal, checkpoints, databases, metrics and the links to other roles
CLIENTS_SHARE = 3 / 4  # of the rest
WAITING_SHARE = 1 / 16  # for each port's connections that are unauthenticated or idle


def limit() -> int:
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return 1 << 30 if soft == resource.RLIM_INFINITY else soft


def most_waiting() -> int:
    return _share(WAITING_SHARE)


def fitted(settings: Settings) -> Settings:
    clients = _share(CLIENTS_SHARE)
    each_partition = max(1, clients // settings.partitions)  # one gateway serves them all
    return replace(
        settings,
        gateway=replace(settings.gateway, max_connections=min(settings.gateway.max_connections, each_partition)),
        feed=replace(settings.feed, max_readers=min(settings.feed.max_readers, clients)),
        view=replace(settings.view, max_viewers=min(settings.view.max_viewers, clients)),
        web=replace(settings.web, max_connections=min(settings.web.max_connections, clients)),
    )


def lowered(settings: Settings) -> dict[str, int]:
    """The settings that `fitted` changes, with their new values."""
    asked, granted = (
        {
            "gateway.max_connections": each.gateway.max_connections,
            "feed.max_readers": each.feed.max_readers,
            "view.max_viewers": each.view.max_viewers,
            "web.max_connections": each.web.max_connections if each.web.enabled else 0,
        }
        for each in (settings, fitted(settings))
    )
    return {name: value for name, value in granted.items() if value < asked[name]}


def lowered_for(role: str, settings: Settings) -> dict[str, int]:
    """Each setting's section is named after its role."""
    section = "gateway" if role == "engine" and settings.topology == "colocated" else role
    return {name: value for name, value in lowered(settings).items() if name.startswith(f"{section}.")}


def _share(share: float) -> int:
    return max(4, int((limit() - RESERVED) * share))
