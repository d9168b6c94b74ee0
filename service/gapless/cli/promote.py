import argparse
import asyncio

from gapless.cli import reading
from gapless.cluster import operator


def configure(parser: argparse.ArgumentParser) -> None:
    reading.configure_home(parser)
    parser.add_argument("--accept-loss", action="store_true", help="even though another engine may have more")


def run(arguments: argparse.Namespace) -> None:
    print(asyncio.run(operator.promote(reading.home_of(arguments), arguments.accept_loss)))
