"""Prints ITCH as text, from a running exchange or a recorded file, and records it."""

import argparse
import asyncio
import dataclasses
import json
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from gapless.errors import Refusal
from gapless_protocol import codes, mold
from gapless_protocol.amounts import to_text
from gapless_protocol.codecs import itch
from gapless_protocol.marketdata import files, kinds, messages
from gapless_protocol.marketdata.addresses import FeedAddresses
from gapless_protocol.marketdata.books import Books, Observer
from gapless_protocol.marketdata.connection import FeedError
from gapless_protocol.marketdata.reader import FeedReader

CONNECT_S = 5.0
_json = json.JSONEncoder(default=str).encode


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
    with ExitStack() as opened:
        printer = Printer(arguments, arguments.record and opened.enter_context(arguments.record.open("xb")))
        try:
            with suppress(EnoughError):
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
        _print_books(printer.books, arguments.symbol)


def _addresses(arguments: argparse.Namespace, path: Path) -> FeedAddresses | None:
    if path.is_dir():
        from gapless.config.home import Home
        from gapless.roles.feed.addresses import reader_addresses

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


class EnoughError(Exception):
    pass


class Printer(Observer):
    def __init__(self, arguments: argparse.Namespace, recording: BinaryIO | None) -> None:
        self.arguments = arguments
        self.recording = recording
        self.books = Books(self)
        self.taken = 0

    def read_file(self, path: Path) -> None:
        blocks = b""
        for seq, blocks in files.read_blocks(path):
            self.books.deliver(blocks, 0, len(blocks), seq)
        if not blocks:
            raise files.FileError(path, 0, "the file holds no message")

    async def read_feed(self, addresses: FeedAddresses) -> None:
        arguments = self.arguments
        reader = FeedReader(addresses, self, self._first_seq(addresses))
        self.books = reader.books
        async with reader:
            with suppress(TimeoutError):
                await asyncio.wait_for(reader.until(lambda: reader.session), CONNECT_S)
            if not reader.books.session:
                raise FeedError(reader.problem)
            said = ""

            def is_done() -> bool:
                nonlocal said
                (self.recording or sys.stdout).flush()
                if reader.problem not in (said, FeedReader.WAITING):
                    said = reader.problem
                    print(f"gapless tail: {said or 'the feed is back'}", file=sys.stderr)
                return reader.live and bool(arguments.no_follow or arguments.book)

            await reader.until(is_done)

    def _first_seq(self, addresses: FeedAddresses) -> int | None:
        """None for a snapshot. Most messages give their symbol as a number, which a snapshot or message 1 explains."""
        arguments = self.arguments
        if addresses.glimpse and (arguments.first == 0 or (arguments.book and arguments.count is None)):
            return None
        return 1 if arguments.symbol and arguments.first else int(arguments.first)

    def started(self, session: str, seq: int) -> None:
        if self.taken and self.recording:
            raise FeedError(f"the recorded session was cut short; the feed goes on as {session}")
        if self.taken:
            self.arguments.first = 1

    def message(self, data: bytes, at: int, seq: int) -> None:
        arguments = self.arguments
        if self.taken == arguments.count:
            raise EnoughError
        if self.books.loading or 0 < seq < arguments.first:
            return
        objection = messages.objection(data, at)
        locate = 0 if objection else itch.header_locate(data, at)
        symbol = self.books.book(locate).symbol if locate else ""
        if arguments.symbol and locate and symbol not in arguments.symbol:
            return
        if self.recording:
            self.recording.write(data[at : mold.block_end(data, at)])
        elif objection:
            print(f"gapless tail: message {seq} is passed over: {objection}", file=sys.stderr)
        elif not arguments.book:
            fields: dict[str, messages.Value] = {"seq": seq, "stock": symbol} if symbol else {"seq": seq}
            fields |= messages.decode(data, at)
            sys.stdout.write(f"{_json(fields) if arguments.json else _line(fields)}\n")
        self.taken += 1
        if self.taken == arguments.count or (self.recording and self.books.event == kinds.LAST_MESSAGE):
            raise EnoughError


def _line(fields: dict[str, messages.Value]) -> str:
    seconds, nanoseconds = divmod(int(fields.pop("time")), 10**9)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{nanoseconds:09}"
    locate = fields.pop("locate")
    stock = fields.pop("stock", f"#{locate}" if locate else "-")
    head = f"{fields.pop('seq'):>9} {clock} {fields.pop('type')} {fields.pop('name'):<11} {stock:<8}"
    return _printable(" ".join([head, *[f"{name}={value}" for name, value in fields.items() if value != ""]]))


def _printable(text: str) -> str:
    return text.encode("unicode_escape").decode()


def _print_books(books: Books, symbols: list[str] | None) -> None:
    for symbol, book in sorted(books.symbols.items()):
        if symbol in symbols if symbols else len(book.bids) or len(book.asks):
            print(_printable(symbol), book.phase)
            for name, levels in (("ask", book.asks.top()[::-1]), ("bid", book.bids.top())):
                for price, shares, orders in levels:
                    print(f"  {name} {to_text(price, codes.PRICE_DECIMALS):>12} {shares:>10} in {orders}")
