"""Which reports a session is sent by way of marks: its own on further partitions, and those of a drop copy."""

from functools import partial

from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.codecs import reports
from gapless.ports.fix.executions import has_message, is_execution_report
from gapless.ports.fix.pages import Pages, Source
from gapless_protocol.text import BLANK_SYMBOL


def relayed(source: Source, is_drop_copy: bool, after_seq: i64) -> Pages:
    session = source.session
    stream = session.account_number if is_drop_copy else session.route()
    return Pages(source, stream, after_seq, partial(_is_relayed, source, is_drop_copy))


def _is_relayed(source: Source, is_drop_copy: bool, data: bytes, at: int) -> bool:
    """A resend counts by this too, so a kind that the journal already holds must never change sides."""
    kind = reports.header_kind(data, at)
    if not has_message(kind):
        return False
    if not source.is_own(data, at):
        return is_drop_copy and kind != kinds.ECHOED and kind != kinds.COPIED and is_execution_report(data, at)
    is_everywhere = kind == kinds.MASS_CANCELED and reports.controlled_symbol(data, at) == BLANK_SYMBOL
    return source.session.partition_index > 0 and not is_everywhere
