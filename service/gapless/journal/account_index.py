"""Where in the day each account's reports lie, so that a client's replay does not scan the day.

An account's spans cover all its keys, and count the messages of its own login. Each further key has its own too.
"""

from __future__ import annotations

from typing import Final, final

from librt.strings import BytesWriter
from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from gapless.domain import keys
from gapless.domain.codecs import journal
from gapless.domain.ledger import Ledger

FIRST_MAX_GAP: Final = 256
MAX_SPANS: Final = 2_048  # for one account
MAX_GAPS_PER_SPAN: Final = 256
LAST_DAY: Final = 1 << 31  # set on the account of a stored span of the day before


@final
@mypyc_attr(acyclic=True)
class Span:
    def __init__(self, first_seq: i64, last_seq: i64, sent_before: i64) -> None:
        self.first_seq = first_seq
        self.last_seq = last_seq
        self.sent_before = sent_before  # the account's OUCH messages before `first_seq`


@final
@mypyc_attr(acyclic=True)
class AccountSpans:
    """One account's spans. When there are too many they are merged, so memory stays bounded and scans get longer."""

    def __init__(self) -> None:
        self.spans = vec[Span]()
        self.of_keys: list[AccountSpans] = []  # key n's are at index n - 1
        self.max_gap: i64 = FIRST_MAX_GAP  # a report this near the last span extends it

    def note(self, seq: i64, sent_before: i64) -> None:
        while len(self.spans) >= MAX_SPANS:
            self._coarsen()
        if not self._extend(seq, seq):
            self.spans = append(self.spans, Span(seq, seq, sent_before))

    def _extend(self, first_seq: i64, last_seq: i64) -> bool:
        if len(self.spans) == 0:
            return False
        last = self.spans[len(self.spans) - 1]
        if first_seq - last.last_seq > self.max_gap or last_seq - last.first_seq > self.max_gap * MAX_GAPS_PER_SPAN:
            return False
        last.last_seq = last_seq
        return True

    def _coarsen(self) -> None:
        self.max_gap *= 2
        fine = self.spans
        self.spans = vec[Span]()
        for span in fine:
            if not self._extend(span.first_seq, span.last_seq):
                self.spans = append(self.spans, span)


@final
class AccountIndex:
    def __init__(self, stored: bytes = b"") -> None:
        self.by_account = vec[AccountSpans | None]()
        self.last_day: AccountIndex | None = None
        for at in range(0, len(stored), journal.SPAN_SIZE):
            stream = journal.span_account(stored, at)
            if stream < LAST_DAY:
                entry = self.spans_of(stream)
            else:
                self.last_day = self.last_day or AccountIndex()
                entry = self.last_day.spans_of(stream - LAST_DAY)
            first_seq, last_seq = journal.span_first_seq(stored, at), journal.span_last_seq(stored, at)
            entry.spans = append(entry.spans, Span(first_seq, last_seq, journal.span_sent_before(stored, at)))

    def spans_of(self, stream: i64) -> AccountSpans:
        account, key_number = keys.account_in(stream), keys.key_in(stream)
        while len(self.by_account) <= account:
            self.by_account = append(self.by_account, None)
        entry = self.by_account[account]
        if entry is None:
            entry = AccountSpans()
            self.by_account[account] = entry
        if key_number == keys.OWN_LOGIN:
            return entry
        while len(entry.of_keys) < key_number:
            entry.of_keys.append(AccountSpans())
        return entry.of_keys[key_number - 1]

    def span_after(self, account: i64, seq: i64) -> Span | None:
        """The first span that reaches past `seq`."""
        for span in self.spans_of(account).spans:
            if span.last_seq > seq:
                return span
        return None

    def span_of_message(self, account: i64, message: i64) -> Span | None:
        found: Span | None = None
        for span in self.spans_of(account).spans:
            if span.sent_before < message:
                found = span
        return found

    def span_from(self, account: i64, seq: i64) -> Span | None:
        """The first span that starts at `seq` or later."""
        for span in self.spans_of(account).spans:
            if span.first_seq >= seq:
                return span
        return None

    def next_day(self) -> AccountIndex:
        following = AccountIndex()
        following.last_day, self.last_day = self, None
        return following

    def dump(self) -> bytes:
        return self._dump(0) + (b"" if self.last_day is None else self.last_day._dump(LAST_DAY))

    def _dump(self, flag: i64) -> bytes:
        out = BytesWriter()
        for account in range(len(self.by_account)):
            entry = self.by_account[account]
            if entry is not None:
                for key_number, spans in enumerate([entry, *entry.of_keys]):
                    stream = keys.route(account, key_number) | flag
                    for span in spans.spans:
                        journal.write_span(out, stream, span.first_seq, span.last_seq, span.sent_before)
        return out.getvalue()


def coarse_index(ledger: Ledger) -> bytes:
    """For a base: any account may have reports anywhere in the day so far, and its count of messages goes on."""
    out = BytesWriter()
    for account in ledger.all_accounts():
        for stream in account.all_streams():
            route = keys.route(account.number, stream.key_number)
            journal.write_span(out, route, ledger.day_first_seq + 1, ledger.seq, 0)
            journal.write_span(out, route, ledger.seq + 1, ledger.seq + 1, stream.sent)
    return out.getvalue()
