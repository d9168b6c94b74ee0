"""The acceptor's side of FIX's session layer, for one connection.

The caller asks for `next_event` until there is none. It numbers and sends what it finds in `drafts`, since only it
knows when a number is safe to give.
"""

from typing import Final, final

from mypy_extensions import i64

from gapless_protocol.fix import framing, tags
from gapless_protocol.fix.message import NO_TAG, SOUND, Message
from gapless_protocol.fix.writer import Draft, field

MAX_SEQ_NUM: Final = 2**31 - 1
MAX_CLOCK_ERROR_MS: Final = 120_000
MAX_HEARTBEAT_S: Final = 3_600
MAX_COMP_ID_BYTES: Final = 64
MAX_LOGON_BYTES: Final = 2_048  # so that a stranger's is quickly read
BYTES_PER_STEP: Final = 128
MAX_ECHO_BYTES: Final = 256  # of a client's value in a reply
MAX_GARBLED_BYTES: Final = 65_536  # with no message in sequence between them
MAX_EARLY_BYTES: Final = 1 << 20  # kept behind a gap; the resend brings the rest
SECOND_NS: Final = 1_000_000_000
LOGOUT_WAIT_NS: Final = 2_000_000_000
RESEND_WAIT_NS: Final = 10_000_000_000
REVERSED_ROUTE: Final = {128: 115, 129: 116, 115: 128, 116: 129, 145: 144, 144: 145}

# Events. After each of the first four, `message` is the one that caused it.
APPLICATION: Final = 1  # offered again until the caller calls `consume` or a method that rejects it
LOGON: Final = 2  # nothing more is read until the caller calls `accept`
RESET: Final = 3  # a later Logon has asked that both numbers start again; the caller calls `accept`
RESEND: Final = 4  # of the messages from `resend_first` to `resend_last`, where 0 is the latest
HANDLED: Final = 5  # a message needed nothing of the caller
NOTHING: Final = 0

# States, in order
NEW: Final = 0
LOGGING_ON: Final = 1
ACTIVE: Final = 2
LOGGING_OUT: Final = 3  # we have asked
ENDED: Final = 4  # the caller sends the drafts and closes

# MsgType
HEARTBEAT: Final = 0x30
TEST_REQUEST: Final = 0x31
RESEND_REQUEST: Final = 0x32
SEQUENCE_RESET: Final = 0x34
LOGOUT: Final = 0x35
LOGON_REQUEST: Final = 0x41

# BusinessRejectReason
OTHER_REASON: Final = 0
UNSUPPORTED_MESSAGE: Final = 3


@final
class Logon:
    def __init__(self, message: Message) -> None:
        self.number = message.value(tags.MSG_SEQ_NUM)
        self.resets = message.value(tags.RESET_SEQ_NUM_FLAG) != 0
        self.heartbeat_s = message.value(tags.HEART_BT_INT)
        self.next_expected = message.value(tags.NEXT_EXPECTED_MSG_SEQ_NUM)


