"""Settings for an exchange that shares its host with others."""

import contextlib
import random
import socket
from collections import deque
from collections.abc import Mapping
from typing import Any

from gapless.config import partitions
from gapless.config.fields import split_address
from gapless.config.settings import Settings

# Below the default ports, and those that Linux and macOS hand to outgoing connections, which could take one first.
# The usual step from one partition's ports to the next is a whole number of blocks.
BLOCKS = range(10_000, 17_000, 25)
# An exchange that is not running yet leaves its ports free, so the latest blocks are not given again.
_unguarded: deque[int] = deque(maxlen=len(BLOCKS) // 3)


def on_own_ports(chosen: Mapping[str, Any], multicast: bool = False) -> tuple[socket.socket, dict[str, Any]]:
    """`chosen`, with each address that it does not name moved to a block of ports, and a listener on the first.

    While that listener is open, no other caller takes the block. So only an unrelated program can win a port.
    """
    addresses = list(partitions.addresses())
    assert len(addresses) < BLOCKS.step, "there are more addresses than a block has ports"
    for first in random.SystemRandom().sample(BLOCKS, len(BLOCKS)):
        blocks = _blocks(chosen, first)
        if blocks[-1] >= BLOCKS.stop or any(block in _unguarded for block in blocks):
            continue
        with contextlib.suppress(OSError), contextlib.ExitStack() as claim:
            listener = claim.enter_context(socket.create_server(("127.0.0.1", first)))
            for port in (block + index for block in blocks for index in range(len(addresses) + 1)):
                if port != first:
                    _require_free(port)
            moved = dict(chosen)
            for port, (section, name, default) in enumerate(addresses, first + 1):
                # The stream's group must be a multicast one, even where it is not used.
                host = split_address(default)[0] if multicast or section == "stream" else "127.0.0.1"
                moved[section] = {name: f"{host}:{port}"} | moved.get(section, {})
            claim.pop_all()
            return listener, moved
    raise OSError(f"no free block of {BLOCKS.step} ports from {BLOCKS.start} to {BLOCKS.stop - 1}")


def on_free_ports(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The same with no listener, so the ports are only free just now. The feed keeps its multicast group."""
    listener, moved = on_own_ports(chosen, multicast=True)
    with listener:
        _unguarded.extend(_blocks(chosen, listener.getsockname()[1]))
    return moved


def has_lost_a_port(listener: socket.socket) -> bool:
    """Whether another program has a port of this listener's block. Stop the roles first."""
    first = listener.getsockname()[1]
    try:
        for port in range(first + 1, first + BLOCKS.step):
            _require_free(port)
    except OSError:
        return True
    return False


def _blocks(chosen: Mapping[str, Any], first: int) -> range:
    """The first port of each partition."""
    step = chosen.get("partition_port_step", Settings().partition_port_step)
    return range(first, first + step * chosen.get("partitions", 1), step)


def _require_free(port: int) -> None:
    with socket.create_server(("127.0.0.1", port)), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as datagrams:
        datagrams.bind(("127.0.0.1", port))
