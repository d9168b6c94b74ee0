"""Takes each session from its login to a place in its account's lease."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from gapless.domain import snapshot
from gapless.domain.account import Account
from gapless.domain.changes import Refused, TradeBusted, Transfer
from gapless.entry import access
from gapless.entry import session as states
from gapless.entry.bust_check import BustCheck
from gapless.entry.fast_forward import bad_reply
from gapless.entry.in_flight import MAX_BEFORE_LOGIN
from gapless.entry.lease import IN_USE, SUSPENDED, Lease, login_refusal
from gapless.entry.partition import Partition
from gapless.entry.services import Snapshots
from gapless.entry.session import Ending, Session
from gapless.entry.withdrawal import Withdrawal

DAY_END_NS = 2_000_000_000  # for which logins are refused, while the other partitions end their day too

AskRival = Callable[[str, int, int, Callable[[bool], None]], None]  # as `is_logged_in`, of the gateway at an address


class Gateway:
    def __init__(self, partitions: Sequence[Partition], ask_rival: AskRival | None = None) -> None:
        self.partitions = partitions
        self._ask_rival = ask_rival
        self.leases: dict[int, Lease] = {}  # by account
        self._ended: list[Lease] = []  # which may have partitions yet to detach from
        self._logging_in: dict[Session, None] = {}

    def log_in(self, partition: Partition, session: Session, password: str) -> None:
        """Ends in the session's `on_opened` or `on_ended`."""
        self._begin(partition, session)
        if partition.outbox.in_flight() >= MAX_BEFORE_LOGIN:
            self.close(session, Ending.UNAVAILABLE, "the engine is not answering")
        else:
            admit, refuse = partial(self._on_snapshots, session), partial(self.close, session)
            partition.services.authenticate(session, password, admit, refuse)

    def join(self, partition: Partition, session: Session, fellow: Session) -> None:
        """Logs `session` in on a further partition, with the key of `fellow`, which has just opened."""
        self._begin(partition, session)
        session.state, session.username = states.WAITING, fellow.username
        session.account_name = fellow.account_name
        session.account_number, session.key_number = fellow.account_number, fellow.key_number
        if fellow.state == states.OPEN:
            self.leases[fellow.account_number].add(session)
        else:
            self.close(session)

    def withdraw(self, transfer: Transfer, snapshots: Snapshots, then: Callable[[bytes], None]) -> None:
        """Given snapshots, it leases the account if no gateway has it. See `Withdrawal` for `then`."""
        first = self.partitions[0]
        self._begin_check(first, Withdrawal(transfer, first.pretrade, then, self.close), snapshots)

    def bust(
        self,
        partition: Partition,
        bust: TradeBusted,
        payers: Mapping[int, Snapshots],
        then: Callable[[Refused | None], None],
    ) -> None:
        """A payer without snapshots is checked only if this gateway has it."""
        accounts = [number for number, snapshots in payers.items() if snapshots or number in self.leases]
        check = BustCheck(bust, partition, accounts, then, self.close)
        for number, payer in check.payers.items():
            if not check.is_decided:
                self._begin_check(partition, payer, payers[number])
        check.on_opened()

    def close(self, session: Session, ending: Ending | None = None, cause: str = "") -> None:
        """With no `ending`, the session's port closed it, and is not told."""
        self._logging_in.pop(session, None)
        lease = self.leases.get(session.account_number)
        if lease is not None and session in lease.sessions:
            lease.close(session, ending, cause)
        elif session.state != states.CLOSED:
            session.state = states.CLOSED
            if ending is not None:
                session.on_ended(ending, cause)

    def is_logged_in(self, account: int, key: int) -> bool:
        sessions = self.leases[account].sessions if account in self.leases else {}
        return any(each.key_number == key and each.is_client and each.state == states.OPEN for each in sessions)

    def on_timer(self, now_ns: int) -> None:
        timeout_ms = self.partitions[0].settings.login_timeout_ms
        for session in list(self._logging_in):
            if session.state in (states.OPEN, states.CLOSED):
                self._logging_in.pop(session, None)
            elif now_ns - session.login_ns > timeout_ms * 1_000_000:
                slow = "account service" if session.state == states.AUTHENTICATING else "engine"
                self.close(session, Ending.UNAVAILABLE, f"the {slow} did not answer in {timeout_ms} ms")
        for lease in self._ended:
            if now_ns >= lease.detach_due_ns:
                lease.detach()
        self._ended = [lease for lease in self._ended if now_ns < lease.detach_due_ns]

    def _begin(self, partition: Partition, session: Session) -> None:
        session.state, session.partition_index = states.AUTHENTICATING, self.partitions.index(partition)
        session.login_ns, session.login_seq = partition.now_ns, self.partitions[0].ledger.seq
        self._logging_in[session] = None

    def _begin_check(self, partition: Partition, session: Session, snapshots: Snapshots) -> None:
        self._begin(partition, session)
        if snapshots:
            self._on_snapshots(session, snapshots)
        elif (lease := self.leases.get(session.account_number)) and lease.is_ready:
            lease.add(session)
        else:
            self.close(session, Ending.UNAVAILABLE)
        partition.services.send_soon()

    def _on_snapshots(self, session: Session, snapshots: Snapshots) -> None:
        if session.state != states.AUTHENTICATING:
            return
        try:
            account = access.read_keys(self.partitions[0].ledger, snapshots[0][1])
        except snapshot.SnapshotError as error:
            self.close(session, Ending.UNAVAILABLE, bad_reply(error))
            return
        if denial := access.choose_key(session, account):
            self.close(session, *denial)
            return
        session.state, session.account_number = states.WAITING, account.number
        for partition, (position, _) in zip(self.partitions, snapshots, strict=True):
            partition.updates.snapshot_ages.observe(max(partition.ledger.seq - position.seq, 0))
        if not session.reads_past:
            self._join_unless_elsewhere(session, account, snapshots)
        elif account.spec.suspended:
            self.close(session, Ending.DENIED, SUSPENDED)
        elif cause := login_refusal(self.partitions[0], session):
            self.close(session, Ending.UNAVAILABLE, cause)
        else:
            session.state = states.OPEN
            session.on_opened()

    def _join_unless_elsewhere(self, session: Session, account: Account, snapshots: Snapshots) -> None:
        """A session that displaces none here must not do so by a takeover either."""

        def join(is_elsewhere: bool) -> None:
            if is_elsewhere:
                self.close(session, Ending.UNAVAILABLE, IN_USE)
            else:
                self._join_lease(session, snapshots)

        first = self.partitions[0]
        rival = first.ledger.sources.get(account.owner) if account.owner != first.source else None
        is_in_doubt = session.takes_over and not session.displaces and account.stream(session.key_number).is_connected
        if is_in_doubt and rival is not None and self._ask_rival is not None:
            self._ask_rival(rival.address, account.number, session.key_number, join)
        else:
            join(False)

    def _join_lease(self, session: Session, snapshots: Snapshots) -> None:
        if session.state == states.CLOSED:
            return
        for partition, (position, _) in zip(self.partitions, snapshots, strict=True):
            if position.seq > partition.ledger.seq:
                partition.updates.wait_for(position.seq, session, partial(self._join_lease, session, snapshots))
                return
        # Checked before the takeover, so that a login that must fail ends no live session.
        if cause := self._refusal(session, snapshots):
            self.close(session, Ending.UNAVAILABLE, cause)
            return
        number = session.account_number
        lease = self.leases.get(number)
        # A withdrawal that is pushed aside is tried again, whereas a login would be refused with it.
        if lease and (session.takes_over if lease.if_unowned else session.is_client and lease.day_ended_ns is not None):
            lease.end()
        if number in self.leases:
            self.leases[number].add(session)
        else:
            lease = self.leases[number] = Lease(self.partitions, session, self._on_lease_ended)
            lease.add(session)
            lease.acquire(snapshots)

    def _refusal(self, session: Session, snapshots: Snapshots) -> str:
        for partition, (position, _) in zip(self.partitions, snapshots, strict=True):
            if not partition.ledger.includes(position):
                return "the account service's snapshot is not part of this exchange's history"
        if cause := login_refusal(self.partitions[0], session):
            return cause
        lease = self.leases.get(session.account_number)
        if lease is None:
            if not session.takes_over and any(each.attachment(session.account_number) for each in self.partitions):
                return "its release would skip a cancel-on-disconnect that is yet to come"
        elif lease.day_ended_ns is not None and session.login_ns - lease.day_ended_ns < DAY_END_NS:
            return "the day is ending"
        return ""

    def _on_lease_ended(self, lease: Lease) -> None:
        del self.leases[lease.number]
        self._ended.append(lease)
