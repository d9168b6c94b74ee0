"""An exchange in a temporary directory, on free loopback ports."""

import asyncio
import contextlib
import http.client
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

from gapless.config import home
from gapless.config.fields import reach, split_address
from gapless.config.ports import on_free_ports
from gapless.config.settings import StreamSettings
from gapless.errors import Refusal
from gapless.stream import sockets

GAPLESS = (sys.executable, "-P", "-m", "gapless")
PROBE_TIMEOUT_S = 0.5
SCRAPE_TIMEOUT_S = 10


@contextlib.asynccontextmanager
async def running_exchange(settings: Mapping[str, Any]) -> AsyncIterator[home.Home]:
    """Settings are in the shape of gapless.toml. The environment's are ignored: they are meant for a real exchange."""
    chosen = on_free_ports(settings)
    if "mode" not in chosen["stream"]:
        chosen["stream"]["mode"] = "multicast" if _multicast_works(chosen["stream"]["group"]) else "unicast"
    with tempfile.TemporaryDirectory(prefix="gapless-demo-") as directory:
        path = Path(directory)
        home.create(path, chosen)
        with (path / "up.log").open("w") as log:
            up = await start_command("up", path, stderr=log)
        try:
            assert up.stdout is not None
            if not (await up.stdout.readline()).startswith(b"ready"):
                raise Refusal(f"the exchange did not start:\n{(path / 'up.log').read_text()}")
            yield home.Home(path, {})
        finally:
            with contextlib.suppress(ProcessLookupError):
                up.terminate()
            await up.wait()


async def start_command(command: str, directory: Path, stderr: Any) -> asyncio.subprocess.Process:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GAPLESS_")}
    return await asyncio.create_subprocess_exec(
        *GAPLESS, command, str(directory), stdout=asyncio.subprocess.PIPE, stderr=stderr, env=environment
    )


def scrape(address: str) -> dict[str, float]:
    """A role's metrics. A label's value follows the name, after a colon."""
    with contextlib.closing(http.client.HTTPConnection(*reach(address), timeout=SCRAPE_TIMEOUT_S)) as connection:
        connection.request("GET", "/metrics")
        families = text_string_to_metric_families(connection.getresponse().read().decode())
    return {":".join((one.name, *one.labels.values())): one.value for family in families for one in family.samples}


def _multicast_works(group: str) -> bool:
    """Containers and firewalls can swallow multicast without an error, even on loopback."""
    stream = StreamSettings()
    try:
        with sockets.multicast_receiver(group, stream) as receiver, sockets.multicast_sender(stream) as sender:
            sender.sendto(b"probe", split_address(group))
            receiver.settimeout(PROBE_TIMEOUT_S)
            return receiver.recv(16) == b"probe"
    except (OSError, Refusal):
        return False
