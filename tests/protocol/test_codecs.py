"""Every generated codec against construct, which reads the same declaration by its own means."""

import importlib
import random

import construct
import pytest
from librt.strings import BytesWriter

from gapless.domain import money
from gapless_protocol.layouts.fields import Amount, Framing, Words
from tools import generate_codecs

GENERATED = list(generate_codecs.generated())
LAYOUTS = [
    pytest.param(module.__name__.replace(".layouts.", ".codecs."), name, layout, id=f"{target.stem}.{name}")
    for module, target, _ in GENERATED
    for name, layout in generate_codecs.layouts_of(module).items()
]


def sample(field, rng):
    if isinstance(field, Words):
        return tuple(sample(part, rng) for part in field.subcons)
    if isinstance(field, construct.Prefixed):
        return rng.randbytes(rng.choice((0, 1, 300)))
    if isinstance(field, Amount):
        return rng.randrange(-(2**62), 2**62)
    rest = field.sizeof() - 1
    edges = bytes(rest + 1), b"\xff" * (rest + 1), b"\x80" + bytes(rest), b"\x7f" + b"\xff" * rest
    return field.parse(rng.choice((*edges, *[rng.randbytes(rest + 1)] * 4)))


def test_the_checked_in_codecs_are_up_to_date():
    assert len(GENERATED) >= 7
    assert [target.name for _, target, source in GENERATED if target.read_text() != source] == []


@pytest.mark.parametrize(("module", "name", "layout"), LAYOUTS)
def test_a_codec_reads_and_writes_what_construct_does(module, name, layout):
    codec, rng = vars(importlib.import_module(module)), random.Random(name)
    framing = sum(member.sizeof() for member in layout.subcons if isinstance(member, Framing))
    fields = {it.name: it.subcon for it in layout.subcons if it.name and not isinstance(it.subcon, construct.Const)}
    tails = [field for field in fields if isinstance(fields[field], construct.Prefixed)]
    for _ in range(50):
        values = {field: sample(kind, rng) for field, kind in fields.items()}
        built, out, at = layout.build(values), BytesWriter(), rng.randrange(9)
        codec[f"write_{name.lower()}"](out, *values.values())
        assert out.getvalue() == built[framing:]
        assert codec[f"{name}_SIZE"] == len(built) - sum(len(values[tail]) for tail in tails)
        data = rng.randbytes(at) + built
        values |= {field: money.of(values[field]) for field in fields if isinstance(fields[field], Amount)}
        assert {field: codec[f"{name.lower()}_{field}"](data, at) for field in fields} == values
