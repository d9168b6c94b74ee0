"""One gateway holds an account on every partition, so that one balance backs the orders of all its sessions.

Two gateways could each win a different partition and not have heard so yet. So once every attach is answered, the
lease asks each partition again: of two such rivals, at most one finds that it still has them all.

To lose one partition is to lose all, except at the end of a day. That reaches the partitions one by one, and each
client is owed its own partition's last reports. A rival needs that partition too, so the funds stay safe meanwhile.

A takeover is no disconnect, but it too reaches the partitions one by one. So under cancel-on-disconnect, what is left
of the earlier login cancels nothing for as long as a login may take.

Every partition is told which keys are connected, since a disconnect cancels a key's orders on all of them.
"""

from collections.abc import Callable, Sequence
from functools import partial

from gapless.domain import keys, kinds
from gapless.domain.account import Account, share_balances, unshare_balances
from gapless.domain.changes import AccountSet, KeySet
from gapless.domain.codecs import reports
from gapless.entry import access
from gapless.entry import session as states
from gapless.entry.fast_forward import FastForward
from gapless.entry.in_flight import MAX_BEFORE_LOGIN
from gapless.entry.partition import Partition
from gapless.entry.services import Snapshots
from gapless.entry.session import Attachment, Ending, Session
from gapless_protocol import notices

SUSPENDED = "the account is suspended"
PASSWORD_RESET = "the account's password has changed"
ACCESS_ENDED = "the day or the account's access has ended"
LOST = "the account was closed, taken or refused on another partition"
IN_USE = "another connection has this session"
OWNED = "another gateway has the account"
NOT_ANSWERING = "the engine of a partition is not answering"


def login_refusal(first_partition: Partition, session: Session) -> str:
    """A login that began before a reset may have passed with the old password, and likewise for a firm's key."""
    reset_seq = first_partition.password_reset_seqs.get(session.account_number, 0)
    if reset_seq > session.login_seq and session.key_number < keys.FIRST_KEY:
        return PASSWORD_RESET
    firm_key = session.firm_key
    if firm_key is not None and first_partition.firm_change_seqs.get(firm_key.account, 0) > session.login_seq:
        return "the firm's keys have just changed; log in again"
    return session.objection()


