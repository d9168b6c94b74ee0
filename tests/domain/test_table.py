import random

import pytest

from gapless.domain.account import Balance
from gapless.domain.id_flags import IDS, IdFlags
from gapless.domain.large_map import PART_ENTRIES, LargeMap
from gapless.domain.lookups import Lookups
from gapless.domain.table import MOVED_AT_ONCE, MOVED_PER_ADD, Table


@pytest.mark.parametrize("stride", [1, 200, 1 << 16, 1 << 21])
def test_the_table_agrees_with_a_dict(stride):
    rng, table, model = random.Random(stride), Table(), {}
    for _ in range(10_000):
        key = 2**33 - 1 - rng.randrange(4_000) * stride
        assert table.get(key) is model.get(key)
        if key in model:
            table.remove(model.pop(key))
        else:
            model[key] = Balance(key)
            table.add(model[key])
        assert table.count == len(model)
    assert table.sorted() == [model[key] for key in sorted(model)]
    with pytest.raises(KeyError):
        table.remove(Balance(1))


def test_a_large_table_grows_a_little_at_a_time_and_loses_nothing_meanwhile():
    rng, table, model = random.Random(1), Table(), {}
    while not table.unmoved:
        key = rng.randrange(2**40)
        model[key] = Balance(key)
        table.add(model[key])
    assert (table.count, table.unmoved) == (MOVED_AT_ONCE + 1, MOVED_AT_ONCE)
    assert table.sorted() == [model[key] for key in sorted(model)]
    for left, key in zip(range(MOVED_AT_ONCE, 0, -MOVED_PER_ADD), list(model), strict=False):
        assert (table.unmoved, table.get(key)) == (left, model[key])
        table.remove(model.pop(key))
        assert table.get(key) is None
        model[key + 1] = Balance(key + 1)
        table.add(model[key + 1])
    assert (table.unmoved, table.sorted()) == (0, [model[key] for key in sorted(model)])


def test_a_large_map_keeps_each_key_once_in_parts_of_bounded_size():
    large, last = LargeMap(), PART_ENTRIES + 10
    for key in range(1, last + 1):
        large.set(key, key)
    large.drop(5)
    large.drop(last + 1)
    large.set(last, 1)
    large.set(7, 2)
    assert [part.count for part in large.parts] == [PART_ENTRIES, 9]
    assert [large.get(key) for key in (5, 6, 7, last - 1, last)] == [0, 6, 2, last - 1, 1]
    large.drop(last)
    assert large.get(last) == 0


@pytest.mark.parametrize("stride", [1, 200, 1_000, 20_000, *(1 << bits for bits in range(1, 19))])
def test_evenly_spaced_keys_make_no_long_chain(stride):
    table = Table()
    entries = [Balance(index * stride) for index in range(10_000)]
    for entry in entries:
        table.add(entry)
    for entry in entries:
        behind = 0
        while entry := entry.chain:
            behind += 1
        assert behind < 32


def test_keys_that_collide_in_one_process_do_not_in_another():
    known = Table()
    for key in range(500):
        known.add(Balance(key))
    colliding = [key for key in range(300_000) if known.bucket_of(key) == known.bucket_of(0)]
    other = Table()
    other.secret = known.secret ^ 0x5A5A5A5A
    for key in (*colliding, *range(2**32, 2**32 + 500 - len(colliding))):
        other.add(Balance(key))
    assert other.bits == known.bits
    assert len({other.bucket_of(key) for key in colliding}) > len(colliding) // 2 > 100


def test_many_lookups_at_once_find_what_single_ones_do_even_while_a_table_grows():
    rng, tables, lookups = random.Random(2), (Table(), Table(), Table()), Lookups(64)
    keys = []
    while not tables[0].unmoved:
        keys.append(len(keys) * 1_000 + rng.randrange(1_000))
        tables[len(keys) % 5 == 0].add(Balance(keys[-1]))
    asked = [(rng.choice(tables), rng.choice(keys)) for _ in range(64)]
    for table, key in asked:
        lookups.add(table, key)
    lookups.find()
    found = [lookups.found[index] for index in range(64)]
    assert found == [table.get(key) for table, key in asked]
    assert 0 < found.count(None) < 64


def test_flags_of_the_latest_ids_agree_with_a_dict():
    rng, flags, model, first = random.Random(3), IdFlags(), {}, 2**50 + 77
    for _ in range(20_000):
        order_id = first + rng.randrange(IDS)
        model[order_id] = rng.random() < 0.7
        flags.set(order_id, model[order_id])
    assert [flags.has(first + step) for step in range(IDS)] == [model.get(first + step, False) for step in range(IDS)]
