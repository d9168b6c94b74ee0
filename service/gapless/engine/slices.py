"""Chooses the next slice of each kind of deferred work, and writes it as a command.

Nothing here changes the ledger. Each command lists what it is about, so the journal need not know how that was found.
Each method returns b"" if there is nothing to do.
"""

import heapq
from collections import deque
from itertools import islice
from typing import Final, cast, final

from mypy_extensions import i64

from gapless.domain import changes, commands, kinds
from gapless.domain.account import Account
from gapless.domain.ledger import Ledger
from gapless.domain.order import KEY_MASK, Order, address
from gapless.domain.order_walk import OrderWalk
from gapless.engine import corporate_actions, phases
from gapless.engine.budget import slice_reports
from gapless.engine.days import carry_rank
from gapless.engine.executor import Executor

SCAN_SLOTS: Final = 4_096  # of hash tables, at a time
SCAN_REPORTS: Final = 256  # what that many cost
BOOKS_IN_SLICE: Final = 256
SCAN_ACCOUNTS: Final = 100_000
DETACH_REPORTS: Final = 4  # what an account's detach costs, with its cancel-on-disconnect


@final
class Scan:
    """A walk over the orders of a range of accounts, which may change between its steps."""

    def __init__(self, ledger: Ledger, first_account: i64, last_account: i64) -> None:
        self.ledger = ledger
        self.started_seq = ledger.seq
        self.account = first_account
        self.last_account = last_account
        self.walk: OrderWalk | None = None  # of `account`
        self.found: list[int] = []

    def is_done(self) -> bool:
        return self.account > self.last_account

    def step(self) -> list[Order]:
        """If a table has been resized, its orders come again."""
        orders: list[Order] = []
        slots: i64 = SCAN_SLOTS
        while slots > 0 and not self.is_done():
            walk = self.walk = self.walk or OrderWalk(cast(Account, self.ledger.account(self.account)).orders)
            orders += walk.step(SCAN_SLOTS)
            slots -= len(walk.table.buckets)
            if walk.is_done:
                self.account += 1
                self.walk = None
        return orders


