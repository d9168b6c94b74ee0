import argparse
import asyncio
import signal

import uvloop

from gapless.errors import Refusal
from gapless.tools.demo import story
from gapless.tools.demo.stage import running_exchange
from gapless.tools.loadgen.session import CheckError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--unicast", action="store_true", help="send no multicast, even on loopback")
    parser.add_argument("--live", action="store_true", help="keep two exchanges trading, and serve the market view")


def run(arguments: argparse.Namespace) -> int:
    try:
        uvloop.run(_demo(arguments.unicast, arguments.live))
    except CheckError as error:
        raise Refusal(str(error)) from None
    except asyncio.CancelledError:
        return 128 + signal.SIGTERM
    return 0


async def _demo(unicast: bool, is_live: bool) -> None:
    task = asyncio.current_task()
    assert task is not None
    for number in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    if is_live:
        from gapless.tools.demo import live

        return await live.run()
    async with running_exchange(story.SETTINGS | ({"stream": {"mode": "unicast"}} if unicast else {})) as home:
        await story.tell(home)
