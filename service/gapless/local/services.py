"""What the gateway asks of the account service and the archiver, answered from the engine's own state."""

from collections import deque
from collections.abc import Callable

from gapless.domain import snapshot
from gapless.domain.ledger import concerning
from gapless.entry.services import Reader, Snapshots
from gapless.entry.session import Ending, Session
from gapless.local.recent import Recent

PAGE_BYTES = 1 << 24


class LocalServices:
    def __init__(self, recent: Recent) -> None:
        self.recent = recent
        self.calls: deque[Callable[[], object]] = deque()  # the owner makes them once the gateway's call has returned

    def authenticate(
        self, session: Session, password: str, admit: Callable[[Snapshots], None], refuse: Callable[[Ending, str], None]
    ) -> None:
        ledger = self.recent.ledger
        if (account := ledger.account_names.get(session.username.upper())) is None:
            self.calls.append(lambda: refuse(Ending.DENIED, "there is no such account"))
        else:
            state = ledger.position(), snapshot.dump_account(account)
            self.calls.append(lambda: admit([state]))

    def locate(
        self, reader: Reader, account: int, session: str, message: int, then: Callable[[int, int], None]
    ) -> None:
        ledger = self.recent.ledger
        first_seq = ledger.day_first_seq if session == ledger.session else ledger.last_day_first_seq
        self.calls.append(lambda: then(max(first_seq - 1, 0), 0))

    def fetch_account_page(self, reader: Reader, account: int, after_seq: int, last_seq: int) -> None:
        if after_seq + 1 < self.recent.first_seq():
            self.calls.append(reader.on_unreadable)
        else:
            page, through_seq = self.recent.page(after_seq + 1, last_seq, PAGE_BYTES)
            self.calls.append(lambda: reader.on_page(concerning(account, page, 0, len(page)), through_seq))

    def call_soon(self, work: Callable[[], None]) -> None:
        self.calls.append(work)

    def send_soon(self) -> None:
        pass

    def log(self, event: str, peer: str, account: str, cause: str) -> None:
        pass
