"""UTC timestamps, such as 20270104-16:13:53.250. Each class remembers its last one, since the next is much like it."""

import calendar
import re
import time
from typing import Final, final

from librt.strings import read_i64_le
from mypy_extensions import i64

SECONDS_BYTES: Final = 17
INVALID: Final = -(1 << 62)
_TO_TENS_OF_SECONDS: Final = re.compile(rb"(\d{4})(0[1-9]|1[0-2])(\d\d)-([01]\d|2[0-3]):([0-5]\d):([0-6])")


@final
class TimeReader:
    def __init__(self) -> None:
        self.date: i64 = 0  # the first 16 characters, as two words
        self.time: i64 = 0
        self.tens_ms: i64 = INVALID  # what they mean
        self.ms: i64 = 0  # since 1970

    def read(self, data: bytes, at: i64) -> i64:
        """Sets `ms`, and returns where the timestamp ends, or `at` if it is none. Up to nine decimals are taken."""
        if at + SECONDS_BYTES >= len(data):
            return at
        if read_i64_le(data, at) != self.date or read_i64_le(data, at + 8) != self.time:
            self.date, self.time = read_i64_le(data, at), read_i64_le(data, at + 8)
            self.tens_ms = _tens_ms(data[at : at + 16])
        second = i64(data[at + 16]) - 0x30
        if self.tens_ms == INVALID or not 0 <= second <= 9:
            return at
        ms = self.tens_ms + second * 1000
        end = at + SECONDS_BYTES
        if data[end] == 0x2E:
            end += 1
            weight: i64 = 100
            while end < at + SECONDS_BYTES + 10 and 0x30 <= i64(data[end]) <= 0x39:
                ms += (i64(data[end]) - 0x30) * weight
                weight //= 10
                end += 1
            if weight == 100:
                return at
        self.ms = ms
        return end


@final
class TimeWriter:
    def __init__(self) -> None:
        self.ms: i64 = -1
        self.second: i64 = -1
        self.prefix = b""
        self.last = b""

    def text(self, time_ns: i64) -> bytes:
        ms = time_ns // 1_000_000
        if ms != self.ms:
            self.ms = ms
            if ms // 1000 != self.second:
                self.second = ms // 1000
                self.prefix = time.strftime("%Y%m%d-%H:%M:%S.", time.gmtime(self.second)).encode()
            self.last = self.prefix + _MILLISECONDS[ms % 1000]
        return self.last


_MILLISECONDS: Final = [b"%03d" % ms for ms in range(1000)]


def _tens_ms(text: bytes) -> i64:
    match = _TO_TENS_OF_SECONDS.fullmatch(text)
    if match is None:
        return INVALID
    year, month, day, hour, minute, tens = [int(part) for part in match.groups()]
    if year == 0 or not 1 <= day <= calendar.monthrange(year, month)[1]:
        return INVALID
    return calendar.timegm((year, month, day, hour, minute, tens * 10)) * 1000
