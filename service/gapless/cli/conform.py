import argparse
import asyncio
from pathlib import Path

from gapless.cli.password import read_password
from gapless.config.home import Home
from gapless.runtime.passwords import check_password
from gapless.tools.conformance import ConformanceCheck


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("name", metavar="NAME", help="the login of an account, best one with money and open orders")
    parser.add_argument("--password-stdin", action="store_true", help="read its password there, instead of asking")
    parser.add_argument("--set-passwords", action="store_true", help="also change that password, and set it back")


def run(arguments: argparse.Namespace) -> int:
    home, password = Home(arguments.directory), read_password(arguments.password_stdin)
    check_password(password)
    return asyncio.run(_examine(home, arguments.name, password, arguments.set_passwords))


async def _examine(home: Home, name: str, password: str, sets_passwords: bool) -> int:
    failures = 0
    async for claim, fault in ConformanceCheck(home, name, password).run(sets_passwords):
        print(f"FAIL {claim}: {fault}" if fault else f"ok   {claim}", flush=True)
        failures += bool(fault)
    return 1 if failures else 0
