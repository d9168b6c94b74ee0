"""ITCH messages as plain values, for people. This is the slow way; `books` and `codecs.itch` are the fast one."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from gapless_protocol import codes, mold
from gapless_protocol.amounts import to_decimal
from gapless_protocol.codecs import itch
from gapless_protocol.codecs.mold import BLOCK_SIZE
from gapless_protocol.layouts.fields import Char
from gapless_protocol.layouts.itch import MESSAGES
from gapless_protocol.text import unpack_symbol

Value = int | str | Decimal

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


def decode(data: bytes, at: int = 0) -> dict[str, Value]:
    """The message whose length is at data[at]. Raises ValueError if it is none."""
    if reason := objection(data, at):
        raise ValueError(reason)
    kind = chr(itch.header_type(data, at))
    name, layout = MESSAGES[kind]
    parsed = layout.parse(data[at : mold.block_end(data, at)])
    head: dict[str, Value] = {
        "type": kind,
        "name": name,
        "locate": itch.header_locate(data, at),
        "time": itch.header_time(data, at),
    }
    return head | {field.name: _value(field, parsed[field.name]) for field in layout.subcons if field.name}


def _value(field: Any, raw: Any) -> Value:
    if field.name == "stock":
        return unpack_symbol(raw)
    if field.name.endswith("price"):
        return to_decimal(raw, codes.PRICE_DECIMALS)
    if field.subcon is Char:
        return chr(raw).strip(" ")
    return raw.decode("latin-1").strip(" ") if isinstance(raw, bytes) else int(raw)