class Lease:
    def __init__(self, partitions: Sequence[Partition], first: Session, on_ended: Callable[["Lease"], None]) -> None:
        self.number: int = first.account_number
        self.sessions: dict[Session, None] = {}  # a dict, for its order
        self.is_ready = False
        self.has_ended = False
        self.if_unowned = not first.takes_over  # it yields to any gateway that has the account; until it is ready
        self.day_ended_ns: int | None = None  # on the first partition to do so
        self.detach_due_ns = 0  # once it has ended
        self._partitions = partitions
        self._attachments = [Attachment() for _ in partitions]
        self._on_ended = on_ended
        self._answers = 0
        self._before_attach: set[Session] = set()  # the attach's answer is later than all that their clients heard
        self._is_taken = False  # by another gateway, on some partition
        self._ends_as_disconnect = first.takes_over
        self._first_key: int = first.key_number
        self._open_keys = {self._first_key}  # as the engines have it
        self._superseded_until_ns: dict[Session, int] = {}  # those whose fellow on another partition was displaced

    def acquire(self, snapshots: Snapshots) -> None:
        if self._is_stalled():
            self.end(Ending.UNAVAILABLE, NOT_ANSWERING)
        for partition, attachment, (position, state) in zip(
            self._partitions, self._attachments, snapshots, strict=True
        ):
            done = partial(self._on_loaded, partition, attachment)
            FastForward(partition.updates, attachment, position.seq, state, done).load()

    def add(self, session: Session) -> None:
        self.sessions[session] = None
        if self.is_ready:
            self._admit(session)

    def close(self, session: Session, ending: Ending | None = None, cause: str = "") -> None:
        """With no `ending`, the session's port closed it, and is not told."""
        is_disconnect = session.is_client and session.state >= states.CONFIRMING
        superseded_until_ns = self._superseded_until_ns.get(session, 0)
        self._remove(session, ending, cause)
        if is_disconnect and session.stream.cancels_on_disconnect:
            self._ends_as_disconnect = True
            if self._now_ns() >= superseded_until_ns and session.channel:
                self._end_keys({session.key_number}, Ending.DISPLACED, LOST)
        self._end_if_unused()

    def end(self, ending: Ending = Ending.DISPLACED, cause: str = LOST) -> None:
        if self.has_ended:
            return
        self.has_ended, self.is_ready = True, False
        self._on_ended(self)
        for session in list(self.sessions):
            self._remove(session, ending, notices.LOGGED_IN_ELSEWHERE if self._is_taken else cause)
        for partition, attachment in zip(self._partitions, self._attachments, strict=True):
            streams = [attachment.account.stream(number) for number in self._open_keys]
            would_cancel = self._ends_as_disconnect and any(stream.cancels_on_disconnect for stream in streams)
            # The rival's login may yet fail. A release would then have skipped the cancel, so the attachment stays.
            if self._is_taken and would_cancel and partition.attachment(self.number) is attachment:
                self.detach_due_ns = self._login_deadline_ns()
            else:
                partition.detach(attachment, self._ends_as_disconnect)
        unshare_balances([attachment.account for attachment in self._attachments])

    def detach(self) -> None:
        """From the partitions that no later login has taken."""
        for partition, attachment in zip(self._partitions, self._attachments, strict=True):
            partition.detach(attachment, self._ends_as_disconnect)

    def on_lost(self, attachment: Attachment) -> None:
        index = self._attachments.index(attachment)
        is_taken = attachment.account.owner != 0
        self._is_taken |= is_taken
        for session in [session for session in self.sessions if session.attachment is attachment]:
            self._remove(session, Ending.DISPLACED, notices.LOGGED_IN_ELSEWHERE if is_taken else ACCESS_ENDED)
        if self.is_ready and not is_taken and self._is_first_to_end_day(self._partitions[index]):
            self.is_ready, self.day_ended_ns, self._ends_as_disconnect = False, self._now_ns(), False
        if self.day_ended_ns is None:
            self.end()
        self._end_if_unused()

    def on_password_reset(self) -> None:
        self._end_keys({keys.OWN_LOGIN, keys.SIDE_SESSION}, Ending.UNAVAILABLE, PASSWORD_RESET)

    def on_key_changed(self, key: KeySet) -> None:
        self._end_denied(lambda session: access.key_denial(session, key) if session.key_number == key.key else None)

    def on_firm_changed(self, change: AccountSet | KeySet) -> None:
        self._end_denied(lambda session: access.firm_denial(session, change))

    def _end_denied(self, denial_of: Callable[[Session], access.Denial]) -> None:
        if denials := {session: denial for session in self.sessions if (denial := denial_of(session))}:
            self._end_sessions(list(denials), *next(iter(denials.values())))

    def _end_keys(self, numbers: set[int], ending: Ending, cause: str) -> None:
        self._end_sessions([session for session in self.sessions if session.key_number in numbers], ending, cause)

    def _end_sessions(self, ended: list[Session], ending: Ending, cause: str) -> None:
        if len(ended) == len(self.sessions):
            self.end(ending, cause)
            return
        for session in ended:
            self._remove(session, ending, cause)
        self._end_if_unused()

    def _on_loaded(self, partition: Partition, attachment: Attachment, failure: str) -> None:
        if failure:
            self.end(Ending.UNAVAILABLE, failure)
        elif attachment.account.spec.suspended and not self.if_unowned:
            self.end(Ending.DENIED, SUSPENDED)
        else:
            self._before_attach = set(self.sessions)
            for session in list(self.sessions):  # so that a login that must fail takes the account from nobody
                self._refuse_if_unusable(session, [attachment.account])
            if not self.has_ended:
                then = partial(self._on_attached, attachment)
                partition.attach(attachment, self, self._first_key, self.if_unowned, then)

    def _on_attached(self, attachment: Attachment, answer: bytes) -> None:
        if reports.header_kind(answer, 0) != kinds.ATTACHED:
            self.end(*((Ending.UNAVAILABLE, OWNED) if self.if_unowned else (Ending.DENIED, SUSPENDED)))
            return
        attachment.is_confirmed = True
        if self.has_ended or not all(each.is_confirmed for each in self._attachments):
            return
        if len(self._partitions) == 1:
            self._become_ready()
        else:
            self._ask_again()

    def _ask_again(self) -> None:
        for partition, attachment in zip(self._partitions, self._attachments, strict=True):
            partition.confirm(attachment, self._on_confirmed)

    def _on_confirmed(self, answer: bytes) -> None:
        self._answers += 1
        if self._answers == len(self._partitions) and not self.has_ended:
            self._become_ready()

    def _become_ready(self) -> None:
        is_alone = len(self._partitions) == 1
        if not is_alone:
            share_balances([attachment.account for attachment in self._attachments])
        self.is_ready, self.if_unowned = True, False
        for session in list(self.sessions):
            if session.state == states.WAITING:
                self._admit(session, is_confirmed=is_alone and session in self._before_attach)
        self._before_attach.clear()
        self._close_unused_keys()

    def _admit(self, session: Session, is_confirmed: bool = False) -> None:
        attachment = self._attachments[session.partition_index]
        if session.is_client:
            if self._refuse_if_unusable(session, [each.account for each in self._attachments]):
                return
            if refusal := self._refusal(session):
                self.close(session, *refusal)
                return
            self._ends_as_disconnect = True
            self._displace_for(session)
            if session.key_number not in self._open_keys:
                self._open_keys.add(session.key_number)
                is_confirmed = False
                for partition in self._partitions:
                    partition.open_session(session.route())
        session.state, session.attachment = states.CONFIRMING, attachment
        session.stream = attachment.account.stream(session.key_number)
        if is_confirmed or not session.is_client:
            self._open(session)
        else:
            self._partitions[session.partition_index].confirm(attachment, lambda answer: self._open(session))

    def _refuse_if_unusable(self, session: Session, accounts: list[Account]) -> bool:
        if denial := next(filter(None, (access.denial(session, account) for account in accounts)), None):
            self.close(session, *denial)
        return session.state == states.CLOSED

    def _refusal(self, session: Session) -> tuple[Ending, str] | None:
        if self._attachments[session.partition_index].account.spec.suspended:
            return Ending.DENIED, SUSPENDED
        if session.key_number not in self._open_keys and self._is_stalled():
            return Ending.UNAVAILABLE, NOT_ANSWERING
        is_in_use = any(other.partition_index == session.partition_index for other in self._fellows(session))
        return (Ending.UNAVAILABLE, IN_USE) if is_in_use and not session.displaces else None

    def _fellows(self, session: Session) -> list[Session]:
        """The sessions of its key and named channel, on any partition."""
        name = session.key_number, session.channel
        return [
            other
            for other in self.sessions
            if session.channel and (other.key_number, other.channel) == name and other.state >= states.CONFIRMING
        ]

    def _displace_for(self, session: Session) -> None:
        fellows = self._fellows(session)
        for earlier in [other for other in fellows if other.partition_index == session.partition_index]:
            if earlier not in self._superseded_until_ns:
                self._superseded_until_ns |= dict.fromkeys(fellows, self._login_deadline_ns())
            self._remove(earlier, Ending.DISPLACED, notices.LOGGED_IN_AGAIN)

    def _open(self, session: Session) -> None:
        if session.state != states.CONFIRMING:
            return
        if cause := login_refusal(self._partitions[0], session):
            self.close(session, Ending.UNAVAILABLE, cause)
            return
        if session.firm_key is not None:
            self._partitions[0].acting_firms.add(session.firm_key.account)
        session.state = states.OPEN
        session.attachment.sessions.append(session)
        partition = self._partitions[session.partition_index]
        partition.throttle.on_opened(session, partition.now_ns)
        session.on_opened()

    def _remove(self, session: Session, ending: Ending | None, cause: str) -> None:
        del self.sessions[session]
        self._superseded_until_ns.pop(session, None)
        if session.state == states.OPEN:  # a new list, since a report may be on its way through the old one
            session.attachment.sessions = [other for other in session.attachment.sessions if other is not session]
        session.state = states.CLOSED
        if ending is not None:
            session.on_ended(ending, cause)

    def _end_if_unused(self) -> None:
        if not any(session.is_client or self.day_ended_ns is None for session in self.sessions):
            self.end()
        self._close_unused_keys()

    def _close_unused_keys(self) -> None:
        if self.is_ready:
            for number in sorted(self._open_keys - {session.key_number for session in self.sessions}):
                self._open_keys.remove(number)
                for partition in self._partitions:
                    partition.close_session(keys.route(self.number, number))

    def _is_stalled(self) -> bool:
        """A stalled partition keeps the commands of each attempt in flight, and there is room for only so many."""
        return any(partition.outbox.in_flight() >= MAX_BEFORE_LOGIN for partition in self._partitions)

    def _is_first_to_end_day(self, partition: Partition) -> bool:
        ledger = partition.ledger
        return not ledger.day_open and all(other.ledger.day <= ledger.day for other in self._partitions)

    def _now_ns(self) -> int:
        return max(partition.now_ns for partition in self._partitions)

    def _login_deadline_ns(self) -> int:
        """Of one that has begun by now."""
        return self._now_ns() + self._partitions[0].settings.login_timeout_ms * 1_000_000
