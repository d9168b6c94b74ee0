"""Stores a record in half the bytes, by leaving out what the rest of it tells.

A packed report is its first 8 bytes, with flags beside its count of legs, and then what follows its header. A command
that its answer describes is an empty block. A general compressor would cost a third of the engine's time.
"""

from typing import Final

from librt.strings import BytesWriter, read_i64_le, read_u16_le, read_u32_le, write_i64_le, write_u16_le, write_u32_le
from librt.vecs import vec
from mypy_extensions import i64, u16

from gapless.domain import kinds
from gapless.domain.codecs import commands, order_fields, reports
from gapless_protocol import mold

HEAD_SIZE: Final = 8  # a report's length, kind, count of legs and route
IS_ANSWER: Final = 1 << 31  # to the batch's next command
NO_TOTAL: Final = 1 << 30  # the first leg's total is zero, and is left out
SAME_ENDING: Final = 1 << 29  # its ending is that of the last report of its kind, and is left out
FLAGS: Final = IS_ANSWER | NO_TOTAL | SAME_ENDING
ENDING_SIZE: Final = 10  # holds an order's fee rates, or a cancel's reason
ENDING_KINDS: Final = 8  # kinds that differ by a multiple of this count as one
TOTAL_AT: Final = reports.HEADER_SIZE + 2
HELD_AT: Final = TOTAL_AT + 8
OMITTED_SIZE: Final = 2


def pack(batch: bytes, blocks: bytes, time_ns: i64, zone: i64, kept: BytesWriter, out: BytesWriter) -> bool:
    """Writes the batch to `kept`, and its reports to `out`. Returns False if the record must be stored as it is."""
    size: i64 = len(blocks)
    command: i64 = commands.BATCH_SIZE
    # JSON gains nothing, and any release must be able to read which version a term has.
    if len(batch) < command + commands.HEADER_SIZE or commands.header_kind(batch, command) == kinds.CHANGE:
        return False
    source, number = commands.batch_source(batch, 0), commands.batch_first_number(batch, 0)
    commands.write_batch(kept, source, number)
    endings = vec[i64]([0] * (2 * ENDING_KINDS))
    at: i64 = 0
    while at + reports.HEADER_SIZE <= size:
        head, end = read_i64_le(blocks, at), mold.block_end(blocks, at)
        if head & FLAGS or not at + reports.HEADER_SIZE <= end <= size:
            return False
        if reports.header_time(blocks, at) != time_ns or reports.header_zone(blocks, at) != zone:
            return False
        if reports.header_source(blocks, at) or reports.header_number(blocks, at):
            if reports.header_source(blocks, at) != source or reports.header_number(blocks, at) != number:
                return False
            command = _pack_command(batch, command, blocks, at, kept)
            if command == 0:
                return False
            head |= IS_ANSWER
            number += 1
        start = at + reports.HEADER_SIZE
        if end - at >= HELD_AT + ENDING_SIZE:
            stop = end - ENDING_SIZE
            slot = 2 * (reports.header_kind(blocks, at) & (ENDING_KINDS - 1))
            first, last = read_i64_le(blocks, stop), i64(read_u16_le(blocks, stop + 8))
            if first == endings[slot] and last == endings[slot + 1]:
                head |= SAME_ENDING
            else:
                endings[slot], endings[slot + 1], stop = first, last, end
            if read_i64_le(blocks, at + TOTAL_AT) == 0:
                write_i64_le(out, head | NO_TOTAL)
                write_u16_le(out, read_u16_le(blocks, start))
                start = at + HELD_AT
            else:
                write_i64_le(out, head)
        else:
            stop = end
            write_i64_le(out, head)
        _copy(out, blocks, start, stop)
        at = end
    return at == size and command == len(batch)


def unpack_reports(data: bytes, batch_at: i64, at: i64, time_ns: i64, zone: i64, out: BytesWriter) -> bytes:
    """The packed reports run from `at` to the end. Keep `out` for the next call, which then need not grow it."""
    source, number = commands.batch_source(data, batch_at), commands.batch_first_number(data, batch_at)
    endings = vec[i64]([0] * (2 * ENDING_KINDS))
    out.truncate(0)
    size: i64 = len(data)
    while at < size:
        head, length, kind = read_i64_le(data, at), reports.header_length(data, at), reports.header_kind(data, at)
        legs, route = (head & ~FLAGS) >> 24 & 0xFF, reports.header_route(data, at)
        if head & IS_ANSWER:
            reports.write_header(out, length, kind, legs, route, time_ns, zone, source, number)
            number += 1
        else:
            reports.write_header(out, length, kind, legs, route, time_ns, zone, 0, 0)
        at += HEAD_SIZE
        end = at + length + 2 - reports.HEADER_SIZE
        if head & NO_TOTAL:
            write_u16_le(out, read_u16_le(data, at))
            write_i64_le(out, 0)
            at += 2
            end -= 8
        slot = 2 * (kind & (ENDING_KINDS - 1))
        if head & SAME_ENDING:
            end -= ENDING_SIZE
        _copy(out, data, at, end)
        if head & SAME_ENDING:
            write_i64_le(out, endings[slot])
            write_u16_le(out, u16(endings[slot + 1]))
        elif length + 2 >= HELD_AT + ENDING_SIZE:
            endings[slot], endings[slot + 1] = read_i64_le(data, end - ENDING_SIZE), i64(read_u16_le(data, end - 2))
        at = end
    return out.getvalue()


