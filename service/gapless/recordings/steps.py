"""LOBSTER and ITCH files, as one kind of step."""

import enum
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gapless.errors import Refusal
from gapless.recordings import lobster
from gapless_protocol import codes
from gapless_protocol.codecs import itch
from gapless_protocol.marketdata import files, kinds, messages
from gapless_protocol.marketdata.captures import GapWarning
from gapless_protocol.text import CODE_LENGTH, pack_symbol, unpack_symbol


class Action(enum.Enum):
    ADD = "add"
    REDUCE = "reduce"
    DELETE = "delete"
    FILL = "fill"
    REPLACE = "replace"
    HIDDEN_TRADE = "hidden_trade"
    CROSS = "cross"
    HALT = "halt"


LOBSTER_ACTIONS = {
    lobster.ADD: Action.ADD,
    lobster.REDUCE: Action.REDUCE,
    lobster.DELETE: Action.DELETE,
    lobster.FILL: Action.FILL,
    lobster.HIDDEN_FILL: Action.HIDDEN_TRADE,
    lobster.CROSS: Action.CROSS,
    lobster.HALT: Action.HALT,
}


class Step(NamedTuple):
    time_ns: int
    action: Action
    ref: int = 0
    shares: int = 0
    price: int = 0
    symbol: str = ""
    buys: bool = False
    new_ref: int = 0
    may_cross: bool = True  # as in an auction; if not, an add that crosses shows that the file lacks a delete


def read(path: Path, symbol: str, listed: list[str]) -> Iterator[Step | None]:
    """None comes now and then, so that the caller gets a turn even while nothing is for it."""
    try:
        if not _is_text(path):
            yield from _itch(path, [symbol] if symbol else listed)
            return
    except files.FileError as error:
        raise Refusal(str(error)) from None
    except GapWarning as gap:
        raise Refusal(f"{path}: {gap}, so its book cannot be known") from None
    for step in read_lobster(path, symbol or path.name.partition("_")[0].upper()):
        if step.symbol not in listed:
            raise Refusal(f"the name of {path} does not start with a listed symbol, as AAPL_ does; give the symbol")
        yield step


def read_lobster(path: Path, symbol: str) -> Iterator[Step]:
    is_halted = False
    for row in lobster.read(path):
        if row.event == lobster.HALT:
            is_halted = row.price != lobster.RESUMED
        action = LOBSTER_ACTIONS[row.event]
        yield Step(row.time_ns, action, row.ref, row.shares, row.price, symbol, row.buys, may_cross=is_halted)


def _is_text(path: Path) -> bool:
    with files.unpacked(path) as file:
        return ".csv" in map(str.lower, path.suffixes) or b"\0" not in file.read(64)


def _raise_at_gap(warning: Warning) -> None:
    if isinstance(warning, GapWarning):
        raise warning


def _itch(path: Path, symbols: list[str]) -> Iterator[Step | None]:
    wanted = {pack_symbol(symbol) for symbol in symbols if len(symbol) <= CODE_LENGTH}
    locates: set[int] = set()
    for _, blocks in files.read_blocks(path, _raise_at_gap):
        yield None
        for at in messages.starts(blocks):
            kind, locate = itch.header_type(blocks, at), itch.header_locate(blocks, at)
            if kind == kinds.ADD or kind == kinds.ADD_ATTRIBUTED:
                if itch.add_stock(blocks, at) in wanted:
                    locates.add(locate)
                    yield _added(blocks, at)
            elif locate in locates and (step := _changed(kind, blocks, at)) is not None:
                yield step


def _added(data: bytes, at: int) -> Step:
    terms = itch.add_ref(data, at), itch.add_shares(data, at), itch.add_price(data, at)
    symbol, buys = unpack_symbol(itch.add_stock(data, at)), itch.add_side(data, at) == codes.BUY
    return Step(itch.header_time(data, at), Action.ADD, *terms, symbol, buys)


def _changed(kind: int, data: bytes, at: int) -> Step | None:
    time_ns = itch.header_time(data, at)
    if kind == kinds.DELETE:
        return Step(time_ns, Action.DELETE, itch.delete_ref(data, at))
    if kind == kinds.CANCEL:
        return Step(time_ns, Action.REDUCE, itch.cancel_ref(data, at), itch.cancel_shares(data, at))
    if kind == kinds.EXECUTED or kind == kinds.EXECUTED_AT:
        # A cross lists both of its sides, as not printable, and then its whole volume.
        in_cross = kind == kinds.EXECUTED_AT and itch.executed_at_printable(data, at) == codes.NO
        action = Action.REDUCE if in_cross else Action.FILL
        return Step(time_ns, action, itch.executed_ref(data, at), itch.executed_shares(data, at))
    if kind == kinds.REPLACE:
        terms = itch.replace_ref(data, at), itch.replace_shares(data, at), itch.replace_price(data, at)
        return Step(time_ns, Action.REPLACE, *terms, new_ref=itch.replace_new_ref(data, at))
    if kind == kinds.CROSS:
        return Step(time_ns, Action.CROSS)
    return Step(time_ns, Action.HIDDEN_TRADE) if kind == kinds.TRADE else None
