"""Which partition lists a symbol. Partition 0's journal records the choice before the listing, so there is one."""

from collections import Counter
from collections.abc import Iterable

from msgspec import UNSET

from gapless.config.admin import InstrumentSettings
from gapless.domain import changes
from gapless.domain.ledger import Ledger
from gapless.errors import Refusal
from gapless.roles.admin.context import AdminContext
from gapless.roles.admin.errors import InvalidError

MEMO = "partition of "


def place_of(ledger: Ledger, symbol: str) -> int:
    """A symbol without a record is on partition 0, or nowhere."""
    return int(ledger.memos.get(MEMO + symbol.upper(), "0"))


def require_partition(partition: int, partitions: int) -> None:
    if partition >= partitions:
        raise InvalidError(f"there is no partition {partition}; allowed: 0 to {partitions - 1}")


class Placement:
    def __init__(self, ledger: Ledger, partitions: int) -> None:
        self.places = {instrument.spec.symbol: 0 for instrument in ledger.instruments}
        self.places |= {key.removeprefix(MEMO): int(text) for key, text in ledger.memos.items() if key.startswith(MEMO)}
        self._loads = Counter(self.places.values())
        self._partitions = partitions

    def choose(self, entry: InstrumentSettings) -> int:
        """What the entry says, or where the symbol has been, or the partition that was given the fewest."""
        if entry.partition is not UNSET:
            require_partition(entry.partition, self._partitions)
            return entry.partition
        return self.places.get(entry.symbol, min(range(self._partitions), key=self._loads.__getitem__))

    def place_new(self, entries: Iterable[InstrumentSettings], actor: str) -> list[changes.Change]:
        """Records the symbols that have no place yet. Entries that name theirs go first, and the rest even it out."""
        made: list[changes.Change] = []
        for entry in sorted(entries, key=lambda entry: entry.partition is UNSET):
            if entry.symbol not in self.places and (entry.partition or 0) < self._partitions:
                self.places[entry.symbol] = partition = self.choose(entry)
                self._loads[partition] += 1
                made.append(record(entry.symbol, partition, actor))
        return made


def record(symbol: str, partition: int, actor: str) -> changes.MemoSet:
    return changes.MemoSet(MEMO + symbol, str(partition), actor=actor)


async def release(context: AdminContext, actor: str, symbol: str) -> None:
    """Refuses unless the symbol is not listed on this partition, and no listing of it is on its way."""
    async with context.editing_market:
        # A listing that the engine did not answer in time comes before this change.
        await context.engine.make(changes.MemoSet("released", symbol, actor=actor))
        ledger = context.engine.ledger()
        if symbol in ledger.instrument_names:
            raise Refusal(f"{symbol} is listed already, on partition {ledger.position().partition}; delist it first")
