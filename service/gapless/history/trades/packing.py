"""Trades as bytes, in rising order of id. A price counts its market's last decimal, and a quantity lots."""

from typing import Final

from librt.strings import BytesWriter, read_i64_le, write_i64_le
from mypy_extensions import i64

TIME_AT: Final = 8
AMOUNTS_AT: Final = 16
TAKER_AT: Final = 24
SIZE: Final = 32
LOW_BITS: Final = 31  # a value is summed in two halves, so that no candle overflows
LOW_MASK: Final = (1 << LOW_BITS) - 1
SECOND_NS: Final = 1_000_000_000


def pack(out: BytesWriter, trade: i64, time_ns: i64, price: i64, lots: i64, taker: i64, is_buyer_maker: bool) -> None:
    """`taker` is any number that tells one incoming order from the next. Price and lots are below 2**31."""
    write_i64_le(out, trade)
    write_i64_le(out, time_ns)
    write_i64_le(out, price << LOW_BITS | lots)
    write_i64_le(out, taker << 1 | (i64(1) if is_buyer_maker else i64(0)))


def id_at(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at)


def time_at(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + TIME_AT)


def find(data: bytes, trade: i64) -> i64:
    """Where the first trade with that id or a higher one starts."""
    at: i64 = 0
    while at < len(data) and id_at(data, at) < trade:
        at += SIZE
    return at


def between(data: bytes, first_ns: i64, last_ns: i64) -> bytes:
    out = BytesWriter()
    for at in range(i64(0), i64(len(data)), SIZE):
        if first_ns <= time_at(data, at) <= last_ns:
            for word_at in range(at, at + SIZE, 8):
                write_i64_le(out, read_i64_le(data, word_at))
    return out.getvalue()


def without(data: bytes, at: i64, lots: i64) -> bytes:
    """With that many lots fewer in the trade at that place, which goes if it has no more."""
    out, amounts = BytesWriter(), read_i64_le(data, at + AMOUNTS_AT)
    if lots >= amounts & LOW_MASK:
        return data[:at] + data[at + SIZE :]
    write_i64_le(out, amounts - lots)
    return data[: at + AMOUNTS_AT] + out.getvalue() + data[at + TAKER_AT :]


def unpack(data: bytes, aggregate: bool) -> list[list[int]]:
    """Rows of first id, last id, time, price, taker and lots. The taker's last bit says that the buyer was maker."""
    rows: list[list[int]] = []
    at: i64 = 0
    while at < len(data):
        start = at
        time_ns, taker = time_at(data, at), read_i64_le(data, at + TAKER_AT)
        price = read_i64_le(data, at + AMOUNTS_AT) >> LOW_BITS
        lots: i64 = 0
        while at == start or (aggregate and at < len(data) and _is_alike(data, start, at)):
            lots += read_i64_le(data, at + AMOUNTS_AT) & LOW_MASK
            at += SIZE
        rows.append([id_at(data, start), id_at(data, at - SIZE), time_ns, price, taker, lots])
    return rows


def seconds_of(data: bytes, listing: i64) -> list[list[int]]:
    """A row of the table of candles for each stretch of trades within one second."""
    rows: list[list[int]] = []
    at: i64 = 0
    while at < len(data):
        start = at
        second = time_at(data, at) // SECOND_NS
        first = read_i64_le(data, at + AMOUNTS_AT) >> LOW_BITS
        high, low, price = first, first, first
        volume, upper, lower = i64(0), i64(0), i64(0)
        bought, bought_upper, bought_lower = i64(0), i64(0), i64(0)
        while at < len(data) and time_at(data, at) // SECOND_NS == second:
            amounts = read_i64_le(data, at + AMOUNTS_AT)
            price, lots = amounts >> LOW_BITS, amounts & LOW_MASK
            high, low = max(high, price), min(low, price)
            volume += lots
            upper += price * lots >> LOW_BITS
            lower += price * lots & LOW_MASK
            if read_i64_le(data, at + TAKER_AT) & 1 == 0:
                bought += lots
                bought_upper += price * lots >> LOW_BITS
                bought_lower += price * lots & LOW_MASK
            at += SIZE
        row: list[int] = [listing, second, first, high, low, price, volume, upper, lower]
        row += [bought, bought_upper, bought_lower, (at - start) // SIZE, id_at(data, start), id_at(data, at - SIZE)]
        rows.append(row)
    return rows


def _is_alike(data: bytes, one: i64, other: i64) -> bool:
    return (
        time_at(data, one) == time_at(data, other)
        and read_i64_le(data, one + TAKER_AT) == read_i64_le(data, other + TAKER_AT)
        and read_i64_le(data, one + AMOUNTS_AT) >> LOW_BITS == read_i64_le(data, other + AMOUNTS_AT) >> LOW_BITS
    )
