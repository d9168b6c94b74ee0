"""Reads a message's fields in place, and checks them against the standard as it goes."""

from typing import Final, final

from librt.strings import read_u32_le
from librt.vecs import vec
from mypy_extensions import i64

from gapless_protocol.fix import standard, tags
from gapless_protocol.fix.framing import SOH, TRAILER_BYTES, is_fix_44
from gapless_protocol.fix.times import TimeReader

SOUND: Final = -1  # in place of a SessionRejectReason
NO_TAG: Final = -(1 << 40)
NO_AMOUNT: Final = -1
MAX_NUMBER: Final = 10**15
MAX_AMOUNT_BYTES: Final = 80
_LAST_SERIAL: Final = (1 << 30) - 1
_GROUPED: Final = standard.COUNT | standard.MEMBER
_ZERO: Final = 0x30
_NINE: Final = 0x39
_POINT: Final = 0x2E
_MINUS: Final = 0x2D
_EQUALS: Final = 0x3D
_YES: Final = 0x59
_NO: Final = 0x4E


@final
class Layout:
    """Of one message type."""

    def __init__(self, kind: bytes) -> None:
        self.is_valid = kind in standard.MESSAGE_TYPES
        self.places = standard.PLACES.get(kind, standard.OTHER_PLACES)
        self.required = [tag for tag, place in enumerate(self.places) if place & standard.REQUIRED]
        self.required_count: i64 = len(self.required)


@final
class OpenGroup:
    def __init__(self, count_tag: int, count: int) -> None:
        self.count_tag = count_tag
        self.first = standard.GROUPS[count_tag][0]
        self.members = standard.MEMBERS[count_tag]
        self.missing = count  # entries
        self.seen: set[int] = set()  # in the present entry


def _letter_masks() -> vec[i64]:
    """For each tag, a bit for each allowed character from "0" up; or 0 if any will do."""
    allowed = [standard.LETTERS.get(tag, b"") for tag in range(standard.LAST_TAG + 1)]
    return vec[i64]([sum([1 << (letter - _ZERO) for letter in letters]) for letters in allowed])


_INVALID_TYPE: Final = Layout(b"")
_LAYOUTS: Final = {kind: Layout(kind) for kind in standard.MESSAGE_TYPES}
_LETTER_LAYOUTS: Final = [_LAYOUTS.get(bytes([letter]), _INVALID_TYPE) for letter in range(256)]


