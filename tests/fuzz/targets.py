"""Each target makes its cases from one seed, asserts its parser's contract, and yields what became of each case."""

from collections import Counter
from random import Random

from tests.fuzz import fix, market_data, order_entry, rings, storage, transport

# With the number of seeds that the test suite runs.
QUICK_SEEDS = {
    order_entry.gateway: 12,
    order_entry.appendages: 30,
    fix.fix_messages: 6,
    transport.report_datagrams: 40,
    transport.encrypted_datagrams: 20,
    transport.rerequests: 20,
    transport.link_frames: 15,
    rings.shared_memory: 10,
    storage.segments: 30,
    storage.checkpoints: 25,
    storage.snapshots: 60,
    market_data.itch_messages: 10,
    market_data.itch_files: 150,
    market_data.lobster_files: 300,
}
TARGETS = {target.__name__: target for target in QUICK_SEEDS}


def run(name, seed):
    try:
        return Counter(TARGETS[name](Random(seed)))
    except Exception as error:
        error.add_note(f"replay it with: python -m tests.fuzz {name} --seed {seed} --seconds 0")
        raise
