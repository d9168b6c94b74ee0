"""Settings for an exchange that shares its host with others."""

import contextlib
import itertools
import random
import socket
from collections import deque
from collections.abc import Mapping
from typing import Any

from gapless.config import partitions
from gapless.config.fields import split_address
from gapless.config.settings import Settings

# Below the ports that Linux and macOS hand to outgoing connections, which could take one before it is bound.
PORTS = range(20_000, 32_768)
BLOCKS = range(10_000, 16_976, 32)  # apart from those, and from the default ports
# An exchange that is not running yet leaves its ports free, so the latest are not given again.
_handed_out: deque[int] = deque(maxlen=1_000)


def on_free_ports(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """`chosen`, with each address that it does not name moved to a port that is free just now."""
    moved = dict(chosen)
    step = chosen.get("partition_port_step", Settings().partition_port_step)
    offsets = range(0, step * chosen.get("partitions", 1), step)
    with contextlib.ExitStack() as probes:
        for section, name, default in partitions.addresses():
            fresh = {name: f"{split_address(default)[0]}:{_free_port(probes, offsets)}"}
            moved[section] = fresh | moved.get(section, {})
    return moved


def on_own_ports(chosen: Mapping[str, Any]) -> tuple[socket.socket, dict[str, Any]]:
    """Like `on_free_ports`, with loopback addresses in a block of ports, and a listener on the block's first.

    While that listener is open, no other caller takes the block. So only an unrelated program can win a port.
    """
    for first in random.SystemRandom().sample(BLOCKS, len(BLOCKS)):
        with contextlib.suppress(OSError), contextlib.ExitStack() as claim, contextlib.ExitStack() as probes:
            listener = claim.enter_context(socket.create_server(("127.0.0.1", first)))
            moved = dict(chosen)
            for port, (section, name, default) in enumerate(partitions.addresses(), first + 1):
                assert port < first + BLOCKS.step, "there are more addresses than a block has ports"
                probes.enter_context(socket.create_server(("127.0.0.1", port)))
                probes.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM)).bind(("127.0.0.1", port))
                # The stream's group must be a multicast one, even where it is not used.
                host = split_address(default)[0] if section == "stream" else "127.0.0.1"
                moved[section] = {name: f"{host}:{port}"} | moved.get(section, {})
            claim.pop_all()
            return listener, moved
    raise OSError(f"no free block of {BLOCKS.step} ports from {BLOCKS.start} to {BLOCKS.stop - 1}")


def _free_port(probes: contextlib.ExitStack, offsets: range) -> int:
    for port in random.SystemRandom().sample(PORTS[: len(PORTS) - offsets[-1]], 200):
        if any(port + offset in _handed_out for offset in offsets):
            continue
        with contextlib.suppress(OSError):
            for kind, offset in itertools.product((socket.SOCK_STREAM, socket.SOCK_DGRAM), offsets):
                probes.enter_context(socket.socket(socket.AF_INET, kind)).bind(("127.0.0.1", port + offset))
            _handed_out.extend(port + offset for offset in offsets)
            return port
    raise OSError(f"no free port from {PORTS.start} to {PORTS.stop - 1}")
