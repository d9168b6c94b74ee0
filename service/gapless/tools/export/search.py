"""Runs a trace over as little of the journal as its answer needs."""

from collections.abc import Callable
from contextlib import closing

from gapless.domain import kinds
from gapless.domain.codecs import reports
from gapless.domain.ledger import Ledger
from gapless.journal.read_only import ReadOnlyJournal
from gapless.journal.scan import Progress, Scan
from gapless.tools.export.run import latest_state
from gapless.tools.export.trace import Tracer
from gapless_protocol.codes import PARTITION_IDS

STAGE_REPORTS = 65_536


def search(disk: ReadOnlyJournal, origin: Ledger, new_tracer: Callable[[Ledger], Tracer], progress: Progress) -> Tracer:
    """Order numbers rise with time, so a recent order is looked for from the last checkpoint first."""
    whole = new_tracer(origin)
    if whole.order_id:
        recent = new_tracer(latest_state(disk, disk.last_seq))
        if recent.ledger.seq > whole.ledger.seq and recent.ledger.last_order_id < recent.order_id % PARTITION_IDS:
            _read(disk, recent, progress)
            # It may have begun earlier, under another number.
            if recent.found and reports.header_kind(recent.found[0].events[0][2], 0) == kinds.ACCEPTED:
                return recent
        del recent  # it may hold a million orders
    _read(disk, whole, progress)
    return whole


def _read(disk: ReadOnlyJournal, tracer: Tracer, progress: Progress) -> None:
    with closing(Scan(disk, tracer.ledger.seq, progress)) as scan:
        while scan.seq < disk.last_seq and not _is_finished(tracer):
            scan.visit(tracer, min(scan.seq + STAGE_REPORTS, disk.last_seq))


def _is_finished(tracer: Tracer) -> bool:
    """Whether the search can stop: the numbered order has ended, or the day that was asked for has."""
    has_all = tracer.order_id or 0 < tracer.day < tracer.ledger.day
    return bool(has_all and tracer.found) and not any(story.is_open for story in tracer.found)
