import argparse
from pathlib import Path

from gapless.config import home

SANDBOX = {"sandbox": True, "accounts": {"hash_cost": 6}}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--sandbox", action="store_true", help="for tests: lets `gapless loadgen` create money")


def run(arguments: argparse.Namespace) -> None:
    home.create(arguments.directory, SANDBOX if arguments.sandbox else {})
    print(
        f"wrote {arguments.directory / home.SETTINGS_FILE}; start the exchange with `gapless up {arguments.directory}`"
    )
