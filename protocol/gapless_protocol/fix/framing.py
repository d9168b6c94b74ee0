"""Where a message starts and ends in a stream of bytes, and its checksum."""

from typing import Final

from librt.strings import read_i64_le, read_u32_le
from mypy_extensions import i64

SOH: Final = 1  # ends each field
MAX_BODY_BYTES: Final = 32_768
TRAILER_BYTES: Final = 7
START: Final = b"8=FIX"
BEGIN: Final = b"8=FIX.4.4\x019="
MAX_BEGIN_BYTES: Final = 32  # of BeginString and BodyLength together
# As little-endian words
_BEGIN_FIRST: Final = 0x2E342E5849463D38
_BEGIN_REST: Final = 0x3D390134
_BEFORE_CHECKSUM: Final = 0x3D303101
_LOW_56: Final = 0x00FFFFFFFFFFFFFF
_EVEN_BYTES: Final = 0x00FF00FF00FF00FF

PARTIAL: Final = 0


def is_fix_44(data: bytes, at: i64) -> bool:
    return (
        at + 12 <= len(data) and read_i64_le(data, at) == _BEGIN_FIRST and i64(read_u32_le(data, at + 8)) == _BEGIN_REST
    )


def checksum(data: bytes, at: i64, end: i64) -> i64:
    """Of at least eight bytes."""
    shift = 56 - 8 * ((end - at) & 7)
    lanes = _pairs((read_i64_le(data, end - 8) >> 8 & _LOW_56) >> shift)  # the bytes after the last whole word
    while at + 8 <= end:
        lanes = (lanes + _pairs(read_i64_le(data, at))) & _EVEN_BYTES
        at += 8
    return (lanes + (lanes >> 16) + (lanes >> 32) + (lanes >> 48)) & 0xFF


def _pairs(word: i64) -> i64:
    """Four sums of two bytes, 16 bits apart."""
    return (word & _EVEN_BYTES) + (word >> 8 & _EVEN_BYTES)


def message_end(data: bytes, at: i64) -> i64:
    """Where the message at `at` ends; PARTIAL until it is whole; or if it is garbled, minus where to read on."""
    size: i64 = len(data)
    body = at + 12
    if not is_fix_44(data, at):
        body = _length_at(data, at)
        if body <= 0:
            return body
    length: i64 = 0
    while body < size and 0x30 <= i64(data[body]) <= 0x39 and length <= MAX_BODY_BYTES and body < at + MAX_BEGIN_BYTES:
        length = length * 10 + i64(data[body]) - 0x30
        body += 1
    if body == size:
        return PARTIAL
    if data[body] != SOH or length > MAX_BODY_BYTES:
        return -_next_start(data, at)
    trailer = body + 1 + length
    if trailer + TRAILER_BYTES > size:
        return PARTIAL
    if i64(read_u32_le(data, trailer - 1)) != _BEFORE_CHECKSUM or data[trailer + 6] != SOH:
        return _after_next_trailer(data, trailer - 1)
    total = checksum(data, at, trailer)
    digits = 0x303030 + total // 100 + (total // 10 % 10 << 8) + (total % 10 << 16)
    end = trailer + TRAILER_BYTES
    return end if i64(read_u32_le(data, trailer + 3)) & 0xFFFFFF == digits else -end


def _length_at(data: bytes, at: i64) -> i64:
    """Where BodyLength's value starts, in a message of another version. Otherwise as `message_end`."""
    head = data[at : at + MAX_BEGIN_BYTES]
    if not START.startswith(head[: len(START)]):
        return -_next_start(data, at)
    _, separator, rest = head.partition(b"\x01")
    if rest.startswith(b"9="):
        return at + len(head) - len(rest) + 2
    if len(head) < MAX_BEGIN_BYTES and (not separator or b"9".startswith(rest)):
        return PARTIAL
    return -_next_start(data, at)


def _next_start(data: bytes, at: i64) -> i64:
    found = data.find(START, at + 1)
    return found if found >= 0 else max(int(at) + 1, len(data) - len(START) + 1)


def _after_next_trailer(data: bytes, at: i64) -> i64:
    """A wrong BodyLength spoils everything up to the next CheckSum. If none comes, it spoils only itself."""
    found = data.find(b"\x0110=", at, at + MAX_BODY_BYTES)
    end = data.find(b"\x01", found + 1, at + MAX_BODY_BYTES) if found >= 0 else -1
    if end >= 0:
        return -(end + 1)
    return i64(PARTIAL) if len(data) < at + MAX_BODY_BYTES else -at
