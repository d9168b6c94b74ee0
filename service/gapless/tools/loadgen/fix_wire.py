"""Turns a session's OUCH into FIX, and the answers back, so that one set of flows and checks serves both protocols."""

from typing import Final, final

from librt.strings import BytesWriter
from mypy_extensions import i64

from gapless.domain import money
from gapless.tools.loadgen.records import Listing
from gapless.tools.loadgen.session import CheckError, Session
from gapless_protocol import codes, rejections, soup
from gapless_protocol.amounts import to_units
from gapless_protocol.appendage import element
from gapless_protocol.codecs import ouch
from gapless_protocol.codecs import soup as soup_codec
from gapless_protocol.fix import framing, tags
from gapless_protocol.fix.message import SOUND, Message
from gapless_protocol.fix.times import TimeWriter
from gapless_protocol.fix.writer import Draft, Writer, field, opening, write_decimal, write_number, write_tag

NEW_ORDER: Final = opening(b"D")
CANCEL: Final = opening(b"F")
HEARTBEAT_S: Final = 30
REASONS: Final = {name.encode(): reason for reason, name in rejections.NAMES.items()}
# MsgType
EXECUTION_REPORT: Final = 0x38
CANCEL_REJECT: Final = 0x39
HEARTBEAT: Final = 0x30
TEST_REQUEST: Final = 0x31
LOGON: Final = 0x41
# ExecType
NEW: Final = 0x30
CANCELED: Final = 0x34
REJECTED: Final = 0x38
TRADE: Final = 0x46


