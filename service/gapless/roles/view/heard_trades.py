"""Turns the trades that a `Recorder` heard into the store's."""

from librt.strings import BytesWriter, read_i64_le
from librt.vecs import append, pop, vec
from mypy_extensions import i64

from gapless.history.trades import packing
from gapless_protocol.view.recorder import BUST, UNSAVED_BYTES, Clock


def unpack(heard: bytes, after_seq: i64, base_id: i64, clock: Clock) -> tuple[bytes, list[tuple[int, int]], i64]:
    """The packed trades after that message, each bust's trade and shares, and the number of the last message."""
    size: i64 = len(heard)
    start, unix_ns, dates = size, clock.now_ns, vec[i64]()
    while start and read_i64_le(heard, start - UNSAVED_BYTES) > after_seq:  # they are dated backwards from the newest
        start -= UNSAVED_BYTES
        if (time := read_i64_le(heard, start + 8)) != BUST:
            unix_ns = clock.date(time, unix_ns)
            dates = append(dates, unix_ns)
    out = BytesWriter()
    busts: list[tuple[int, int]] = []
    for at in range(start, size, UNSAVED_BYTES):
        trade, price, shares = (
            base_id + read_i64_le(heard, at),
            read_i64_le(heard, at + 16),
            read_i64_le(heard, at + 24),
        )
        if read_i64_le(heard, at + 8) == BUST:
            busts.append((base_id + price, shares))
            continue
        dates, unix_ns = pop(dates)
        if price <= packing.LOW_MASK:
            packing.pack(out, trade, unix_ns, price, min(shares, packing.LOW_MASK), trade, False)
    return out.getvalue(), busts, read_i64_le(heard, size - UNSAVED_BYTES)