@final
class Acceptor:
    """Connections may share `message`."""

    def __init__(self, comp_id: bytes, message: Message, now_ns: i64) -> None:
        self.comp_id = comp_id
        self.client_comp_id = b""
        self.message = message
        self.state: i64 = NEW
        self.cause = ""  # of its end, unless the client logged out
        self.has_timed_out = False
        self.logon: Logon | None = None
        self.next_in: i64 = 1
        self.drafts: list[Draft] = []
        self.resend_first: i64 = 0
        self.resend_last: i64 = 0
        self.heard_ns = now_ns
        self.sent_ns = now_ns  # the caller sets it for messages of its own
        self.inbox = b""
        self.at: i64 = 0  # where the next message starts
        self.steps: i64 = 0  # that the last `next_event` took: slow fields, garbled pieces, and length
        self._now_ns = now_ns
        self._utc_ms: i64 = 0  # when the inbox last grew
        self._heartbeat_ns: i64 = 0
        self._tested_ns: i64 = 0  # when a TestRequest last went out
        self._logout_due_ns: i64 = 0
        self._garbled_bytes: i64 = 0
        self._early: dict[int, bytes] = {}  # by number; empty for one that has been acted on
        self._early_bytes: i64 = 0
        self._is_early = False  # `message` is one of those
        self._gap_end: i64 = 0  # a ResendRequest is open until `next_in` passes this
        self._gap_start: i64 = 0  # `next_in` when that last made progress
        self._gap_ns: i64 = 0

    def receive(self, data: bytes, now_ns: i64, utc_ns: i64) -> None:
        self.heard_ns = self._now_ns = now_ns
        self._utc_ms = utc_ns // 1_000_000
        self.inbox = self.inbox[self.at :] + data if self.at < len(self.inbox) else data
        self.at = 0

    def next_event(self) -> i64:
        message, self.steps = self.message, 0
        if self.state == ENDED or self.state == LOGGING_ON or not self._read():
            return NOTHING
        if (
            self.state == ACTIVE
            and message.fault == SOUND
            and message.kind > LOGON_REQUEST
            and message.value(tags.MSG_SEQ_NUM) == self.next_in
            and not message.has(tags.POSS_DUP_FLAG)
            and self._header_fault() == SOUND
        ):
            return APPLICATION
        event = self._on_first() if self.state == NEW else self._on_unusual()
        return event or i64(HANDLED)

    def consume(self) -> None:
        """`message` is done with, and has used up its number."""
        self._skip()
        self.next_in += 1
        self._garbled_bytes = 0

    def accept(self, next_in: i64) -> None:
        """Answers the Logon. `next_in` is the number that the session expected of it."""
        logon = self.logon
        assert logon is not None
        self.state, self.next_in, self._heartbeat_ns = ACTIVE, next_in, logon.heartbeat_s * SECOND_NS
        self._early.clear()
        self._early_bytes, self._gap_end = 0, 0
        if logon.number < next_in:
            self._end_too_low(logon.number)
            return
        self._send(b"A", field(98, 0) + field(108, logon.heartbeat_s) + field(141, "Y" if logon.resets else ""))
        self._count_served(logon.number)

    def reject_business(self, reason: i64, text: str) -> None:
        """Answers `message` with a BusinessMessageReject."""
        self._send(b"j", self._reference(NO_TAG, text) + field(380, reason))
        self.consume()

    def log_out(self, cause: str) -> None:
        """The client has a moment to answer."""
        if self.state == ACTIVE:
            self._send(b"5", field(tags.TEXT, cause))
            self.state, self.cause, self._logout_due_ns = LOGGING_OUT, cause, self._now_ns + LOGOUT_WAIT_NS

    def end(self, cause: str) -> None:
        self.state, self.cause = ENDED, self.cause or cause
        self.inbox, self.at = b"", 0

    def on_timer(self, now_ns: i64) -> None:
        self._now_ns = now_ns
        if self.state == LOGGING_OUT and now_ns >= self._logout_due_ns:
            self.end("")
        if self.state != ACTIVE:
            return
        if self.next_in != self._gap_start:
            self._gap_start, self._gap_ns = self.next_in, now_ns
        elif self.next_in <= self._gap_end and now_ns - self._gap_ns >= RESEND_WAIT_NS:
            self._request_resend(self._gap_end)
        interval_ns, silent_ns = self._heartbeat_ns, now_ns - self.heard_ns
        grace_ns = max(interval_ns // 5, SECOND_NS)
        if self._tested_ns > self.heard_ns:
            if silent_ns >= 2 * (interval_ns + grace_ns):
                self.has_timed_out = True
                self.end(f"the client was silent for {silent_ns // SECOND_NS} s")
        elif silent_ns >= (interval_ns or MAX_HEARTBEAT_S * SECOND_NS) + grace_ns:
            self._tested_ns = now_ns
            self._heartbeat_ns = interval_ns or MAX_HEARTBEAT_S * SECOND_NS
            self._send(b"1", field(tags.TEST_REQ_ID, "TEST"))
        elif interval_ns and now_ns - self.sent_ns >= interval_ns:
            self._send(b"0", b"")

    def _read(self) -> bool:
        """Puts the next message that is not garbled into `message`, if one has come."""
        if self._early_bytes and self._read_early():
            return True
        self._is_early = False
        while self.at < len(self.inbox):
            end = framing.message_end(self.inbox, self.at)
            if end == framing.PARTIAL:
                return False
            if self.state == NEW and end - self.at > MAX_LOGON_BYTES:
                self.end(f"a Logon has at most {MAX_LOGON_BYTES} bytes")
            elif end > 0 and self._read_fields(self.inbox, self.at, end):
                return True
            else:
                self._skip_garbled(abs(end))
        return False

    def _read_fields(self, data: bytes, at: i64, end: i64) -> bool:
        is_read = self.message.read(data, at, end)
        self.steps += self.message.slow_fields + (end - at) // BYTES_PER_STEP
        return is_read

    def _read_early(self) -> bool:
        while (data := self._early.get(self.next_in)) is not None:
            if data:
                self._is_early = True
                return self._read_fields(data, 0, len(data))
            self._forget_early(self.next_in)
            self.next_in += 1
        return False

    def _forget_early(self, number: int) -> None:
        self._early_bytes -= len(self._early.pop(number)) or MAX_ECHO_BYTES

    def _skip(self) -> None:
        if self._is_early:
            self._forget_early(self.message.value(tags.MSG_SEQ_NUM))
        else:
            self.at = self.message.end

    def _skip_garbled(self, end: i64) -> None:
        self.steps += 1
        self._garbled_bytes += end - self.at
        self.at = end
        if self.state == NEW:
            self.end("the first bytes are no FIX message, or its BodyLength or CheckSum is wrong")
        elif self._garbled_bytes > MAX_GARBLED_BYTES:
            self.log_out(f"too much is garbled; a message's body has at most {framing.MAX_BODY_BYTES} bytes")
            self.end("")

    def _on_first(self) -> i64:
        message = self.message
        if message.length(tags.SENDER_COMP_ID) <= MAX_COMP_ID_BYTES:
            self.client_comp_id = message.text(tags.SENDER_COMP_ID)
        if message.kind != LOGON_REQUEST:
            self.end("the first message is no Logon")
            return NOTHING
        return self._on_logon(LOGON)

    def _on_logon(self, event: i64) -> i64:
        self.logon = Logon(self.message)
        if cause := self._logon_fault():
            self.log_out(cause)
            self.end(cause)
            return NOTHING
        self._skip()
        self.state = LOGGING_ON
        return event

    def _logon_fault(self) -> str:
        message = self.message
        if not framing.is_fix_44(message.data, message.at):
            return "BeginString must be FIX.4.4"
        if message.fault != SOUND:
            return f"tag {message.fault_tag}: {tags.REJECT_TEXTS[message.fault]}"
        if not message.equals(tags.TARGET_COMP_ID, self.comp_id):
            return f"TargetCompID must be {self.comp_id.decode()}"
        if self._header_fault() != SOUND:
            return tags.REJECT_TEXTS[self._header_fault()]
        if message.value(tags.ENCRYPT_METHOD):
            return "EncryptMethod must be 0"
        if not 0 <= message.value(tags.HEART_BT_INT) <= MAX_HEARTBEAT_S:
            return f"HeartBtInt must be 0 to {MAX_HEARTBEAT_S}"
        return "" if 0 < message.value(tags.MSG_SEQ_NUM) <= MAX_SEQ_NUM else f"MsgSeqNum must be 1 to {MAX_SEQ_NUM}"

    def _header_fault(self) -> i64:
        """Of a message that has no other."""
        message = self.message
        if not message.equals(tags.SENDER_COMP_ID, self.client_comp_id):
            return tags.COMP_ID_PROBLEM
        if not message.equals(tags.TARGET_COMP_ID, self.comp_id):
            return tags.COMP_ID_PROBLEM
        error_ms = message.value(tags.SENDING_TIME) - self._utc_ms
        if not (-MAX_CLOCK_ERROR_MS <= error_ms <= MAX_CLOCK_ERROR_MS or self._is_early):
            return tags.SENDING_TIME_PROBLEM
        if not framing.is_fix_44(message.data, message.at) or message.value(tags.MSG_SEQ_NUM) > MAX_SEQ_NUM:
            return tags.INCORRECT_VALUE
        return SOUND

    def _on_unusual(self) -> i64:
        message = self.message
        kind, number = message.kind, message.value(tags.MSG_SEQ_NUM)
        is_sound = message.fault == SOUND
        sets_number = kind == SEQUENCE_RESET and not message.value(tags.GAP_FILL_FLAG)
        if self.state == LOGGING_OUT:
            self._on_after_logout()
        elif not framing.is_fix_44(message.data, message.at):
            self._log_out_for("BeginString must be FIX.4.4")
        elif not (0 < number <= MAX_SEQ_NUM or (number == 0 and sets_number and message.has(tags.MSG_SEQ_NUM))):
            self._log_out_for(f"MsgSeqNum must be 1 to {MAX_SEQ_NUM}; log on with ResetSeqNumFlag to start again")
        elif is_sound and self._header_fault() != SOUND:
            self._reject_and_log_out(self._header_fault())
        elif is_sound and kind == LOGOUT:
            self._count_if_next()
            self._send(b"5", b"")
            self.end("")
        elif is_sound and kind == LOGON_REQUEST and message.value(tags.RESET_SEQ_NUM_FLAG):
            return self._on_logon(RESET)
        elif is_sound and kind == RESEND_REQUEST and not (number < self.next_in and message.value(tags.POSS_DUP_FLAG)):
            return self._on_resend_request()
        elif is_sound and sets_number:
            self._skip()
            self._move_on(self.next_in)
        elif number > self.next_in:
            self._keep_early(number, message.data[message.at : message.end])
            self._skip()
        elif number < self.next_in and not message.value(tags.POSS_DUP_FLAG):
            self._end_too_low(number)
        elif not is_sound:
            self._reject(message.fault, message.fault_tag)
            self._count_if_next()
        elif message.value(tags.POSS_DUP_FLAG) and kind != SEQUENCE_RESET and not message.has(tags.ORIG_SENDING_TIME):
            self._reject(tags.MISSING_TAG, tags.ORIG_SENDING_TIME)
            self._count_if_next()
        elif message.value(tags.POSS_DUP_FLAG) and self._is_sent_before_first():
            self._reject_and_log_out(tags.SENDING_TIME_PROBLEM)
        elif number < self.next_in:
            self._skip()
        else:
            return self._on_next()
        return NOTHING

    def _on_next(self) -> i64:
        message = self.message
        if message.kind == TEST_REQUEST:
            self._send(b"0", field(tags.TEST_REQ_ID, message.text(tags.TEST_REQ_ID)[:MAX_ECHO_BYTES]))
        elif message.kind == LOGON_REQUEST:
            self.log_out("a second Logon came without ResetSeqNumFlag")
        elif not HEARTBEAT <= message.kind <= LOGOUT:
            return APPLICATION
        self.consume()
        if message.kind == SEQUENCE_RESET:
            self._move_on(self.next_in)
        return NOTHING

    def _on_after_logout(self) -> None:
        """A request is left uncounted, so that the next Logon asks for it again."""
        if self.message.kind == LOGOUT:
            self._count_if_next()
            self.end("")
        else:
            self._skip()

    def _on_resend_request(self) -> i64:
        message = self.message
        self.resend_first, self.resend_last = message.value(tags.BEGIN_SEQ_NO), message.value(tags.END_SEQ_NO)
        is_valid = self.resend_first > 0 and not 0 < self.resend_last < self.resend_first
        if not is_valid:
            self._reject(tags.INCORRECT_VALUE, tags.BEGIN_SEQ_NO)
        self._skip()
        self._count_served(message.value(tags.MSG_SEQ_NUM))
        return i64(RESEND) if is_valid else i64(NOTHING)

    def _is_sent_before_first(self) -> bool:
        """To the second, since the two may differ in precision."""
        message = self.message
        is_later = message.value(tags.ORIG_SENDING_TIME) // 1000 > message.value(tags.SENDING_TIME) // 1000
        return is_later and message.kind != SEQUENCE_RESET

    def _move_on(self, lowest: i64) -> None:
        """To the NewSeqNo of a SequenceReset."""
        number = self.message.value(tags.NEW_SEQ_NO)
        if not lowest <= number <= MAX_SEQ_NUM:
            self._reject(tags.INCORRECT_VALUE, NO_TAG)
            return
        skipped = range(self.next_in, number) if number - self.next_in < len(self._early) else list(self._early)
        for early in skipped:
            if early < number and early in self._early:
                self._forget_early(early)
        self.next_in = number

    def _count_if_next(self) -> None:
        if self.message.value(tags.MSG_SEQ_NUM) == self.next_in:
            self.consume()
        else:
            self._skip()

    def _count_served(self, number: i64) -> None:
        """A message that is acted on even if it comes early."""
        if number == self.next_in:
            self.next_in += 1
        elif number > self.next_in:
            self._keep_early(number, b"")

    def _keep_early(self, number: i64, data: bytes) -> None:
        if self._early_bytes < MAX_EARLY_BYTES and number not in self._early:
            self._early[number] = data
            self._early_bytes += len(data) or MAX_ECHO_BYTES
        if self.next_in > self._gap_end:
            self._request_resend(number)

    def _request_resend(self, gap_end: i64) -> None:
        self._gap_start, self._gap_end, self._gap_ns = self.next_in, gap_end, self._now_ns
        self._send(b"2", field(tags.BEGIN_SEQ_NO, self.next_in) + field(tags.END_SEQ_NO, 0))

    def _end_too_low(self, number: i64) -> None:
        self.log_out(f"MsgSeqNum too low, expecting {self.next_in} but received {number}")
        self.end("")

    def _log_out_for(self, cause: str) -> None:
        self.log_out(cause)
        self._count_if_next()

    def _reject_and_log_out(self, reason: i64) -> None:
        self._reject(reason, NO_TAG)
        self._log_out_for(tags.REJECT_TEXTS[reason])

    def _reject(self, reason: i64, tag: i64) -> None:
        self._send(b"3", self._reference(tag, tags.REJECT_TEXTS[reason]) + field(373, reason))

    def _reference(self, tag: i64, text: str) -> bytes:
        """The fields with which a rejection names `message`, and goes back the way that it came."""
        message = self.message
        route = [field(ours, message.text(theirs)[:MAX_ECHO_BYTES]) for theirs, ours in REVERSED_ROUTE.items()]
        return (
            b"".join(route)
            + field(45, message.value(tags.MSG_SEQ_NUM))
            + field(tags.TEXT, text)
            + (b"" if tag == NO_TAG else field(371, tag))
            + field(372, message.text(tags.MSG_TYPE)[:MAX_ECHO_BYTES])
        )

    def _send(self, kind: bytes, fields: bytes) -> None:
        self.drafts.append(Draft(kind, fields))
        self.sent_ns = self._now_ns