@final
class Slicer:
    def __init__(self, executor: Executor) -> None:
        self.ledger = executor.ledger
        self.market = executor.market
        self.days = executor.operations.days
        self.cancel_scans: dict[int, Scan] = {}  # by account, with 0 for all
        self.carry_scan: Scan | None = None  # `found` is a heap of ranks
        self.action_scan: Scan | None = None  # `found` is a heap of priorities, each with its address
        self.auctions_to_tick: deque[int] = deque()
        self.detached_through: dict[int, int] = {}  # an account, for each source that is being retired

    def expire(self, now_ns: i64) -> bytes:
        due = self.market.expiries.take_due(now_ns - self.ledger.clock_steps_ns, slice_reports(self.ledger))
        return commands.listing(kinds.EXPIRE, [order.address() for order in due]) if due else b""

    def retire(self, source: i64) -> bytes:
        """Detaches some of its accounts, and in the last slice retires it."""
        accounts, room = self.ledger.accounts, max(slice_reports(self.ledger) // DETACH_REPORTS, 1)
        number: i64 = self.detached_through.pop(source, 0)
        last = min(number + SCAN_ACCOUNTS, i64(len(accounts))) if self.ledger.sources[source].address else number
        owned: list[int] = []
        while number < last and len(owned) < room:
            number += 1
            if cast(Account, accounts[number - 1]).owner == source:
                owned.append(number)
        if 0 < number < len(accounts):
            self.detached_through[source] = number
            return commands.listing(kinds.DETACH_ABSENT, owned) if owned else b""
        return commands.change(changes.Retired(source, actor="engine"))

    def cancel(self) -> bytes:
        """Accounts take turns. Another command follows for each scan that has ended."""
        ledger, scans = self.ledger, self.cancel_scans
        for account in ledger.backlog.cancels:
            if account not in scans:
                scans[account] = Scan(ledger, account or 1, account or len(ledger.accounts))
        due: list[int] = []
        finished: list[bytes] = []
        room = slice_reports(ledger)
        while room > 0 and len(scans) > 0:
            account = next(iter(scans))
            scan = scans.pop(account)
            if scan.found:
                due += scan.found[:room]
                room, scan.found = room - len(scan.found), scan.found[room:]
            elif scan.is_done():
                finished.append(commands.change(changes.CancelsFinished(account, scan.started_seq)))
                room -= 1
                continue
            else:
                orders = scan.step()
                scan.found = sorted([order.address() for order in orders if ledger.backlog.cancel_reason(order)])
                room -= 1 + len(orders) // 8 if scan.is_done() else SCAN_REPORTS
            scans[account] = scan
        return commands.listing(kinds.CANCEL_DUE, due) + b"".join(finished) if due or finished else b""

    def match(self) -> bytes:
        """The first book gets the most, so each has its turn at being first."""
        unfinished = self.market.unfinished
        numbers = list(islice(unfinished, BOOKS_IN_SLICE))
        if not numbers:
            return b""
        unfinished[numbers[0]] = unfinished.pop(numbers[0])
        return commands.listing(kinds.MATCH, numbers)

    def roll_day(self) -> bytes:
        account = self.days.needs_listing()
        if account is None:
            self.carry_scan = None
            return commands.listing(kinds.ROLL_DAY, []) if self.days.stage else b""
        scan = self.carry_scan
        if scan is None or scan.last_account != account.number:
            scan = self.carry_scan = Scan(self.ledger, account.number, account.number)
        room = slice_reports(self.ledger)
        if not scan.is_done():
            while room > 0 and not scan.is_done():
                room -= SCAN_REPORTS
                for order in scan.step():
                    if carry_rank(order) >= self.days.carried:
                        heapq.heappush(scan.found, carry_rank(order))
            return b""
        listed: list[int] = []
        while scan.found and (len(listed) < room or listed[-1] & KEY_MASK == scan.found[0] & KEY_MASK):
            due = int(address(account.number, heapq.heappop(scan.found) & KEY_MASK))
            if due not in listed[-1:]:
                listed.append(due)
        if not scan.found:
            listed.append(0)
            self.carry_scan = None
        return commands.listing(kinds.ROLL_DAY, listed)

    def adjust(self) -> bytes:
        ledger, progress = self.ledger, self.ledger.backlog.action
        if progress is None or progress.stage == "balances":
            return b"" if progress is None else commands.listing(kinds.ADJUST, [])
        scan = self.action_scan
        if scan is None:
            scan = self.action_scan = Scan(ledger, 1, len(ledger.accounts))
        room = slice_reports(ledger)
        while room > 0 and not scan.is_done():
            orders = scan.step()
            room -= SCAN_REPORTS + len(orders) // 4
            for order in orders:
                if corporate_actions.is_due(ledger, progress, order):
                    heapq.heappush(scan.found, corporate_actions.priority(order) << 64 | int(order.address()))
        if not scan.is_done():
            return b""
        count = min(len(scan.found), max(int(slice_reports(ledger) // corporate_actions.REPORTS_PER_STEP), 1))
        listed = [heapq.heappop(scan.found) % 2**64 for _ in range(count)]
        if not scan.found:
            listed.append(0)
            self.action_scan = None
        return commands.listing(kinds.ADJUST, listed)

    def begin_auction_round(self, now_ns: i64) -> bool:
        """Returns whether any auction needs a tick."""
        if not self.auctions_to_tick:
            for number, book in self.market.auctions.items():
                if (book.changed and book.next_phases is None) or phases.is_over(self.market, book, now_ns):
                    self.auctions_to_tick.append(number)
        return len(self.auctions_to_tick) > 0

    def tick(self) -> bytes:
        numbers: list[int] = []
        room = slice_reports(self.ledger)
        while room > 0 and len(self.auctions_to_tick) > 0:
            numbers.append(self.auctions_to_tick.popleft())
            book = self.market.book(numbers[-1])
            room -= 4 + (len(book.bids.heap) + len(book.asks.heap) if book.is_crossed() else 0)
        return commands.listing(kinds.TICK, numbers) if numbers else b""
