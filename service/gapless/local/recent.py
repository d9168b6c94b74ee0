"""The latest reports, in the place of a journal: for busts, and for clients that log in to a new day."""

from collections import deque
from typing import Final, final

from librt.strings import BytesWriter
from mypy_extensions import i64

from gapless.domain.ledger import Ledger
from gapless_protocol import mold

PART_BYTES: Final = 1 << 16
KEPT_BYTES: Final = 1 << 23


@final
class Recent:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.sealed: deque[tuple[int, bytes]] = deque()  # each part with the number of its first report
        self.sealed_bytes: i64 = 0
        self.out: Final = BytesWriter()
        self.out_seq: i64 = ledger.seq + 1
        self.holds: i64 = 0  # calls that will read their own reports, however many those are

    def add(self, data: bytes, first_seq: i64) -> None:
        """A part ends between batches, so a trade is never divided."""
        if len(self.out) >= PART_BYTES:
            self.sealed.append((int(self.out_seq), self.out.getvalue()))
            self.sealed_bytes += len(self.out)
            self.out.truncate(0)
            self.out_seq = first_seq
            while self.sealed_bytes > KEPT_BYTES and self.holds == 0 and len(self.sealed) > 1:
                self.sealed_bytes -= len(self.sealed.popleft()[1])
        self.out.write(data)

    def parts(self) -> list[tuple[int, bytes]]:
        return [*self.sealed, (int(self.out_seq), self.out.getvalue())]

    def first_seq(self) -> i64:
        return self.sealed[0][0] if len(self.sealed) else self.out_seq

    def page(self, first_seq: i64, last_seq: i64, max_bytes: i64) -> tuple[bytes, i64]:
        """As `History.page`, for reports that are still here."""
        seq, data = [part for part in self.parts() if part[0] <= first_seq][-1]
        start = mold.fit_blocks(data, 0, len(data), first_seq - seq)[0]
        end, count = mold.fit_blocks(data, start, min(i64(len(data)), start + max_bytes), last_seq - first_seq + 1)
        return data[start:end], first_seq + count - 1
