import argparse
import asyncio
import signal

import uvloop

from gapless.demo import story
from gapless.demo.stage import running_exchange
from gapless.errors import Refusal
from gapless.loadgen.session import CheckError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--unicast", action="store_true", help="send no multicast, even on loopback")


def run(arguments: argparse.Namespace) -> int:
    try:
        uvloop.run(_demo(arguments.unicast))
    except CheckError as error:
        raise Refusal(str(error)) from None
    except asyncio.CancelledError:
        return 128 + signal.SIGTERM
    return 0


async def _demo(unicast: bool) -> None:
    task = asyncio.current_task()
    assert task is not None
    for number in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    async with running_exchange(story.SETTINGS | ({"stream": {"mode": "unicast"}} if unicast else {})) as home:
        await story.tell(home)
