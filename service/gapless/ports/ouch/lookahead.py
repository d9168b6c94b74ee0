"""Brings the instruments that a client's next orders name into the cache; gapless.domain.lookahead has the reason."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from gapless.domain.ledger import Ledger
from gapless.domain.lookahead import CACHED_INSTRUMENTS, WORTHWHILE_BYTES, read_instruments
from gapless_protocol import soup
from gapless_protocol.codecs import ouch
from gapless_protocol.codecs.soup import HEADER_SIZE
from gapless_protocol.intmap import IntMap

PACKETS: Final = 512  # of one read


@final
class SymbolLookahead:
    def __init__(self, ledger: Ledger, numbers: IntMap) -> None:
        self.ledger: Final = ledger
        self.numbers: Final = numbers  # of instruments, by symbol
        self.named = vec[i64]([0] * PACKETS)  # symbols, and then their instruments' indexes
        self.seen: i64 = 0

    def over(self, packets: bytes) -> None:
        """They have not been checked yet."""
        if len(packets) < WORTHWHILE_BYTES or len(self.ledger.instruments) <= CACHED_INSTRUMENTS:
            return
        named, instruments, count = self.named, self.ledger.instruments, self._gather(packets)
        self.numbers.touch(named, count)
        for index in range(count):
            named[index] = self.numbers.get(named[index]) - 1
        self.seen = read_instruments(instruments, named, count)

    def _gather(self, packets: bytes) -> i64:
        at: i64 = 0
        count: i64 = 0
        for _ in range(PACKETS):
            start, at = at + HEADER_SIZE, soup.packet_end(packets, at)
            if at == 0:
                break
            if at - start >= ouch.ENTER_SIZE and packets[start] == ouch.ENTER:
                self.named[count] = ouch.enter_symbol(packets, start)
                count += 1
        return count
