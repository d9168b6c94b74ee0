import argparse
import asyncio
import contextlib
import signal
from pathlib import Path

from gapless.config.home import Home
from gapless.config.settings import roles_to_run
from gapless.journal import continuity
from gapless.runtime.child import Child
from gapless.runtime.log import capture_libraries, log


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")


def run(arguments: argparse.Namespace) -> None:
    log.role = "up"
    capture_libraries()
    home = Home(arguments.directory)
    for each in home.each_partition():
        continuity.require_present(each)
    asyncio.run(_supervise(home))
    log.flush()


async def _supervise(home: Home) -> None:
    children = [
        Child(role, home.path, partition=partition)
        for role in roles_to_run(home.settings)
        for partition in range(home.settings.partitions if role in ("engine", "feed") else 1)
    ]
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    async def announce() -> None:
        for child in children:
            await child.ready.wait()
        settings = home.settings
        with contextlib.suppress(BrokenPipeError):
            print(f"ready: orders on {settings.gateway.listen} ({settings.topology}, ack {settings.ack})", flush=True)

    announcing = asyncio.create_task(announce())
    watched = [asyncio.create_task(work) for work in (stop.wait(), *(child.keep_running() for child in children))]
    done, _ = await asyncio.wait(watched, return_when=asyncio.FIRST_COMPLETED)
    announcing.cancel()
    await asyncio.gather(*(child.stop() for child in children if child.role != "engine"))
    await asyncio.gather(*(child.stop() for child in children))
    for task in watched:
        task.cancel()
    await asyncio.gather(*watched, return_exceptions=True)
    for task in done:
        task.result()
