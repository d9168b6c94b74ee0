import argparse
import asyncio
import contextlib
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator
from pathlib import Path

from gapless.config.loading import PREFIX
from gapless.runtime.log import capture_libraries, log
from gapless.sandbox.plan import Plan, parse_plan
from gapless.sandbox.venue import Venue, running
from gapless.sandbox.web_clients import lines_to_paste


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--account",
        action="append",
        metavar="NAME[:ASSET=AMOUNT,...]",
        help="an account, by default with a billion of each asset; repeat it (default: ALICE and BOB)",
    )
    add("--symbol", action="append", default=[], help="a stock in USD to list beside AAPL and MSFT; repeat it")
    add("--crypto", action="store_true", help="add crypto pairs that trade, past candles and web keys, for bots")
    add("--market", type=Path, metavar="FILE", help="more [[assets]] and [[instruments]], as in gapless.toml")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="a setting, such as topology=split")
    add("--replay", type=Path, metavar="FILE", help="play a LOBSTER message file or an ITCH file")
    add("--speed", type=float, default=1, help="times the recorded pace; 0 is as fast as it goes (default: 1)")
    add("--replay-symbol", default="", metavar="SYMBOL", help="a LOBSTER file's symbol, or the one to take from ITCH")
    add("--keep", action="store_true", help="leave the directory, with its journal and log, at the end")
    add("--until-stdin-closes", action="store_true", help="end when the program that started it does")


def run(arguments: argparse.Namespace) -> None:
    log.role = "sandbox"
    capture_libraries()
    # Settings meant for a real exchange must not move this one onto its ports.
    for name in [name for name in os.environ if name.startswith(PREFIX)]:
        del os.environ[name]
    plan = parse_plan(arguments.account or [], arguments.symbol, arguments.market, arguments.set)
    with contextlib.suppress(asyncio.CancelledError):
        asyncio.run(_run_sandbox(plan, arguments))
    log.flush()


async def _run_sandbox(plan: Plan, arguments: argparse.Namespace) -> None:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None

    def stop() -> None:
        if not task.cancelling():  # a second signal must not cut the cleaning up short
            task.cancel()

    def watch_stdin() -> None:
        while os.read(sys.stdin.fileno(), 4096):
            pass
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(stop)

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, stop)
    if arguments.until_stdin_closes:
        threading.Thread(target=watch_stdin, daemon=True).start()
    async with _opened(plan, arguments.crypto) as venue:
        venue.is_kept = arguments.keep
        if arguments.replay is None:
            print(venue.describe(), flush=True)
            await _until_first_call(venue)
        await _serve(venue, arguments)


@contextlib.asynccontextmanager
async def _opened(plan: Plan, with_crypto: bool) -> AsyncIterator[Venue]:
    if not with_crypto:
        async with running(plan) as venue:
            yield venue
        return
    from gapless.sandbox import crypto  # it brings the client libraries, which a plain sandbox starts faster without

    async with running(crypto.added_to(plan)) as venue, crypto.alive(venue):
        pairs = [f"{pair.base}/{crypto.QUOTE}" for pair in crypto.PAIRS]
        print(lines_to_paste(venue.web(), pairs), file=sys.stderr, flush=True)
        yield venue


async def _until_first_call(venue: Venue) -> None:
    """Waits for the first call, because importing the web server is slow and most tests never use it."""
    loop, called = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(venue.listener, called.set)
    try:
        await called.wait()
    finally:
        loop.remove_reader(venue.listener)


async def _serve(venue: Venue, arguments: argparse.Namespace) -> None:
    from gapless.sandbox.control import Control
    from gapless.sandbox.replay import Replayer

    replayer = Replayer(venue)
    try:
        if arguments.replay is not None:
            await replayer.start(arguments.replay, arguments.speed, arguments.replay_symbol)
            print(venue.describe(), flush=True)
        await Control(venue, replayer).serve()
    finally:
        await replayer.close()
