"""Prints or records ITCH messages, and prints the books that they leave."""

import asyncio
import json
import sys
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import BinaryIO

from gapless_protocol import mold
from gapless_protocol.amounts import to_text
from gapless_protocol.codecs import itch
from gapless_protocol.marketdata import files, kinds, messages
from gapless_protocol.marketdata.addresses import FeedAddresses
from gapless_protocol.marketdata.books import Books, Observer
from gapless_protocol.marketdata.connection import FeedError
from gapless_protocol.marketdata.reader import FeedReader
from gapless_protocol.text import CODE_LENGTH, NAME_LENGTH

CONNECT_S = 5.0


def _text(value: messages.Value) -> str:
    """Python would write a small price with an exponent."""
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


_json = json.JSONEncoder(default=_text).encode


@dataclass
class Options:
    first: int
    count: int | None
    symbol: list[str] | None
    no_follow: bool
    json: bool
    book: bool


class CountReachedError(Exception):
    pass


class Printer(Observer):
    def __init__(self, options: Options, recording: BinaryIO | None) -> None:
        self.options = options
        self.recording = recording
        self.books = Books(self)
        self.taken = 0
        self._unnamed: list[tuple[bytes, int]] = []  # the messages that announce a long symbol, until it is whole

    def read_file(self, path: Path) -> None:
        if not files.read_into(self.books, path, lambda warning: print(f"gapless tail: {warning}", file=sys.stderr)):
            raise files.FileError(path, 0, "the file holds no message")

    async def read_feed(self, addresses: FeedAddresses) -> None:
        options = self.options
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
                return reader.live and bool(options.no_follow or options.book)

            await reader.until(is_done)

    def _first_seq(self, addresses: FeedAddresses) -> int | None:
        """None means a snapshot. Messages name symbols by number, so we need a snapshot or the day's opening."""
        options = self.options
        if addresses.glimpse and (options.first == 0 or (options.book and options.count is None)):
            return None
        return 1 if options.symbol and options.first else options.first

    def started(self, session: str, seq: int) -> None:
        if self.taken and self.recording:
            raise FeedError(f"the recorded session was cut short; the feed goes on as {session}")
        if self.taken:
            self.options.first = 1

    def message(self, data: bytes, at: int, seq: int) -> None:
        locate = 0 if messages.objection(data, at) else itch.header_locate(data, at)
        if self.books.book(locate).missing_characters and len(self._unnamed) < NAME_LENGTH:
            self._unnamed.append((data[at : mold.block_end(data, at)], seq))
            return
        while self._unnamed:
            earlier, earlier_seq = self._unnamed.pop(0)
            self._take(earlier, 0, earlier_seq)
        self._take(data, at, seq)

    def _take(self, data: bytes, at: int, seq: int) -> None:
        options = self.options
        if self.taken == options.count:
            raise CountReachedError
        if self.books.loading or 0 < seq < options.first:
            return
        objection = messages.objection(data, at)
        locate = 0 if objection else itch.header_locate(data, at)
        book = self.books.book(locate)
        symbol = book.symbol if locate else ""
        if options.symbol and locate and symbol not in options.symbol:
            return
        if self.recording:
            self.recording.write(data[at : mold.block_end(data, at)])
        elif objection:
            print(f"gapless tail: message {seq} is passed over: {objection}", file=sys.stderr)
        elif not options.book:
            fields: dict[str, messages.Value] = {"seq": seq, "stock": symbol} if symbol else {"seq": seq}
            fields |= messages.decode(data, at, book.price_decimals)
            if len(symbol) > CODE_LENGTH:
                fields["stock"] = symbol
            sys.stdout.write(f"{_json(fields) if options.json else _line(fields)}\n")
        self.taken += 1
        if self.taken == options.count or (self.recording and self.books.event == kinds.LAST_MESSAGE):
            raise CountReachedError


def _line(fields: dict[str, messages.Value]) -> str:
    seconds, nanoseconds = divmod(int(fields.pop("time")), 10**9)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{nanoseconds:09}"
    locate = fields.pop("locate")
    stock = fields.pop("stock", f"#{locate}" if locate else "-")
    head = f"{fields.pop('seq'):>9} {clock} {fields.pop('type')} {fields.pop('name'):<11} {stock:<8}"
    return _printable(" ".join([head, *[f"{name}={_text(value)}" for name, value in fields.items() if value != ""]]))


def _printable(text: str) -> str:
    return text.encode("unicode_escape").decode()


def print_books(books: Books, symbols: list[str] | None) -> None:
    for symbol, book in sorted(books.symbols.items()):
        if symbol in symbols if symbols else len(book.bids) or len(book.asks):
            print(_printable(symbol), book.phase)
            for name, levels in (("ask", book.asks.top()[::-1]), ("bid", book.bids.top())):
                for price, shares, orders in levels:
                    print(f"  {name} {to_text(price, book.price_decimals):>12} {shares:>10} in {orders}")
