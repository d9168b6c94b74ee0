import argparse
import asyncio
from pathlib import Path

from gapless.cluster import operator
from gapless.config.home import Home


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--accept-loss", action="store_true", help="even though another engine may have more")


def run(arguments: argparse.Namespace) -> None:
    print(asyncio.run(operator.promote(Home(arguments.directory), arguments.accept_loss)))
