"""Writes each package's codecs/NAME.py from the construct declarations in its layouts/NAME.py."""

import importlib
import itertools
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import construct as c

from gapless_protocol.layouts.fields import Amount, Bits, Framing, Words

ROOT = Path(__file__).parent.parent
HEAD = '''"""Generated from {module} by `make codecs`. Do not edit."""

from typing import Final

from librt.strings import BytesWriter, {primitives}
from mypy_extensions import i64, u8, u16, u32, u64

from gapless.domain.money import Amount
from gapless.domain.slots import read_amount
'''
PRIMITIVES = ["read_i8"] + [
    f"{verb}_{kind}_{order}"
    for verb in ("read", "write")
    for kind in ("i16", "u16", "i32", "u32", "i64", "u64")
    for order in ("be", "le")
]
INTEGER_KINDS = {"h": "i16", "H": "u16", "l": "i32", "L": "u32", "q": "i64"}


class Narrow(NamedTuple):
    """The write of an integer that is shorter than a word."""

    value: str
    size: int
    order: str  # empty for a single byte


def packed(run):
    """Each write checks for room, which costs more than a shift. So neighbours are written together."""
    order = next((field.order for field in run if field.order), "le")
    ends = list(itertools.accumulate(field.size for field in run))
    start = 0
    while start < ends[-1]:
        size = next(size for size in (8, 4, 2, 1) if start + size <= ends[-1])
        terms = []
        for field, field_end in zip(run, ends, strict=True):
            field_start = field_end - field.size
            low, high = max(start, field_start), min(start + size, field_end)
            if low < high:
                down = low - field_start if order == "le" else field_end - high
                up = low - start if order == "le" else start + size - high
                term = f"{field.value} >> {8 * down}" if down else field.value
                term = f"{term} & 0x{'FF' * (high - low)}"
                terms.append(f"({term}) << {8 * up}" if up else term)
        word = f"u{8 * size}({' | '.join(terms)})"
        yield f"out.append({word})" if size == 1 else f"write_u{8 * size}_{order}(out, {word})"
        start += size


def statements_of(writes):
    run = []
    for write in [*writes, ""]:
        if run and (isinstance(write, str) or {"le", "be"} <= {field.order for field in [*run, write]}):
            yield from packed(run)
            run = []
        if isinstance(write, Narrow):
            run.append(write)
        elif write:
            yield write


def integer_code(field, at, value):
    """Returns an expression that reads the integer field, and its writes."""
    if isinstance(field, c.BytesInteger) and field.length == 6:
        read = f"read_i64_be(data, {at} - 2) & 0xFFFFFFFFFFFF"  # none starts its layout, so one read will do
        return read, [Narrow(value, 6, "be")]
    order, letter = "le" if field.fmtstr[0] == "<" else "be", field.fmtstr[1]
    if letter == "B":
        return f"i64(data[{at}])", [Narrow(value, 1, "")]
    if letter == "b":
        return f"i64(read_i8(data, {at}))", [Narrow(value, 1, "")]
    kind = INTEGER_KINDS[letter]
    read = f"read_{kind}_{order}(data, {at})"
    if kind == "i64":
        return read, [f"write_i64_{order}(out, {value})"]
    return f"i64({read})", [Narrow(value, field.sizeof(), order)]


def field_code(field, at, name):
    """Returns the field's Python type, its size, a read expression and write statements."""
    if isinstance(field, Words):
        head, write_head = integer_code(c.Int64sb, at, f"{name}[0]")
        tail, write_tail = integer_code(c.BytesInteger(6), f"{at} + 8", f"{name}[1]")
        return "tuple[i64, i64]", 14, f"({head}, {tail})", write_head + write_tail
    if isinstance(field, c.Bytes):
        refuse = f'if len({name}) != {field.length}: raise ValueError("{name} takes {field.length} bytes")'
        return "bytes", field.length, f"data[{at} : {at} + {field.length}]", [refuse, f"out.write({name})"]
    if isinstance(field, c.Prefixed):
        length, write_length = integer_code(field.lengthfield, at, f"i64(len({name}))")
        read = f"data[{at} + 2 : {at} + 2 + {length}]"
        return "bytes", 2, read, [*write_length, f"if len({name}): out.write({name})"]
    read, write = integer_code(field, at, name)
    return "i64", field.sizeof(), read, write


def reader(name, kind, expression):
    return f"def {name}(data: bytes, at: i64) -> {kind}:\n    return {expression}\n"


def layout_code(name, layout):
    lower = name.lower()
    constants, readers, parameters, statements = [], [], [], []
    offset = 0
    for member in layout.subcons:
        at = f"at + {offset}" if offset else "at"
        if isinstance(member, Framing):
            offset += member.sizeof()
            continue
        field = member.subcon
        if isinstance(field, c.Const):
            constants.append(f"{name}: Final = {field.value}")
            statements += integer_code(field.subcon, at, f"i64({name})")[1]
            offset += field.sizeof()
            continue
        kind, size, read, write = field_code(field, at, member.name)
        returns = ("Amount", f"read_amount(data, at, {offset})") if isinstance(field, Amount) else (kind, read)
        readers.append(reader(f"{lower}_{member.name}", *returns))
        if isinstance(field, Bits):
            for part, (low, width) in field.parts.items():
                shifted = f"{read} >> {low}" if low else read
                readers.append(reader(f"{lower}_{part}", "i64", f"{shifted} & {(1 << width) - 1:#x}"))
        if isinstance(field, Words):
            constants.append(f"{name}_{member.name.upper()}_AT: Final = {offset}")
        if isinstance(field, c.Prefixed):
            length = integer_code(field.lengthfield, at, "")[0]
            readers.append(reader(f"{lower}_{member.name}_length", "i64", length))
        parameters.append(f"{member.name}: {kind}")
        statements += write
        offset += size
    constants.append(f"{name}_SIZE: Final = {offset}")
    body = "".join(f"    {statement}\n" for statement in statements_of(statements))
    writer = f"def write_{lower}({', '.join(['out: BytesWriter', *parameters])}) -> None:\n{body}"
    return "\n".join([*constants, *readers, writer])


def layouts_of(module):
    return {name: value for name, value in vars(module).items() if isinstance(value, c.Struct)}


def ruff(source, target, *arguments):
    command = [sys.executable, "-m", "ruff", *arguments, "--quiet", "--stdin-filename", str(target), "-"]
    return subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout


def generated():
    """Yields each layouts module, the path of its codec, and the codec's source."""
    for path in sorted([*ROOT.glob("protocol/*/layouts/*.py"), *ROOT.glob("service/*/domain/layouts/*.py")]):
        module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts[1:]))
        if layouts := layouts_of(module):
            target = path.parent.parent / "codecs" / path.name
            head = HEAD.format(module=module.__name__, primitives=", ".join(PRIMITIVES))
            source = "\n".join([head, *(layout_code(*item) for item in layouts.items())])
            source = ruff(source, target, "check", "--fix-only", "--select", "F401,I")
            yield module, target, ruff(source, target, "format")


if __name__ == "__main__":
    for _, target, source in generated():
        target.write_text(source)
