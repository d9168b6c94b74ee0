"""Settings for an exchange that shares its host with others."""

import contextlib
import random
import socket
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec import inspect

from gapless.config.fields import ADDRESS, GROUP, split_address
from gapless.config.settings import Settings

# Below the ports that Linux and macOS hand to outgoing connections, which could take one before it is bound.
PORTS = range(20_000, 32_768)


def on_free_ports(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """`chosen`, with each address that it does not name moved to a port that is free just now."""
    moved = dict(chosen)
    with contextlib.ExitStack() as probes:
        for section, name, default in _addresses():
            fresh = {name: f"{split_address(default)[0]}:{_free_port(probes)}"}
            moved[section] = fresh | moved.get(section, {})
    return moved


def _addresses() -> Iterator[tuple[str, str, str]]:
    for section in msgspec.structs.fields(Settings):
        for field in getattr(inspect.type_info(section.type), "fields", ()):
            if getattr(getattr(field.type, "type", None), "pattern", None) in (ADDRESS, GROUP):
                yield section.name, field.name, field.default


def _free_port(probes: contextlib.ExitStack) -> int:
    for port in random.SystemRandom().sample(PORTS, 200):
        with contextlib.suppress(OSError):
            for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
                probes.enter_context(socket.socket(socket.AF_INET, kind)).bind(("127.0.0.1", port))
            return port
    raise OSError(f"no free port from {PORTS.start} to {PORTS.stop - 1}")
