"""What to send next: made-up orders, a recording, or the cancels that clear up."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from gapless.tools.loadgen.records import Listing
from gapless.tools.loadgen.session import LOOK_AHEAD, RunState, Session
from gapless_protocol import codes

PASSIVE_PERCENT: Final = 48
CANCEL_PERCENT: Final = 42
LEVELS: Final = 50  # ticks on each side of the middle
LOTS: Final = 100
SMALL_LOTS: Final = 20
# Park and Miller's generator, whose products fit in 64 bits: compiled or not, a seed gives the same flow.
MULTIPLIER: Final = 48_271
MODULUS: Final = 2_147_483_647

# A recording is a list of steps, each of these cells: session, action, order's index, side, quantity, price.
STEP_CELLS: Final = 6
ADD: Final = 0
RESIZE: Final = 1
TAKE: Final = 2


class Flow:
    def __init__(self) -> None:
        self.ended = False

    def send(self, count: i64, first_due_ns: i64, gap_ns: float) -> i64:
        """Returns how many requests were made, which is fewer if the flow has ended or must wait for answers."""
        made: i64 = 0
        while made < count and self.step(first_due_ns + i64(float(made) * gap_ns)):
            made += 1
        return made

    def step(self, due_ns: i64) -> bool:
        raise NotImplementedError


@final
class Synthetic(Flow):
    """Passive orders, cancels and marketable orders. The marketable ones are sized to keep the book's depth steady.

    The sessions trade the partitions' listings in turn: the first the first, and so on around.
    """

    def __init__(self, sessions: list[Session], resting: i64, seed: i64) -> None:
        super().__init__()
        self.turn: i64 = 1  # requests that a session makes in a row
        self.only_passive = False
        self._sessions = sessions
        self._session = sessions[0]
        self._listings: Final = sessions[0].run_state.listings
        self._market: i64 = 0
        self._resting = resting
        self._state: i64 = seed % (MODULUS - 1) + 1
        self._current: i64 = 0
        self._made_in_turn: i64 = 0

    def send(self, count: i64, first_due_ns: i64, gap_ns: float) -> i64:
        self._listings.touch_for(count)
        return super().send(count, first_due_ns, gap_ns)

    def step(self, due_ns: i64) -> bool:
        if self._made_in_turn >= self.turn:
            self._made_in_turn = 0
            self._current = (self._current + 1) % len(self._sessions)
            self._session = self._sessions[self._current]
            self._market = self._current % len(self._listings.counts)
        self._made_in_turn += 1
        session = self._session
        roll = i64(0) if self.only_passive else self._below(100)
        if roll >= 100 - CANCEL_PERCENT and self._cancel(session, due_ns):
            return True
        listing = self._listings.firsts[self._market] + self._below(self._listings.counts[self._market])
        sells = self._below(2)
        side = codes.BUY + (codes.SELL - codes.BUY) * sells  # a branch would be mispredicted
        away = 2 * sells - 1
        if PASSIVE_PERCENT <= roll < 100 - CANCEL_PERCENT:
            lots: i64 = LOTS if session.run_state.resting > self._resting else SMALL_LOTS
            session.enter(listing, side, lots, self._listings.price(listing, -away * LEVELS), codes.IMMEDIATE, due_ns)
        else:
            price = self._listings.price(listing, away * (1 + self._below(LEVELS)))
            session.candidates.add(session.enter(listing, side, LOTS, price, codes.DAY, due_ns))
        return True

    def _cancel(self, session: Session, due_ns: i64) -> bool:
        candidates, chosen = session.candidates, session.chosen
        while candidates.count or chosen.count:
            if chosen.count == 0:
                # Only a small share of a shallow book, so that new orders stay likely to be cancelled.
                wanted = min(1 + candidates.count // LOOK_AHEAD, LOOK_AHEAD)
                while chosen.count < wanted:
                    chosen.add(candidates.take(self._below(candidates.count)))
                for index in range(wanted):
                    session.orders.touch(chosen.peek(index))
            if session.cancel(chosen.take(0), 0, due_ns):
                return True
        return False

    def _below(self, bound: i64) -> i64:
        product = self._state * MULTIPLIER
        folded = (product & MODULUS) + (product >> 31)  # the remainder without dividing, as MODULUS is 2**31 - 1
        self._state = folded - MODULUS if folded >= MODULUS else folded
        return self._state * bound >> 31


@final
class Recorded(Flow):
    """Keeps the recording's order: before a step on another connection, all earlier steps must be answered."""

    def __init__(self, run_state: RunState, sessions: list[Session], listing: Listing, steps: list[int]) -> None:
        super().__init__()
        self._run_state = run_state
        self._sessions = sessions
        self._listing = listing.number
        self._steps = vec[i64](steps)
        self._refs = vec[i64]([0] * (len(steps) // STEP_CELLS))
        self._at: i64 = 0
        self._current: i64 = 0

    def step(self, due_ns: i64) -> bool:
        steps = self._steps
        while self._at < len(steps):
            at = self._at
            if steps[at] != self._current and self._run_state.in_flight:
                return False
            self._current = steps[at]
            self._at += STEP_CELLS
            session = self._sessions[self._current]
            action, index, quantity = steps[at + 1], steps[at + 2], steps[at + 4]
            if action != RESIZE:
                life: i64 = codes.DAY if action == ADD else codes.IMMEDIATE
                self._refs[index] = session.enter(self._listing, steps[at + 3], quantity, steps[at + 5], life, due_ns)
                return True
            if session.cancel(self._refs[index], quantity, due_ns):
                return True
        self.ended = True
        return False


@final
class Clearing(Flow):
    """Cancels what is open, one by one: the replies to a Mass Cancel could exceed what a client may leave unread."""

    def __init__(self, sessions: list[Session]) -> None:
        super().__init__()
        self._open = [(one, int(one.orders.ref(slot))) for one in sessions for slot in one.orders.slots()]

    def step(self, due_ns: i64) -> bool:
        while self._open:
            session, ref = self._open.pop()
            if session.cancel(ref, 0, due_ns):
                return True
        self.ended = True
        return False
