"""Writes commands, for any source."""

from librt.strings import BytesWriter, read_i64_le, write_i64_le
from mypy_extensions import i64

from gapless.domain import changes, kinds
from gapless.domain.codecs import commands
from gapless.domain.limits import MAX_CHANGE_BYTES
from gapless_protocol import mold


def begin(out: BytesWriter, kind: i64, route: i64, size: i64) -> None:
    commands.write_header(out, size - 2, kind, route)


def bare(kind: i64, route: i64 = 0) -> bytes:
    out = BytesWriter()
    begin(out, kind, route, commands.HEADER_SIZE)
    return out.getvalue()


def opening(kind: i64, route: i64, greet: bool, if_unowned: bool) -> bytes:
    """An attach, or the opening of a session."""
    out = BytesWriter()
    begin(out, kind, route, commands.ATTACH_SIZE)
    commands.write_attach(out, int(greet), int(if_unowned))
    return out.getvalue()


def numbering(route: i64, count: i64, resets: bool, mark: bytes) -> bytes:
    out = BytesWriter()
    begin(out, kinds.NUMBER, route, commands.NUMBER_SIZE + len(mark))
    commands.write_number(out, count, int(resets), mark)
    return out.getvalue()


def change(made: changes.Change, funds_checked: bool = True) -> bytes:
    """A gateway clears `funds_checked` on a withdrawal that failed its check."""
    json = changes.encode(made)
    if len(json) > MAX_CHANGE_BYTES:
        raise ValueError(f"a change takes at most {MAX_CHANGE_BYTES} bytes, not {len(json)}")
    out = BytesWriter()
    begin(out, kinds.CHANGE, 0, commands.CHANGE_SIZE + len(json))
    commands.write_change(out, int(funds_checked), json)
    return out.getvalue()


def listing(kind: i64, numbers: list[int]) -> bytes:
    """One of the engine's own commands."""
    out = BytesWriter()
    begin(out, kind, 0, commands.HEADER_SIZE + 8 * len(numbers))
    for number in numbers:
        write_i64_le(out, number)
    return out.getvalue()


def listed(data: bytes, at: i64) -> list[int]:
    return [read_i64_le(data, item) for item in range(at + commands.HEADER_SIZE, mold.block_end(data, at), 8)]


def batch(source: i64, first_number: i64, blocks: bytes) -> bytes:
    out = BytesWriter()
    commands.write_batch(out, source, first_number)
    return out.getvalue() + blocks


def poisoned_header(data: bytes, at: i64) -> bytes:
    return marked_header(data, at, kinds.POISONED)


def marked_header(data: bytes, at: i64, mark: i64) -> bytes:
    """The header of the command at `at`, marked so that the engine refuses it."""
    out = BytesWriter()
    kind = commands.header_kind(data, at) | mark
    commands.write_header(out, commands.header_length(data, at), kind, commands.header_route(data, at))
    return out.getvalue()
