"""Finds orders, and what became of each. It reads an order's first and last reports, however many lie between."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

from gapless.domain import adjustments, changes, kinds
from gapless.domain.codecs import reports
from gapless.domain.ledger import Ledger
from gapless.domain.options import Options
from gapless.domain.order import Order, order_key
from gapless.domain.order_report import OrderReport
from gapless.history import keys, searches
from gapless.history.index import Found, Index, Window
from gapless.history.searches import Page

NEAR_REPORTS = 8_192  # orders that came this close together are looked up together
MAX_LISTED_ORDERS = 100_000  # listing more of an account's orders by id would hold up the caller


class Wanted(NamedTuple):
    """What is 0 or empty matches all."""

    account: int = 0
    instruments: tuple[int, ...] = ()
    order_id: int = 0
    client_id: bytes = b""
    trade: int = 0
    topics: tuple[int, ...] = (keys.ACCEPTED, keys.REJECTED)

    def scopes(self) -> set[int]:
        return {keys.scope(topic, self.account, number) for topic in self.topics for number in self.instruments or [0]}

    def matches(self, report: OrderReport) -> bool:
        return (
            self.account in (0, report.account)
            and (not self.instruments or report.instrument in self.instruments)
            and self.order_id in (0, report.order_id)
            and self.trade in (0, report.match)
            and (not self.client_id or self.client_id == report.text(report.client_id))
        )


class Terms(NamedTuple):
    """As an order was placed last."""

    ref: int
    client_id: bytes
    side: int
    price: int
    pricing: int
    time_in_force: int
    options: Options


@dataclass
class Course:
    """An order, from its entry to its end or to the present."""

    seq: int  # of the report by which it was found
    entry: OrderReport
    is_old: bool  # it came in version 1 of the journal, whose reports tell only their own part
    order_id: int  # under which its later reports go; that of `entry` unless it is old
    terms: Terms
    open: int = 0
    filled: int = 0
    value: int = 0
    end: OrderReport | None = None
    is_known: bool = False  # nothing more need be looked up, but for busts after its end
    last_seq: int = 0  # of the last report that was taken
    busted: int = 0  # lots, after its end

    def take(self, seq: int, report: OrderReport) -> None:
        self.last_seq, self.order_id, self.open = seq, report.order_id, report.open
        if kinds.places_order(report.kind):
            self.terms = _terms(report)
        if not self.is_old:
            self.filled, self.value = report.filled, report.value
        elif report.kind == kinds.EXECUTED:
            self.filled += report.last_quantity
            self.value += report.last_quantity * report.last_price
        if not report.open:
            self.end, self.is_known = report, True

    def take_bust(self, seq: int, quantity: int, price: int) -> None:
        """Once all else is taken."""
        if seq > self.last_seq or self.is_old:
            self.filled, self.value = adjustments.without_fill(self.filled, self.value, quantity, price)
        if seq > self.last_seq and self.end is not None:
            self.busted += quantity


def find_fills(index: Index, wanted: Wanted, window: Window, limit: int) -> Page[Found]:
    def keep(report: bytes) -> bool:
        return wanted.matches(index.read(report))

    if wanted.trade or wanted.order_id:
        rare = keys.key(keys.TRADE, wanted.trade) if wanted.trade else keys.key(keys.ORDER_FILLED, wanted.order_id)
        return searches.newest(index, {rare}, window, limit, keep, is_rare=True)
    return searches.newest(index, wanted._replace(topics=(keys.FILLED,)).scopes(), window, limit)


def find_entries(index: Index, wanted: Wanted, window: Window, limit: int) -> Page[Course]:
    """Pass them through `note_open`, `complete` and `note_open` again."""
    seen: set[int] = set()

    def keep(data: bytes) -> bool:
        report = index.read(data)
        if not wanted.matches(report) or (report.kind != kinds.REJECTED and report.order_id in seen):
            return False
        seen.add(0 if report.kind == kinds.REJECTED else report.order_id)  # a replace may keep its client id
        return True

    if wanted.client_id:
        rare = keys.client_id(wanted.client_id, 0, len(wanted.client_id))
        page = searches.newest(index, {rare}, window, limit, keep, is_rare=True)
    elif wanted.order_id:
        page = searches.newest(index, {keys.key(keys.ORDER_ENTERED, wanted.order_id)}, window, 1, keep, is_rare=True)
        page = Page(page.items) if page.items else page
    else:
        page = searches.newest(index, wanted.scopes(), window, limit, share=0.7)
    return Page([_course(index, *found) for found in page.items], *page[1:])


def note_open(ledger: Ledger, courses: list[Course]) -> None:
    """For the thread that folds the ledger. It spares the search for an end that has not come."""
    for course in courses:
        if not course.is_known and (order := _open_order(ledger, course)) is not None:
            client_id = order.client_text().rstrip("\0 ").encode("latin-1")
            course.open = order.open
            if not course.is_old:
                priced = order.side, order.price, order.pricing
                course.terms = Terms(order.ref(), client_id, *priced, order.time_in_force, order.options)
                course.filled, course.value, course.is_known = order.filled, order.value, True


def complete(index: Index, page: Page[Course], limit: int, has_busts: bool = True) -> Page[Course]:
    """The page ends early if its orders take too much finding."""
    first_work, done = index.work, 0
    for group in _neighbours(page.items):
        if index.work - first_work > searches.allowance(limit) * 0.7:
            last = page.items[done - 1]
            return Page(page.items[:done], last.seq, last.entry.time_ns)
        _complete(index, [course for course in group if not course.is_known])
        if has_busts:
            _take_busts(index, [course for course in group if course.filled and (course.end or not course.is_known)])
        done += len(group)
    return page


def find_ended(index: Index, order_id: int, first_seq: int) -> changes.BustedOrder | None:
    """The order, if it has ended since that report."""
    for seq, end in _first_of_each(index, keys.ORDER_ENDED, {order_id}, Window(first_seq), backward=False).values():
        course = Course(seq, end, False, order_id, _terms(end))
        course.take(seq, end)
        _take_busts(index, [course])
        client_id = end.own_client_id().decode("latin-1")
        return changes.BustedOrder(order_id, end.ending, client_id, end.quantity, course.filled, course.value)
    return None


def _take_busts(index: Index, courses: list[Course]) -> None:
    by_id = {course.order_id: course for course in courses}
    wanted = {keys.key(keys.ORDER_BUSTED, order_id) for order_id in by_id}
    for seq, data in _each(index, wanted, Window(min((course.seq for course in courses), default=1)), False):
        if course := by_id.get(reports.broken_order_id(data, 0)):
            course.take_bust(seq, reports.broken_quantity(data, 0), reports.broken_price(data, 0))


def _open_order(ledger: Ledger, course: Course) -> Order | None:
    account = ledger.account(course.entry.account)
    assert account is not None
    if account.orders.count <= MAX_LISTED_ORDERS:
        return account.order_by_first_id(course.order_id - ledger.id_base)
    order = account.order(order_key(course.entry.key_number, course.terms.ref))
    return order if order is not None and ledger.lifelong_id(order) == course.order_id else None


def _terms(report: OrderReport) -> Terms:
    client_id = report.text(report.client_id)
    return Terms(report.ref, client_id, report.side, report.price, report.pricing, report.time_in_force, report.options)


def _course(index: Index, seq: int, data: bytes) -> Course:
    entry = found = index.read(data)
    if found.kind == kinds.REPLACED:
        entered = {keys.key(keys.ORDER_ENTERED, found.order_id)}
        entry = next((index.read(one[1]) for one in _each(index, entered, Window(last_seq=seq), True)), found)
    course = Course(seq, entry, seq < index.upgrade_seq, found.order_id, _terms(found))
    course.take(seq, found)
    return course


def _neighbours(courses: list[Course]) -> Iterator[list[Course]]:
    group: list[Course] = []
    for course in courses:
        if group and (group[0].seq - course.seq > NEAR_REPORTS or len(group) == 25):
            yield group
            group = []
        group.append(course)
    yield group


def _complete(index: Index, courses: list[Course]) -> None:
    for course in courses:
        if course.is_old:
            _follow_old(index, course)
    by_id = {course.order_id: course for course in courses if not course.is_known}
    if not by_id:
        return
    first_seq = min(course.seq for course in by_id.values())
    ends = _first_of_each(index, keys.ORDER_ENDED, set(by_id), Window(first_seq), backward=False)
    unended = by_id.keys() - ends.keys()
    window = Window(first_seq, index.seq if unended else max(seq for seq, _ in ends.values()))
    placed = _first_of_each(index, keys.ORDER_PLACED_AGAIN, set(by_id), window, backward=True)
    filled = _first_of_each(index, keys.ORDER_FILLED, unended, window, backward=True)
    for seq, report in sorted([*placed.values(), *filled.values(), *ends.values()], key=itemgetter(0)):
        course = by_id[report.order_id]
        if not course.is_old or (report.kind != kinds.EXECUTED and seq >= index.upgrade_seq):
            course.take(seq, report)


def _first_of_each(
    index: Index, topic: int, order_ids: set[int], window: Window, backward: bool
) -> dict[int, tuple[int, OrderReport]]:
    wanted = {keys.key(topic, order_id) for order_id in order_ids}
    first = {}
    for seq, data in _each(index, wanted, window, backward):
        report = index.read(data)
        if report.order_id in order_ids and report.order_id not in first:
            first[report.order_id] = seq, report
            wanted.discard(keys.key(topic, report.order_id))
    return first


def _follow_old(index: Index, course: Course) -> None:
    """Reads each report up to the upgrade, and each fill after it."""
    seq = course.seq
    while not course.is_known:
        wanted = {keys.old_ref(course.entry.account, course.terms.ref)}
        for found in _each(index, wanted, Window(seq + 1, index.upgrade_seq - 1), False):
            course.take(found[0], report := index.read(found[1]))
            if course.is_known or kinds.places_order(report.kind):  # which gives it another number
                seq = found[0]
                break
        else:
            for found in _each(index, {keys.key(keys.ORDER_FILLED, course.order_id)}, Window(index.upgrade_seq), False):
                course.take(found[0], index.read(found[1]))
            return


def _each(index: Index, wanted: set[int], window: Window, backward: bool) -> Iterator[Found]:
    return (one for found, _ in index.search(wanted, window, backward) for one in found)
