"""What one run of the engine leaves for the next, beside the journal."""

import msgspec
from msgspec import Struct

from gapless.errors import Refusal
from gapless.journal import files
from gapless.journal.storage import Disk

NAME = "run.json"
LOST = "lost"  # stored in place of a boot id when acknowledged reports are known to be missing


class StateError(Refusal):
    pass


class RunState(Struct):
    version: int = files.FORMAT_VERSION
    # Set while acknowledged reports may be in memory only. If the host has booted since, some may be lost.
    unsynced_in_boot: str = ""
    # Set by a repair or a backup: clients may have heard of reports that this journal lacks.
    shortened: bool = False
    backup: bool = False  # made by `gapless backup`, and never started since
    poisoned: list[tuple[int, int]] = []  # source and number of commands that crashed the engine
    poisoned_orders: list[bytes] = []  # the orders among them, which a client may send again through a new source
    suspect: tuple[int, int] | None = None  # the command that was running when the last run was killed

    def lost_power(self, boot_id: str) -> bool:
        """Whether a power failure may have lost acknowledged reports that were only in memory."""
        return self.unsynced_in_boot not in ("", boot_id)


def load(disk: Disk) -> RunState:
    if NAME not in disk.names():
        return RunState()
    try:
        state = msgspec.json.decode(disk.read(NAME), type=RunState)
    except msgspec.DecodeError as error:
        raise StateError(f"{disk.path(NAME)} is damaged ({error}); {files.REPAIR_HINT}") from None
    files.require_version(disk.path(NAME), state.version)
    return state


def save(disk: Disk, state: RunState) -> None:
    disk.replace(NAME, msgspec.json.encode(state))
