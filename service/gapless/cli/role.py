import argparse
import importlib
from pathlib import Path

from gapless.config.home import Home
from gapless.runtime import role


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    if parser.prog.split()[-1] in ("engine", "archiver", "feed"):
        parser.add_argument("--partition", type=int, default=0, metavar="N", help="which one, if there are several")
    parser.add_argument("--lifeline", type=int, help=argparse.SUPPRESS)


def run(arguments: argparse.Namespace) -> None:
    home = Home(arguments.directory, partition=getattr(arguments, "partition", 0))
    shell = importlib.import_module(f"gapless.roles.{arguments.command}.shell")
    role.run(arguments.command, home, shell.start, arguments.lifeline)
