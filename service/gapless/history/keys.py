"""The keys under which a report can be found. A key is a topic and a subject in one number."""

from typing import Final

from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.codecs import reports
from gapless.domain.order_report import OrderReport

# Topics whose subject is a scope
ACCEPTED: Final = 1
REJECTED: Final = 2
FILLED: Final = 3
# Topics whose subject is an order's id
ORDER_ENTERED: Final = 4
ORDER_PLACED_AGAIN: Final = 5  # replaced, or carried into a new day
ORDER_FILLED: Final = 6
ORDER_ENDED: Final = 7
ORDER_BUSTED: Final = 11
# Others
CLIENT_ID: Final = 8
TRADE: Final = 9
OLD_REF: Final = 10  # in version 1 of the journal, only an order's UserRefNum joins its reports

TOPIC_SHIFT: Final = 56
SUBJECT_MASK: Final = (1 << 56) - 1


def key(topic: i64, subject: i64) -> i64:
    return topic << TOPIC_SHIFT | subject & SUBJECT_MASK


def topic_of(whole: i64) -> i64:
    return whole >> TOPIC_SHIFT


def scope(topic: i64, account: i64, instrument: i64) -> i64:
    """An account or an instrument of 0 is any."""
    return key(topic, account << 16 | instrument)


def old_ref(account: i64, ref: i64) -> i64:
    return key(OLD_REF, account << 32 | ref)


def client_id(data: bytes, start: i64, end: i64) -> i64:
    """Two ids may share a key."""
    hashed: i64 = 0
    while start < end:
        hashed = (hashed * 101 + i64(data[start])) & SUBJECT_MASK
        start += 1
    return key(CLIENT_ID, hashed)


class KeyTaker:
    """Indexing and searching both learn a report's keys from `take_report`, so they cannot disagree."""

    def __init__(self, id_base: i64, upgrade_seq: i64) -> None:
        self.report = OrderReport(id_base)
        self.upgrade_seq = upgrade_seq

    def take(self, key: i64) -> None:
        raise NotImplementedError

    def take_scopes(self, topic: i64, account: i64, instrument: i64) -> None:
        self.take(scope(topic, account, instrument))
        self.take(scope(topic, account, 0))
        self.take(scope(topic, 0, instrument))
        self.take(scope(topic, 0, 0))

    def take_report(self, seq: i64, data: bytes, at: i64) -> bool:
        """Returns whether it is about an order."""
        report = self.report
        kind = reports.header_kind(data, at)
        if kind == kinds.BROKEN:
            self.take(key(ORDER_BUSTED, reports.broken_order_id(data, at)))
        if kind == kinds.ECHOED or not report.read(data, at):
            return False
        if kind == kinds.ACCEPTED or kind == kinds.REPLACED or kind == kinds.REJECTED:
            start, end = report.client_id
            if start < end:
                self.take(client_id(data, start, end))
        if kind == kinds.REJECTED:
            self.take_scopes(REJECTED, report.account, report.instrument)
            return True
        if kind == kinds.ACCEPTED:
            self.take_scopes(ACCEPTED, report.account, report.instrument)
            self.take(key(ORDER_ENTERED, report.order_id))
        elif kind == kinds.EXECUTED:
            self.take_scopes(FILLED, report.account, report.instrument)
            self.take(key(ORDER_FILLED, report.order_id))
            self.take(key(TRADE, report.match))
        elif kinds.places_order(kind):
            self.take(key(ORDER_PLACED_AGAIN, report.order_id))
        elif kind == kinds.REFUSED:
            return True
        if seq < self.upgrade_seq:
            self.take(
                old_ref(report.account, reports.placed_old_ref(data, at) if kinds.places_order(kind) else report.ref)
            )
        elif report.open == 0:
            self.take(key(ORDER_ENDED, report.order_id))
        return True
