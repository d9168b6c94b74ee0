"""Writes messages. A field is written with the separator that comes before it, so constants can span several."""

from collections.abc import Callable
from typing import Final, NamedTuple, final

from librt.strings import BytesWriter, read_i64_le, read_u32_le, write_i64_le, write_u16_le, write_u32_le
from librt.vecs import append, vec
from mypy_extensions import i64, u8, u16, u32

from gapless_protocol.fix.framing import BEGIN, TRAILER_BYTES, checksum
from gapless_protocol.fix.times import TimeWriter

_FOUR_DIGITS: Final = b"".join([b"%04d" % number for number in range(10_000)])
_MAX_WORD_DECIMALS: Final = 18
_POWERS: Final = b"".join([(10**power).to_bytes(8, "little") for power in range(_MAX_WORD_DECIMALS + 1)])
_MAX_WORD_UNITS: Final = 10**18
_LENGTH_AT: Final = 12
_BODY_AT: Final = 16  # with a BodyLength of three digits
_TRAILER: Final = 0x013030303D303101  # the separator, and 10=000


class Draft(NamedTuple):
    """A message that has no number yet. Its fields may begin with some of the header's."""

    kind: bytes
    fields: bytes


LateDraft = Callable[[], Draft]  # made when it is sent, so that it is no older than the messages before it


def field(tag: int, value: bytes | str | int) -> bytes:
    """Nothing for an empty value. No value can end its field early."""
    text = value if isinstance(value, bytes) else str(value).encode("ascii", "replace")
    return b"\x01%d=%b" % (tag, text.replace(b"\x01", b"?")) if text else b""


def opening(kind: bytes) -> bytes:
    """What `Writer.begin` takes."""
    return BEGIN + b"000\x0135=" + kind + b"\x0134="


def write_tag(out: BytesWriter, tag: i64) -> None:
    """Starts a field whose tag has two digits. Compiled, this is one store, whereas `out.write` is a call."""
    write_u32_le(out, u32(0x3D303001 + (tag // 10 << 8) + (tag % 10 << 16)))


def write_number(out: BytesWriter, number: i64) -> None:
    """It is not negative."""
    if number < 10_000:
        _write_small(out, number)
        return
    high = number // 10_000
    if high < 10_000:
        _write_small(out, high)
    else:
        write_number(out, high)
    write_u32_le(out, read_u32_le(_FOUR_DIGITS, (number - high * 10_000) * 4))


def _write_small(out: BytesWriter, number: i64) -> None:
    digits = i64(read_u32_le(_FOUR_DIGITS, number * 4))
    if number >= 1_000:
        write_u32_le(out, u32(digits))
    elif number < 10:
        out.append(u8(digits >> 24))
    else:
        if number >= 100:
            out.append(u8(digits >> 8 & 0xFF))
        write_u16_le(out, u16(digits >> 16))


def write_decimal(out: BytesWriter, units: int, decimals: i64) -> None:
    """Exactly, and without trailing zeros."""
    if not 0 <= units < _MAX_WORD_UNITS or decimals > _MAX_WORD_DECIMALS:
        out.write(_wide_decimal(units, decimals))
        return
    word: i64 = units
    while decimals and word % 10 == 0:
        word //= 10
        decimals -= 1
    if decimals == 0:
        write_number(out, word)
        return
    power = read_i64_le(_POWERS, decimals * 8)
    whole = word // power
    fraction = word - whole * power
    write_number(out, whole)
    out.append(0x2E)
    while fraction * 10 < power:
        out.append(0x30)
        power //= 10
    write_number(out, fraction)


def decimal(units: int, decimals: i64) -> bytes:
    out = BytesWriter()
    write_decimal(out, units, decimals)
    return out.getvalue()


def write_text(out: BytesWriter, data: bytes, at: i64, end: i64) -> None:
    """Copies text from elsewhere. A control character, which could be a separator, becomes a question mark."""
    while at + 8 <= end:
        word = read_i64_le(data, at)
        if (word | word >> 1) & 0x2020202020202020 != 0x2020202020202020:
            break
        write_i64_le(out, word)
        at += 8
    while at < end:
        out.append(data[at] if data[at] >= 0x20 else 0x3F)
        at += 1


def _wide_decimal(units: int, decimals: int) -> bytes:
    whole, fraction = divmod(abs(units), 10**decimals)
    return f"{'-' if units < 0 else ''}{whole}.{str(fraction).zfill(decimals)}".rstrip("0").rstrip(".").encode()


@final
class Writer:
    """One direction of a session. Between `begin` and `end`, the caller writes the fields to `out`."""

    def __init__(self, sender: bytes, target: bytes) -> None:
        self.out = BytesWriter()
        self._before_time = field(49, sender) + b"\x0152="
        self._after_time = field(56, target)
        self._times = TimeWriter()
        self._first_times = TimeWriter()
        self._now_ns: i64 = 0
        self._header = b""  # after MsgSeqNum
        self._start: i64 = 0
        self._ends = vec[i64]([0] * 16)  # of the messages in `out`, whose checksums `take` fills in
        self._count: i64 = 0

    def set_time(self, utc_ns: i64) -> None:
        """SendingTime, from now on."""
        if utc_ns // 1_000_000 != self._now_ns // 1_000_000:
            self._now_ns = utc_ns
            self._header = self._before_time + self._times.text(utc_ns) + self._after_time

    def begin(self, opened: bytes, number: i64, first_sent_ns: i64) -> None:
        """With a `first_sent_ns` that is not 0, the message is marked as a possible duplicate."""
        out = self.out
        self._start = len(out)
        out.write(opened)
        write_number(out, number)
        if first_sent_ns:
            out.write(b"\x0143=Y")
        out.write(self._header)
        if first_sent_ns:
            out.write(b"\x01122=")
            out.write(self._first_times.text(min(first_sent_ns, self._now_ns)))

    def end(self) -> None:
        out = self.out
        length = len(out) + 1 - self._start - _BODY_AT
        if 100 <= length <= 999:
            self._set_digits(self._start + _LENGTH_AT, length)
        else:
            self._resize_length(length)
        write_i64_le(out, _TRAILER)
        if self._count == len(self._ends):
            self._ends = append(self._ends, 0)
        self._ends[self._count] = len(out)
        self._count += 1

    def write(self, draft: Draft, number: i64, first_sent_ns: i64 = 0) -> None:
        self.begin(opening(draft.kind), number, first_sent_ns)
        self.out.write(draft.fields)
        self.end()

    def fill_gap(self, first: i64, following: i64) -> None:
        self.write(Draft(b"4", field(36, following) + field(123, "Y")), first, self._now_ns)

    def take(self) -> bytes:
        """The messages so far."""
        unsummed = self.out.getvalue()
        start: i64 = 0
        for index in range(self._count):
            end = self._ends[index]
            self._set_digits(end - 4, checksum(unsummed, start, end - TRAILER_BYTES))
            start = end
        self._count = 0
        data = self.out.getvalue()
        self.out.truncate(0)
        return data

    def _set_digits(self, at: i64, number: i64) -> None:
        out = self.out
        digits = i64(read_u32_le(_FOUR_DIGITS, number * 4))
        out[at] = u8(digits >> 8 & 0xFF)
        out[at + 1] = u8(digits >> 16 & 0xFF)
        out[at + 2] = u8(digits >> 24)

    def _resize_length(self, length: i64) -> None:
        out = self.out
        body = bytes([out[at] for at in range(self._start + _BODY_AT - 1, len(out))])
        out.truncate(self._start + _LENGTH_AT)
        write_number(out, length)
        out.write(body)
