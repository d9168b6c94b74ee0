"""ITCH messages as plain values, for people. This is the slow way; `books` and `codecs.itch` are the fast one."""

import struct
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import cache, lru_cache, partial
from typing import Any

from construct import Bytes

from gapless_protocol import codes, mold
from gapless_protocol.amounts import to_decimal
from gapless_protocol.codecs import itch
from gapless_protocol.codecs.mold import BLOCK_SIZE
from gapless_protocol.layouts.fields import Char
from gapless_protocol.layouts.itch import MESSAGES

Value = int | str | Decimal
Reader = Callable[[Any], Value]

BREAKER_DECIMALS = 8  # a circuit breaker's levels are ITCH's only prices without four
# A message's length by its type byte; 0 for a type that ITCH lacks.
LENGTHS = bytes(MESSAGES[chr(kind)][1].sizeof() - BLOCK_SIZE if chr(kind) in MESSAGES else 0 for kind in range(256))


def starts(blocks: bytes) -> Iterator[int]:
    at = 0
    while at < len(blocks):
        yield at
        at = mold.block_end(blocks, at)


def objection(data: bytes, at: int) -> str:
    """Why the block at `at` is no whole ITCH message; empty if it is one."""
    if len(data) - at <= BLOCK_SIZE:
        return "it ends inside a message's header"
    length, kind = itch.header_length(data, at), itch.header_type(data, at)
    if LENGTHS[kind] == 0:
        return f"ITCH 5.0 has no message of type {chr(kind)!a}"
    if length != LENGTHS[kind]:
        return f"a message of type {chr(kind)!a} has {LENGTHS[kind]} bytes, not {length}"
    missing = mold.block_end(data, at) - len(data)
    return f"it ends {missing} bytes short of a whole message of type {chr(kind)!a}" if missing > 0 else ""


def decode(data: bytes, at: int = 0, price_decimals: int = codes.PRICE_DECIMALS) -> dict[str, Value]:
    """The message whose length is at data[at]. Raises ValueError if it is none."""
    if reason := objection(data, at):
        raise ValueError(reason)
    kind = chr(itch.header_type(data, at))
    unpack, readers = _body(kind, price_decimals)
    fields: dict[str, Value] = {
        "type": kind,
        "name": MESSAGES[kind][0],
        "locate": itch.header_locate(data, at),
        "time": itch.header_time(data, at),
    }
    for (name, read), raw in zip(readers, unpack(data, at + itch.HEADER_SIZE), strict=True):
        fields[name] = read(raw)
    return fields


@cache
def _body(kind: str, price_decimals: int) -> tuple[Callable[[bytes, int], tuple[Any, ...]], list[tuple[str, Reader]]]:
    """The layout as a struct format, since construct's own parser would take most of the time."""
    formats = ">"
    readers: list[tuple[str, Reader]] = []
    read: Reader
    for field in MESSAGES[kind][1].subcons[1:]:
        if field.name == "stock":
            code, read = "8s", _symbol
        elif field.subcon is Char or isinstance(field.subcon, Bytes):
            code, read = f"{field.sizeof()}s", _text
        elif kind == "V":
            code, read = "q", _breaker_level
        else:
            code, read = (
                field.subcon.fmtstr[1:],
                partial(_price, price_decimals) if field.name.endswith("price") else int,
            )
        formats += code
        readers.append((field.name, read))
    return struct.Struct(formats).unpack_from, readers


def _symbol(raw: bytes) -> Value:
    return raw.decode("latin-1").rstrip(" ")


def _text(raw: bytes) -> Value:
    return raw.decode("latin-1").strip(" ")


def _breaker_level(units: int) -> Value:
    return to_decimal(units, BREAKER_DECIMALS)


@lru_cache(maxsize=1 << 14)
def _price(decimals: int, units: int) -> Value:
    return to_decimal(units, decimals)
