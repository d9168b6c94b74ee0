"""Prints ITCH as text, from a running exchange or a recorded file, and records it."""

import argparse
import asyncio
import dataclasses
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from gapless.config.home import Home
from gapless.errors import Refusal
from gapless.roles.feed.addresses import reader_addresses
from gapless.tools.tail import CountReachedError, Options, Printer, print_books
from gapless_protocol import mold
from gapless_protocol.marketdata import files
from gapless_protocol.marketdata.addresses import FeedAddresses
from gapless_protocol.marketdata.connection import FeedError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="an exchange's directory, the HOST:PORT of ITCH over SoupBinTCP, or an ITCH file or capture",
    )
    parser.add_argument(
        "--from", dest="first", type=_number, default=1, metavar="N", help="start at message N; 0 for new ones only"
    )
    parser.add_argument("--count", type=_number, metavar="N", help="stop after N messages")
    parser.add_argument("--symbol", type=str.upper, action="append", help="only this symbol; may be repeated")
    parser.add_argument("--no-follow", action="store_true", help="stop on reaching the live end")
    parser.add_argument("--multicast", action="store_true", help="with a directory: read MoldUDP64 instead of TCP")
    parser.add_argument("--partition", type=int, metavar="N", help="with a directory: whose feed, if there are several")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print one JSON object a line")
    output.add_argument("--book", action="store_true", help="print only the ten best levels that the messages leave")
    output.add_argument("--record", type=Path, metavar="FILE", help="write one session to a new ITCH file")


def _number(text: str) -> int:
    if not (text.isascii() and text.isdigit()) or int(text) >= mold.MAX_SEQUENCE:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {mold.MAX_SEQUENCE - 1}")
    return int(text)


def run(arguments: argparse.Namespace) -> None:
    path = Path(arguments.source)
    if arguments.multicast and not path.is_dir():
        raise Refusal("--multicast takes the group from gapless.toml, so SOURCE must be an exchange's directory")
    if arguments.partition is not None and not path.is_dir():
        raise Refusal("--partition takes the ports from gapless.toml, so SOURCE must be an exchange's directory")
    if arguments.book and arguments.first != 1:
        raise Refusal("--book needs every message, so it cannot be used with --from")
    addresses = _addresses(arguments, path)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a recording ends with a whole message
    options = Options(*(getattr(arguments, field.name) for field in dataclasses.fields(Options)))
    with ExitStack() as opened:
        printer = Printer(options, arguments.record and opened.enter_context(arguments.record.open("xb")))
        try:
            with suppress(CountReachedError):
                if addresses is None:
                    printer.read_file(path)
                else:
                    asyncio.run(printer.read_feed(addresses))
        except (files.FileError, FeedError) as error:
            if arguments.record and not printer.taken:
                arguments.record.unlink()
            raise Refusal(str(error)) from None
    if unknown := set(arguments.symbol or ()) - printer.books.symbols.keys():
        print(f"gapless tail: no message named {', '.join(sorted(unknown))}", file=sys.stderr)
    if arguments.book:
        print_books(printer.books, arguments.symbol)


def _addresses(arguments: argparse.Namespace, path: Path) -> FeedAddresses | None:
    if path.is_dir():
        settings = Home(path, partition=arguments.partition or 0).settings
        if arguments.partition is None and settings.partitions > 1:
            raise Refusal(f"each partition has its own feed; choose --partition 0 to {settings.partitions - 1}")
        addresses = reader_addresses(settings)
        if arguments.multicast and not addresses.group:
            raise Refusal('this exchange sends no multicast, since stream.mode is "unicast"')
        return addresses if arguments.multicast else dataclasses.replace(addresses, group="")
    if path.exists():
        return None
    try:
        return FeedAddresses(soup=arguments.source)
    except ValueError:
        raise Refusal(f"{path} is no file, no directory, and no address such as 127.0.0.1:17015") from None
