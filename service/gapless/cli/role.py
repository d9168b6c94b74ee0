import argparse
import importlib
from pathlib import Path

from gapless.config.home import Home
from gapless.runtime import role


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--lifeline", type=int, help=argparse.SUPPRESS)


def run(arguments: argparse.Namespace) -> None:
    home = Home(arguments.directory)
    shell = importlib.import_module(f"gapless.{arguments.command}.shell")
    role.run(arguments.command, home, shell.start, arguments.lifeline)
