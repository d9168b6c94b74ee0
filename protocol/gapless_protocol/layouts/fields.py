"""Field types that the codec generator understands, beside construct's integers and Bytes."""

from typing import Any

from construct import (
    Bytes,
    BytesInteger,
    Const,
    FormatField,
    GreedyBytes,
    Int8ub,
    Int16ub,
    Int64sb,
    Padded,
    Pass,
    Prefixed,
    Sequence,
)


class Words(Sequence):  # type: ignore[misc]
    """Fourteen characters as two integers, which compiled code passes around without allocating."""

    def __init__(self) -> None:
        super().__init__(Int64sb, BytesInteger(6))


class Amount(FormatField):  # type: ignore[misc]
    """An amount of an asset, or a pointer to it. It is written as that word, and read as the amount."""

    def __init__(self) -> None:
        super().__init__("<", "q")


class Bits(FormatField):  # type: ignore[misc]
    """32 bits that are written as one number. Each part, given as its lowest bit and its width, has a reader too."""

    def __init__(self, **parts: tuple[int, int]) -> None:
        super().__init__("<", "L")
        self.parts = parts


class Framing(Padded):  # type: ignore[misc]
    """Leading bytes that another layout declares and writes."""

    def __init__(self, size: int) -> None:
        super().__init__(size, Pass)


Char = Int8ub
Symbol = Int64sb  # eight padded characters; see gapless_protocol.text
Name = Bytes(20)  # a whole symbol or asset name, padded
Wide = Bytes(16)  # a signed amount
Session = Bytes(10)
Tail = Prefixed(Int16ub, GreedyBytes)


def typed(letter: str) -> Any:
    """A message's type byte. The codec gets a constant with the layout's name."""
    return "type" / Const(ord(letter), Char)