def unpack_batch(kept: bytes, blocks: bytes) -> bytes:
    """`blocks` are the batch's reports, unpacked."""
    out = BytesWriter()
    command: i64 = commands.BATCH_SIZE
    _copy(out, kept, 0, command)
    at: i64 = 0
    while at < len(blocks):
        if reports.header_source(blocks, at) or reports.header_number(blocks, at):
            end, route = mold.block_end(kept, command), reports.header_route(blocks, at)
            if end - command > OMITTED_SIZE:
                _copy(out, kept, command, end)
            elif reports.header_kind(blocks, at) == kinds.ACCEPTED:
                fields = at + reports.PLACED_SIZE
                fields_size = order_fields.ORDER_SIZE + order_fields.order_appendage_length(blocks, fields)
                commands.write_header(out, commands.HEADER_SIZE + fields_size - 2, kinds.ENTER, route)
                _copy(out, blocks, fields, fields + fields_size)
            else:
                commands.write_header(out, commands.RESIZE_SIZE - 2, kinds.CANCEL, route)
                commands.write_resize(out, reports.reduced_ref(blocks, at), 0, 0)
            command = end
        at = mold.block_end(blocks, at)
    return out.getvalue()


def _pack_command(batch: bytes, command: i64, blocks: bytes, at: i64, kept: BytesWriter) -> i64:
    """Returns where the next command starts, or 0 if there is no whole command here."""
    if command + commands.HEADER_SIZE > len(batch):
        return 0
    end = mold.block_end(batch, command)
    if not command + commands.HEADER_SIZE <= end <= len(batch):
        return 0
    if _is_described(batch, command, end - command, blocks, at):
        write_u16_le(kept, 0)
    else:
        _copy(kept, batch, command, end)
    return end


def _is_described(batch: bytes, command: i64, size: i64, blocks: bytes, at: i64) -> bool:
    """Whether `unpack_batch` would make this very command from its answer."""
    if commands.header_route(batch, command) != reports.header_route(blocks, at):
        return False
    kind, answer = commands.header_kind(batch, command), reports.header_kind(blocks, at)
    answer_size = mold.block_end(blocks, at) - at
    if kind == kinds.CANCEL and answer == kinds.CANCELED:
        return (
            size == commands.RESIZE_SIZE
            and answer_size >= reports.REDUCED_SIZE
            and commands.resize_ref(batch, command) == reports.reduced_ref(blocks, at)
            and commands.resize_quantity(batch, command) | commands.resize_side(batch, command) == 0
        )
    command += commands.HEADER_SIZE
    size -= commands.HEADER_SIZE
    at += reports.PLACED_SIZE
    if kind != kinds.ENTER or answer != kinds.ACCEPTED:
        return False
    if not order_fields.ORDER_SIZE <= size <= answer_size - reports.PLACED_SIZE:
        return False
    if size != order_fields.ORDER_SIZE + order_fields.order_appendage_length(blocks, at):
        return False
    differs = read_i64_le(batch, command + size - 8) ^ read_i64_le(blocks, at + size - 8)
    offset: i64 = 0
    while offset < size - 8:
        differs |= read_i64_le(batch, command + offset) ^ read_i64_le(blocks, at + offset)
        offset += 8
    return differs == 0


def _copy(out: BytesWriter, data: bytes, at: i64, end: i64) -> None:
    """For so few bytes, a slice would cost more."""
    while at + 16 <= end:
        first, second = read_i64_le(data, at), read_i64_le(data, at + 8)
        write_i64_le(out, first)
        write_i64_le(out, second)
        at += 16
    if at + 8 <= end:
        write_i64_le(out, read_i64_le(data, at))
        at += 8
    if at + 4 <= end:
        write_u32_le(out, read_u32_le(data, at))
        at += 4
    while at < end:
        out.append(data[at])
        at += 1
