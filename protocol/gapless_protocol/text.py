"""Padded ASCII fields, as the integers that the codecs take."""

from typing import Final

from mypy_extensions import i64

BLANK_SYMBOL: Final = 0x2020202020202020
BLANK_FIRM: Final = 0x20202020


def _padded(text: str, width: int) -> bytes:
    if len(text) > width or not text.isascii():
        raise ValueError(f"{text!r} does not fit in {width} ASCII characters")
    return text.encode().ljust(width)


def pack_symbol(text: str) -> i64:
    return int.from_bytes(_padded(text, 8), "big")


def unpack_symbol(word: i64) -> str:
    return int(word).to_bytes(8, "big", signed=True).decode("latin-1").rstrip(" ")


def pack_client_id(text: str) -> tuple[i64, i64]:
    raw = _padded(text, 14)
    return i64(int.from_bytes(raw[:8], "big")), i64(int.from_bytes(raw[8:], "big"))


def unpack_client_id(words: tuple[i64, i64]) -> str:
    raw = int(words[0]).to_bytes(8, "big", signed=True) + int(words[1]).to_bytes(6, "big")
    return raw.decode("latin-1").rstrip(" ")
