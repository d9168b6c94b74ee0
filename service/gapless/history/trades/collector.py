"""Picks the trades out of the reports, and the changes that correct them."""

from typing import final

from librt.strings import BytesWriter
from librt.vecs import append, vec
from mypy_extensions import i64

from gapless.domain import changes, kinds
from gapless.domain.codecs import reports
from gapless.domain.ledger import change_in
from gapless.history.trades import packing
from gapless_protocol import codes, mold
from gapless_protocol.reorder import Sink


@final
class Tape:
    def __init__(self) -> None:
        self.out = BytesWriter()
        self.last_id: i64 = 0


@final
class Collector(Sink):
    """Its events keep each instrument's order. One is an instrument and its packed trades, or a time and a change."""

    def __init__(self, following: Sink | None) -> None:
        self.following = following
        self.is_on = True
        self.unsealed_bytes: i64 = 0
        self.events: list[tuple[int, bytes | changes.Change]] = []
        self.tapes = vec[Tape]()

    def deliver(self, data: bytes, start: i64, end: i64, first_seq: i64) -> None:
        if self.following is not None:
            was_on = self.is_on
            self.is_on = False  # for good if that fails halfway, so that no hole is committed
            self.following.deliver(data, start, end, first_seq)
            self.is_on = was_on
        while self.is_on and start < end:
            kind = reports.header_kind(data, start)
            if kind == kinds.EXECUTED:
                self._executed(data, start)
            elif kind == kinds.CHANGED and reports.header_account(data, start) == 0:
                self._changed(change_in(data, start), reports.header_time(data, start))
            start = mold.block_end(data, start)

    def tape(self, instrument: i64) -> Tape:
        while len(self.tapes) <= instrument:
            self.tapes = append(self.tapes, Tape())
        return self.tapes[instrument]

    def seal(self, instrument: i64) -> None:
        """Makes an event of its waiting trades."""
        tape = self.tape(instrument)
        if len(tape.out):
            self.unsealed_bytes -= len(tape.out)
            self.events.append((int(instrument), tape.out.getvalue()))
            tape.out = BytesWriter()

    def seal_all(self) -> None:
        for instrument in range(len(self.tapes)):
            self.seal(instrument)

    def take(self) -> list[tuple[int, bytes | changes.Change]]:
        events = self.events
        self.events = []
        return events

    def _executed(self, data: bytes, at: i64) -> None:
        """Takes the taker's report. A cross has no taker, and its buyer stands in."""
        liquidity = reports.executed_liquidity(data, at)
        is_sell = reports.executed_side(data, at) != codes.BUY
        if liquidity == codes.ADDED or liquidity == codes.ADDED_HIDDEN or (is_sell and liquidity != codes.REMOVED):
            return
        tape = self.tape(reports.executed_instrument(data, at))
        tape.last_id = reports.executed_match(data, at)
        price, lots = reports.executed_price(data, at), reports.executed_quantity(data, at)
        taker = reports.executed_order_id(data, at)
        packing.pack(tape.out, tape.last_id, reports.header_time(data, at), price, lots, taker, is_sell)
        self.unsealed_bytes += packing.SIZE

    def _changed(self, change: changes.Change, time_ns: i64) -> None:
        if isinstance(change, changes.InstrumentSet):
            self.seal(change.instrument)  # its symbol may pass to another
        elif isinstance(change, changes.TradeBusted):
            self.seal(change.instrument)
            self.events.append((int(time_ns), change))
        elif isinstance(change, changes.ActionFinished) and change.action.is_split():
            self.seal_all()
            self.events.append((int(time_ns), change.action))
