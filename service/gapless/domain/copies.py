"""A COPIED report: a header that names a firm's key, a symbol's code, an account's name, and that account's report.

It is in the key's own stream, so it is numbered and replayed like any other. It shows who belonged to the firm at the
time, and a gateway needs no list of members.
"""

from typing import Final

from librt.strings import BytesWriter, read_i64_le, write_i64_le
from mypy_extensions import i64, u8

from gapless.domain.codecs import reports

NAME_AT: Final = reports.HEADER_SIZE + 9  # after the code and the name's length


def size(name: bytes, report: bytes) -> i64:
    return NAME_AT + len(name) + len(report)


def write_body(out: BytesWriter, symbol: i64, name: bytes, report: bytes) -> None:
    write_i64_le(out, symbol)
    out.append(u8(len(name)))
    out.write(name)
    out.write(report)


def symbol(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + reports.HEADER_SIZE)


def account_name(data: bytes, at: i64) -> bytes:
    return data[at + NAME_AT : original_at(data, at)]


def original_at(data: bytes, at: i64) -> i64:
    return at + NAME_AT + data[at + NAME_AT - 1]