@final
class Message:
    """Each `read` replaces the last, and makes no object. `repeated` gives a repeating group's values."""

    def __init__(self) -> None:
        self.data = b""
        self.at: i64 = 0
        self.end: i64 = 0
        self.kind: i64 = 0  # MsgType's characters, as a big-endian number
        self.fault: i64 = SOUND  # the first reason to reject it
        self.fault_tag: i64 = NO_TAG
        self.slow_fields: i64 = 0  # in groups or of a rare format; each takes as long as twenty others
        self._serial: i64 = 0  # of the reading, so that the tables need no clearing
        self._spans = vec[i64]([0] * (standard.LAST_TAG + 1))  # the serial, then 16 bits each of offset and length
        self._values = vec[i64]([0] * (standard.LAST_TAG + 1))
        self._letters = _letter_masks()
        self._formats = standard.FORMATS
        self._groups: list[OpenGroup] = []
        self._members: list[tuple[int, bytes]] = []
        self._sending_times = TimeReader()
        self._other_times = TimeReader()

    def has(self, tag: i64) -> bool:
        return self._spans[tag] >> 32 == self._serial

    def start(self, tag: i64) -> i64:
        """Of its value in `data`, if it is there."""
        return self.at + (self._spans[tag] >> 16 & 0xFFFF)

    def length(self, tag: i64) -> i64:
        return self._spans[tag] & 0xFFFF if self.has(tag) else i64(0)

    def value(self, tag: i64) -> i64:
        """An integer, a character's code, 1 for Y, or a timestamp's milliseconds; 0 if the tag is absent."""
        return self._values[tag] if self.has(tag) else i64(0)

    def text(self, tag: i64) -> bytes:
        return self.data[self.start(tag) : self.start(tag) + self.length(tag)]

    def equals(self, tag: i64, text: bytes) -> bool:
        length: i64 = len(text)
        if self.length(tag) != length:
            return False
        data, start = self.data, self.start(tag)
        index: i64 = 0
        while index + 4 <= length and read_u32_le(data, start + index) == read_u32_le(text, index):
            index += 4
        while index < length and data[start + index] == text[index]:
            index += 1
        return index == length

    def amount(self, tag: i64, decimals: i64) -> int:
        """A decimal, in units of that many decimals. NO_AMOUNT if it is absent, negative, finer or absurdly long."""
        data, at, length = self.data, self.start(tag), self.length(tag)
        if length == 0 or length > MAX_AMOUNT_BYTES or data[at] == _MINUS:
            return NO_AMOUNT
        units = 0
        while data[at] != SOH and data[at] != _POINT:
            units = units * 10 + (data[at] - _ZERO)
            at += 1
        if data[at] == _POINT:
            at += 1
        for _ in range(decimals):
            units *= 10
            if data[at] != SOH:
                units += data[at] - _ZERO
                at += 1
        while data[at] == _ZERO:
            at += 1
        return units if data[at] == SOH else NO_AMOUNT

    def repeated(self, tag: int) -> list[bytes]:
        return [value for member, value in self._members if member == tag]

    def read(self, data: bytes, at: i64, end: i64) -> bool:
        """Takes a whole message, as `framing.message_end` found it. Returns False if it is garbled all the same."""
        self._begin(data, at, end)
        at = _field_end(data, at + 12 if is_fix_44(data, at) else _field_end(data, at) + 1) + 1
        if i64(read_u32_le(data, at)) & 0xFFFFFF != 0x3D3533:  # 35=
            return False
        layout = self._layout(data, at + 3)
        places, spans, serial, first = layout.places, self._spans, self._serial, self.at
        section: i64 = standard.HEADER
        required: i64 = 0
        known: i64 = 0
        end -= TRAILER_BYTES
        while at < end:
            tag, start = _read_tag(data, at)
            if start == 0:
                return False
            previous = known
            known = tag if 0 < tag <= standard.LAST_TAG else i64(0)
            at = self._read_value(data, start, tag, known, previous)
            place = i64(places[known])
            is_member = (place & _GROUPED != 0 or len(self._groups) > 0) and self._is_member(known, place, start, at)
            if not is_member and place < standard.UNCHECKED:
                if place == 0:
                    self._note(tags.FOREIGN_TAG, tag)
                elif spans[known] >> 32 == serial or tag == 8 or tag == 9 or tag == 10:
                    self._note(tags.REPEATED_TAG, tag)
                elif place & standard.SECTION < section:
                    self._note(tags.TAG_OUT_OF_ORDER, tag)
                else:
                    section = place & standard.SECTION
                    required += place & standard.REQUIRED
            spans[known] = serial << 32 | (start - first) << 16 | (at - start)
            at += 1
        while len(self._groups):
            self._close_group()
        if required != layout.required_count * standard.REQUIRED:
            for missing in layout.required:
                if not self.has(missing):
                    self._note(tags.MISSING_TAG, missing)
        return True

    def _begin(self, data: bytes, at: i64, end: i64) -> None:
        self.data, self.at, self.end = data, at, end
        self.fault, self.fault_tag, self.slow_fields = SOUND, NO_TAG, 0
        if self._serial == _LAST_SERIAL:
            self._serial = 0
            self._spans = vec[i64]([0] * len(self._spans))
        self._serial += 1
        if len(self._members) or len(self._groups):
            self._members, self._groups = [], []

    def _layout(self, data: bytes, at: i64) -> Layout:
        self.kind = i64(data[at])
        layout = _LETTER_LAYOUTS[self.kind]
        if data[at + 1] != SOH:
            self.kind = self.kind << 8 | i64(data[at + 1])
            layout = _LAYOUTS.get(data[at : _field_end(data, at)], _INVALID_TYPE)
        if not layout.is_valid:
            self.kind = 0
            self._note(tags.INVALID_MSG_TYPE, NO_TAG)
        return layout

    def _read_value(self, data: bytes, start: i64, tag: i64, known: i64, previous: i64) -> i64:
        """Returns where it ends."""
        form = i64(self._formats[known])
        at = start
        value: i64 = 0
        if form == standard.STRING:
            at = _field_end(data, at)
        elif form == standard.CHAR:
            value = i64(data[at])
            if value != SOH:
                at += 1
                allowed = self._letters[known]
                if allowed and data[at] == SOH and not (0 <= value - _ZERO < 63 and allowed >> (value - _ZERO) & 1):
                    self._note(tags.INCORRECT_VALUE, tag)
        elif form == standard.NATURAL:
            while _ZERO <= i64(data[at]) <= _NINE and value < MAX_NUMBER:
                value = value * 10 + i64(data[at]) - _ZERO
                at += 1
        elif form == standard.DECIMAL:
            at = _decimal_end(data, at)
        elif form == standard.TIMESTAMP:
            times = self._sending_times if tag == tags.SENDING_TIME else self._other_times
            at = times.read(data, at)
            value = times.ms
        elif form == standard.BOOLEAN:
            value = i64(data[at] == _YES)
            at += i64(value == 1 or data[at] == _NO)
        else:
            return self._read_rare_value(data, start, tag, known, previous)
        self._values[known] = value
        return at if at > start and data[at] == SOH else self._malformed(data, start, tag, known)

    def _read_rare_value(self, data: bytes, start: i64, tag: i64, known: i64, previous: i64) -> i64:
        form = i64(self._formats[known])
        end = _field_end(data, start)
        self.slow_fields += 1
        if form == standard.UNKNOWN:
            self._note(tags.INVALID_TAG, tag)
            return end
        if form == standard.DATA:
            if previous == (93 if tag == 89 else tag - 1):
                end = start + self._values[previous]
            if end >= self.end - TRAILER_BYTES or data[end] != SOH:
                end = start
        elif form == standard.INTEGER:
            text = data[start:end]
            if len(text) > 15 or not text.removeprefix(b"-").isdigit():
                return self._malformed(data, start, tag, known)
            self._values[known] = int(text)
            lowest, highest = standard.RANGES.get(tag, (-MAX_NUMBER, MAX_NUMBER))
            if not lowest <= int(text) <= highest:
                self._note(tags.INCORRECT_VALUE, tag)
        elif end > start and not standard.ALLOWED_WORDS[tag].issuperset(data[start:end].split(b" ")):
            self._note(tags.INCORRECT_VALUE, tag)
        return end if end > start else self._malformed(data, start, tag, known)

    def _malformed(self, data: bytes, start: i64, tag: i64, known: i64) -> i64:
        self._values[known] = 0
        self._note(tags.EMPTY_VALUE if data[start] == SOH else tags.INCORRECT_FORMAT, tag)
        return _field_end(data, start)

    def _is_member(self, tag: int, place: i64, start: i64, end: i64) -> bool:
        """Whether the field is in a repeating group. It may end repeating groups, and begin one."""
        self.slow_fields += 1
        while self._groups and tag not in self._groups[-1].members:
            self._close_group()
        is_member = len(self._groups) > 0
        if is_member:
            group = self._groups[-1]
            if tag == group.first:
                group.missing -= 1
                group.seen.clear()
            elif not group.seen or tag in group.seen:
                self._note(tags.GROUP_OUT_OF_ORDER, tag)
            group.seen.add(tag)
            self._members.append((tag, self.data[start:end]))
        elif place & standard.MEMBER:
            self._note(tags.GROUP_OUT_OF_ORDER, tag)
        if (is_member or place & standard.COUNT) and tag in standard.GROUPS:
            self._groups.append(OpenGroup(tag, self._values[tag]))
        return is_member

    def _close_group(self) -> None:
        group = self._groups.pop()
        if group.missing:
            self._note(tags.INCORRECT_GROUP_COUNT, group.count_tag)

    def _note(self, fault: i64, tag: i64) -> None:
        if self.fault == SOUND:
            self.fault, self.fault_tag = fault, tag


def _read_tag(data: bytes, at: i64) -> tuple[i64, i64]:
    """The tag, and where its value starts; 0 if it is no number."""
    digits = i64(read_u32_le(data, at)) ^ 0x3D3030
    if (digits | digits + 0x0606) & 0xFFF0F0 == 0:  # most have two
        return (digits & 0xF) * 10 + (digits >> 8 & 0xF), at + 3
    start = at + i64(data[at] == _MINUS)
    end = start
    tag: i64 = 0
    while _ZERO <= i64(data[end]) <= _NINE and end < start + 9:
        tag = tag * 10 + i64(data[end]) - _ZERO
        end += 1
    return -tag if start > at else tag, end + 1 if data[end] == _EQUALS and end > start else i64(0)


def _field_end(data: bytes, at: i64) -> i64:
    while data[at] != SOH:
        at += 1
    return at


def _decimal_end(data: bytes, start: i64) -> i64:
    """`start` if no digit is there."""
    at = start + i64(data[start] == _MINUS)
    digits: i64 = 0
    has_point = False
    while True:
        if _ZERO <= i64(data[at]) <= _NINE:
            digits += 1
        elif data[at] == _POINT and not has_point:
            has_point = True
        else:
            return at if digits else start
        at += 1
