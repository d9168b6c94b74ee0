"""Padded ASCII fields and 128-bit amounts, as the codecs take them."""

from typing import Final

from mypy_extensions import i64

CODE_LENGTH: Final = 8  # a longer symbol has a code in its place
NAME_LENGTH: Final = 20  # of a symbol or an asset
BLANK_SYMBOL: Final = 0x2020202020202020
BLANK_FIRM: Final = 0x20202020


def _padded(text: str, width: int) -> bytes:
    if len(text) > width or not text.isascii():
        raise ValueError(f"{text!r} does not fit in {width} ASCII characters")
    return text.encode().ljust(width)


def pack_symbol(text: str) -> i64:
    return int.from_bytes(_padded(text, CODE_LENGTH), "big")


def unpack_symbol(word: i64) -> str:
    return int(word).to_bytes(8, "big", signed=True).decode("latin-1").rstrip(" ")


def pack_name(text: str) -> bytes:
    return _padded(text, NAME_LENGTH)


def unpack_name(raw: bytes) -> str:
    return raw.decode("latin-1").rstrip(" ")


def pack_wide(units: int) -> bytes:
    return units.to_bytes(16, "big", signed=True)


def unpack_wide(raw: bytes) -> int:
    return int.from_bytes(raw, "big", signed=True)


def pack_client_id(text: str) -> tuple[i64, i64]:
    raw = _padded(text, 14)
    return i64(int.from_bytes(raw[:8], "big")), i64(int.from_bytes(raw[8:], "big"))


def unpack_client_id(words: tuple[i64, i64]) -> str:
    raw = int(words[0]).to_bytes(8, "big", signed=True) + int(words[1]).to_bytes(6, "big")
    return raw.decode("latin-1").rstrip(" ")
