"""Walks the journal's reports a little at a time."""

import asyncio
from collections.abc import AsyncIterator, Container
from typing import NamedTuple

from gapless.domain.codecs import reports
from gapless.journal.files import PrunedError
from gapless.roles.admin.context import AdminContext
from gapless.roles.admin.errors import GoneError
from gapless_protocol import mold

TURN_BYTES = 1 << 17


class Report(NamedTuple):
    seq: int
    data: bytes
    at: int


async def scan_pages(
    context: AdminContext, after_seq: int, last_seq: int, wanted_kinds: Container[int], account: int = 0
) -> AsyncIterator[tuple[list[Report], int]]:
    """Each stretch's reports of these kinds, and the number that it reaches. An account of 0 is any."""
    while after_seq < last_seq:
        stop_seq = last_seq
        # The index covers only today.
        if account and after_seq >= context.reports.ledger.day_first_seq:
            span = context.history.index.span_after(account, after_seq)
            if span is None or span.first_seq > last_seq:
                yield [], last_seq
                return
            after_seq, stop_seq = max(after_seq, span.first_seq - 1), min(span.last_seq, last_seq)
        try:
            data, through_seq = context.reports.page(after_seq + 1, stop_seq, TURN_BYTES)
        except PrunedError as error:
            raise GoneError(str(error)) from None
        found = []
        at = 0
        for seq in range(after_seq + 1, through_seq + 1):
            if reports.header_kind(data, at) in wanted_kinds and account in (0, reports.header_account(data, at)):
                found.append(Report(seq, data, at))
            at = mold.block_end(data, at)
        yield found, through_seq
        after_seq = through_seq
        await asyncio.sleep(0)
