"""How the engine's children start to follow its journal."""

import asyncio
import contextlib

from gapless.errors import Refusal
from gapless.journal import checkpoints, files, read_only, storage
from gapless.journal.disk import Directory
from gapless.journal.history import History

RECOVERY_POLL_S = 0.005


async def load_history(disk: Directory) -> tuple[History, int, int]:
    """Also returns the checkpoint's report and day. Safe while the engine recovers, which changes nothing synced."""
    ledger, index = checkpoints.newest(disk, lambda path: None)
    checkpoint_seq, checkpoint_day = ledger.seq, ledger.day
    history = None
    if (synced_seq := read_only.stored_marks(disk.root)[storage.SYNCED]) > ledger.seq:
        with contextlib.suppress(Refusal):  # the engine will say what is damaged
            history = History(disk, ledger, index)
            history.fold_to(synced_seq)
    while read_only.is_locked(disk.root, files.RECOVERY):
        await asyncio.sleep(RECOVERY_POLL_S)
    return history or History(disk, ledger, index), checkpoint_seq, checkpoint_day
