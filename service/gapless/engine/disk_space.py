"""What the venue does as the journal's disk fills: first it paces each account, and then it takes only cancels."""

from typing import Final

from gapless.domain.changes import DiskSpace

RESERVE_BYTES: Final = 32 << 20  # for operators' commands, rejections and the other roles' files
RESERVE_SHARE: Final = 8  # on a small disk, one part in this many instead
CANCEL_BYTES: Final = 128  # reserved too, for each open order
LOW_BYTES: Final = 1 << 30  # above the reserve
REPORT_BYTES: Final = 100
LASTS_S: Final = 20  # one account may write at the rate that would use up what is left in this time
SLOWEST_PACE: Final = 1_000

Room = tuple[int, int, int]  # `free`, `allocated` and `total`, as `assess` takes them


def severity(space: DiskSpace) -> tuple[bool, bool, int]:
    return space.is_full, space.pace > 0, -space.pace


def assess(now: DiskSpace, free: int, allocated: int, total: int, open_orders: int) -> DiskSpace:
    """`allocated` is in the journal's files, but not written yet. Small changes give `now` again."""
    reserve = min(RESERVE_BYTES, total // RESERVE_SHARE)
    # It takes more room to reopen than to close, or the venue would flap.
    margin = reserve // 2 if now.is_full else 0
    room = free + allocated - reserve - open_orders * CANCEL_BYTES
    if room < margin or free < reserve // 4 + margin:
        return DiskSpace(is_full=True, actor="engine")
    if room > (LOW_BYTES * 9 // 8 if now.pace else LOW_BYTES):
        return DiskSpace(actor="engine")
    pace = max(room // REPORT_BYTES // LASTS_S, SLOWEST_PACE)
    return DiskSpace(now.pace if now.pace // 2 < pace < now.pace * 2 else pace, actor="engine")