@final
class FixWire:
    """For one connection, whose numbers start at 1."""

    def __init__(self, session: Session, key: str) -> None:
        self.session = session
        self.writer = Writer(key.encode(), b"GAPLESS")
        self.times = TimeWriter()
        self.message = Message()
        self.sent: i64 = 0
        self.received: i64 = 0
        self.listing: Listing | None = None  # of the last report; to look up each order would miss the cache
        self.rest = b""
        self.packets = BytesWriter()

    def log_on(self, password: str, utc_ns: i64) -> bytes:
        self.writer.set_time(utc_ns)
        self._write(b"A", field(98, 0) + field(108, HEARTBEAT_S) + field(141, "Y") + field(tags.PASSWORD, password))
        return self.writer.take()

    def encode(self, data: bytes, utc_ns: i64) -> bytes:
        """A query becomes a TestRequest, whose answer likewise follows those of all earlier requests."""
        self.writer.set_time(utc_ns)
        time = b"\x0160=" + self.times.text(utc_ns)
        at: i64 = 0
        while at < len(data):
            start = at + soup_codec.HEADER_SIZE
            if soup_codec.header_type(data, at) == codes.CLIENT_HEARTBEAT:
                self._write(b"0", b"")
            elif data[start] == ouch.ENTER:
                self._write_enter(self.session.slot(ouch.enter_ref(data, start)), time)
            elif data[start] == ouch.CANCEL:
                self._write_cancel(self.session.slot(ouch.cancel_ref(data, start)), time)
            else:
                self._write(b"1", field(tags.TEST_REQ_ID, data[start : start + 1]))
            at = soup.packet_end(data, at)
        return self.writer.take()

    def decode(self, data: bytes) -> bytes:
        """Raises CheckError."""
        message, data = self.message, self.rest + data
        at: i64 = 0
        while at < len(data):
            end = framing.message_end(data, at)
            if end == framing.PARTIAL:
                break
            self.received += 1
            if end < 0 or not message.read(data, at, end) or message.fault != SOUND:
                raise self._wrong("a message that cannot be read")
            if message.value(tags.MSG_SEQ_NUM) != self.received:
                raise self._wrong(f"a message with number {message.value(tags.MSG_SEQ_NUM)}")
            if message.kind == EXECUTION_REPORT:
                self._on_execution_report()
            elif message.kind != CANCEL_REJECT:  # the session sees for itself that a cancel came too late
                self._on_other()
            at = end
        self.rest = data[at:]
        packets = self.packets.getvalue()
        self.packets.truncate(0)
        return packets

    def _write(self, kind: bytes, fields: bytes) -> None:
        self.sent += 1
        self.writer.write(Draft(kind, fields), self.sent)

    def _write_enter(self, slot: i64, time: bytes) -> None:
        out, orders = self.writer.out, self.session.orders
        self.sent += 1
        self.writer.begin(NEW_ORDER, self.sent, 0)
        is_immediate = orders.time_in_force(slot) == codes.IMMEDIATE
        out.write(b"\x0140=2\x0159=3\x0144=" if is_immediate else b"\x0140=2\x0159=0\x0144=")
        write_decimal(out, orders.price(slot), self.session.listing(slot).price_decimals)
        write_tag(out, 11)
        self._end_request(slot, time)

    def _write_cancel(self, slot: i64, time: bytes) -> None:
        out = self.writer.out
        self.sent += 1
        self.writer.begin(CANCEL, self.sent, 0)
        out.write(b"\x0111=c")
        write_number(out, self.sent)
        write_tag(out, 41)
        self._end_request(slot, time)

    def _end_request(self, slot: i64, time: bytes) -> None:
        out, orders, listing = self.writer.out, self.session.orders, self.session.listing(slot)
        write_number(out, orders.ref(slot))
        out.write(listing.symbol_field)
        out.write(b"\x0154=1\x0138=" if orders.side(slot) == codes.BUY else b"\x0154=2\x0138=")
        write_decimal(out, money.to_int(money.times(listing.lot, orders.size(slot))), listing.base_decimals)
        out.write(time)
        self.writer.end()

    def _on_execution_report(self) -> None:
        message, out = self.message, self.packets
        kind, is_answer_to_cancel = message.value(tags.EXEC_TYPE), message.has(tags.ORIG_CL_ORD_ID)
        ref: i64 = message.amount(tags.ORIG_CL_ORD_ID if is_answer_to_cancel else tags.CL_ORD_ID, 0)
        listing = self.listing
        if listing is None or not message.equals(tags.SYMBOL, listing.fix_symbol):
            listing = self.listing = self.session.listing(self.session.slot(ref))
            if not message.equals(tags.SYMBOL, listing.fix_symbol):
                raise self._wrong(f"a report with the symbol {message.text(tags.SYMBOL)!r} for order {ref}")
        if kind == NEW:
            soup.begin_packet(out, codes.SEQUENCED, ouch.ACCEPTED_SIZE + ouch.ORDER_SIZE)
            ouch.write_accepted(out, 0)
            ouch.write_order(
                out,
                ref,
                codes.BUY if message.value(tags.SIDE) == 0x31 else codes.SELL,
                self._lots(listing, tags.LEAVES_QTY),
                listing.symbol,
                message.amount(tags.PRICE, listing.price_decimals),
                message.value(tags.TIME_IN_FORCE),  # OUCH has the same values for these two
                codes.VISIBLE,
                0,
                codes.AGENCY,
                codes.NO,
                codes.CONTINUOUS,
                codes.LIVE,
                self.session.run_state.client_id,
                b"",
            )
        elif kind == CANCELED:
            quantity = self._lots(listing, tags.ORDER_QTY) - self._lots(listing, tags.CUM_QTY)
            reason = i64(codes.CANCELED_BY_USER) if is_answer_to_cancel else i64(codes.CANCELED_IMMEDIATE)
            soup.begin_packet(out, codes.SEQUENCED, ouch.CANCELED_SIZE)
            ouch.write_canceled(out, 0, ref, quantity, reason)
        elif kind == TRADE:
            self._on_fill(ref, listing)
        elif kind == REJECTED:
            soup.begin_packet(out, codes.SEQUENCED, ouch.REJECTED_SIZE)
            ouch.write_rejected(out, 0, ref, REASONS[message.text(tags.TEXT)], self.session.run_state.client_id)
        else:
            raise self._wrong(f"an ExecutionReport of type {chr(kind)!r}")

    def _on_fill(self, ref: i64, listing: Listing) -> None:
        message, appendage = self.message, b""
        if not message.equals(tags.COMMISSION, b"0"):
            fee = to_units(message.text(tags.COMMISSION).decode(), listing.quote_decimals)
            appendage = element(codes.TAG_FEE, fee.to_bytes(16, "big", signed=True))
        liquidity = i64(codes.ADDED) if message.equals(tags.LAST_LIQUIDITY_IND, b"1") else i64(codes.REMOVED)
        quantity, price = self._lots(listing, tags.LAST_QTY), message.amount(tags.LAST_PX, listing.price_decimals)
        soup.begin_packet(self.packets, codes.SEQUENCED, ouch.EXECUTED_SIZE + len(appendage))
        ouch.write_executed(self.packets, 0, ref, quantity, price, liquidity, 0, appendage)

    def _on_other(self) -> None:
        message, out = self.message, self.packets
        query = message.text(tags.TEST_REQ_ID)
        if message.kind == LOGON:
            out.write(soup.login_accepted("", 1))
        elif message.kind == HEARTBEAT and query == bytes([ouch.QUERY]):
            soup.begin_packet(out, codes.SEQUENCED, ouch.QUERIED_SIZE)
            ouch.write_queried(out, 0, 1)
        elif message.kind == HEARTBEAT and query:
            soup.begin_packet(out, codes.UNSEQUENCED, ouch.END_OF_REPLY_SIZE)
            ouch.write_end_of_reply(out, query[0])
        elif message.kind != HEARTBEAT and message.kind != TEST_REQUEST:
            raise self._wrong(f"a message of type {message.text(tags.MSG_TYPE)!r}: {message.text(tags.TEXT)!r}")

    def _lots(self, listing: Listing, tag: i64) -> i64:
        return self.message.amount(tag, listing.base_decimals) // money.to_int(listing.lot)

    def _wrong(self, what: str) -> CheckError:
        return CheckError(f"{self.session.name} got {what} (FIX message {self.received})")
