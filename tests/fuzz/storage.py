"""What the roles read back: segments, checkpoints, the run state and snapshots."""

from gapless.domain import snapshot
from gapless.domain.ledger import Ledger
from gapless.errors import Refusal
from gapless.journal import files, recovery, run_state
from gapless.tools.audit.run import audit
from tests.fuzz.mutation import mutate, mutate_block, overwrite, venue
from tests.simulation.disk import Disk
from tests.simulation.witness import split


def _damaged_journal(random, suffix):
    """A copy of the journal, all of it synced, with one file damaged."""
    original, disk = venue().disk, Disk(random)
    victim = random.choice([name for name in original.names() if name.endswith(suffix)])
    for name in original.names():
        data = original.read(name)
        if name == victim:
            used = max(len(data.rstrip(b"\0")), 1)
            data = random.choice((mutate, overwrite))(random, data[:used]) + data[used:] * random.randint(0, 1)
        disk.replace(name, data)
    recovery.set_marks(disk, venue().engine.ledger.seq)
    return disk


def _read_back(disk):
    """Both readers give the true state or a refusal, and never another state."""
    for read in (lambda: audit(disk).ledger, lambda: run_state.load(disk) and recovery.recover(disk, lambda *_: None)):
        try:
            ledger = read()
        except Refusal:
            yield "refused"
        else:
            assert snapshot.dump(ledger) == snapshot.dump(venue().engine.ledger)
            yield "true state"


def segments(random):
    return _read_back(_damaged_journal(random, files.SEGMENT))


def checkpoints(random):
    return _read_back(_damaged_journal(random, random.choice((files.CHECKPOINT, run_state.NAME))))


def snapshots(random):
    """SnapshotError, or a state that can be stored again. An operator's own account service may send anything."""
    ledger = venue().engine.ledger
    account = random.choice(ledger.all_accounts())
    cases = (
        (snapshot.dump(ledger), snapshot.load, snapshot.dump),
        (snapshot.dump_account(account), lambda data: snapshot.load_account(Ledger(), data), snapshot.dump_account),
    )
    for whole, load, dump in cases * 10:
        data = mutate(random, whole) if random.random() < 0.4 else mutate_block(random, split(whole))
        try:
            loaded = load(data)
        except snapshot.SnapshotError:
            yield "refused"
        else:
            assert dump(load(dump(loaded))) == dump(loaded)
            yield "loaded"
